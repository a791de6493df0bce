import type { Binding, Connection, Queue, QueueBackend, QueueType } from '../../contracts/index.js';
import { BrokerError } from '../../message/errors.js';
import type { Message } from '../../message/message.js';
import type { Receipt } from '../../message/receipt.js';
import type { ClusterView } from '../runtime/cluster-view.js';
import type { Catalog } from '../store/catalog.js';
import type { KernelLedger } from '../store/ledger.js';
import { awaitedBackend, viewOfBackend } from './backend-view.js';
import { KernelResource, type ResourceProperties } from './resource.js';
import type { KernelVhost } from './vhost.js';

/** On which node a pinned queue is. Only that node changes it, and the bindings to it. */
export type Pinned = 'here' | 'elsewhere';

export interface QueueProperties extends ResourceProperties {
  readonly pinned?: Pinned | undefined;
  /** The connection of an exclusive queue, if that is on this node. */
  readonly owner?: Connection | undefined;
  /** The name of that connection, on whichever node it is. */
  readonly ownerName?: string | undefined;
}

/** What a queue's type has opened for it on this node. */
interface Opened {
  readonly type: QueueType;
  readonly backend: QueueBackend;
  readonly ledger: KernelLedger;
}

/** A queue's place in the topology. Its messages are in a backend, which its type provides. */
export class KernelQueue extends KernelResource implements Queue {
  readonly kind = 'queue';
  readonly owner: Connection | undefined;
  readonly ownerName: string | undefined;
  /** Set for a queue that the nodes of a cluster know of without the catalog. */
  readonly pinned: Pinned | undefined;
  hidden = false;
  /** Its type while that is enabled, on every node. */
  implementation: QueueType | undefined;
  /** Its declaration may not be durable yet or, if it is pinned, not known to every node. */
  uncommitted = false;
  /** Set once its type has opened a backend on this node, which may still be restoring messages. */
  opened: Opened | undefined;
  /** The opened backend, once it has its stored messages. */
  local: QueueBackend | undefined;
  /** What clients use: `local` on a lone node, and `reference` in a cluster. */
  serving: QueueBackend | undefined;
  /** In a cluster, a proxy that forwards to whichever node has the messages. */
  private readonly reference: QueueBackend | undefined;

  constructor(
    vhost: KernelVhost,
    properties: QueueProperties,
    private readonly catalog: Catalog,
    cluster: ClusterView,
  ) {
    super(vhost, properties);
    this.owner = properties.owner;
    this.ownerName = properties.ownerName;
    this.pinned = properties.pinned;
    this.serving = this.reference = cluster.reference(this, this.log);
  }

  get usesStream(): boolean {
    return this.implementation?.usesStream === true;
  }

  get exclusive(): boolean {
    return this.ownerName !== undefined;
  }

  /** An exclusive queue ends with its connection, even if it is durable. */
  override get stored(): boolean {
    return this.durable && !this.exclusive;
  }

  get bindings(): Iterable<Binding> {
    return this.incoming;
  }

  /** What plugins get. The kernel uses `activeBackend` where it keeps the backend. */
  get backend(): QueueBackend {
    const { restored } = this.vhost.startup;
    return restored.closed
      ? awaitedBackend(this, restored)
      : viewOfBackend(this, this.activeBackend);
  }

  get activeBackend(): QueueBackend {
    if (this.serving) return this.serving;
    throw this.outOfService('not-found');
  }

  /** The backend, for a caller that knows the messages to be on this node. */
  get localBackend(): QueueBackend {
    if (this.local) return this.local;
    throw this.outOfService('not-found');
  }

  enqueue(message: Message, given: Receipt | undefined): void {
    const receipt = given?.original;
    if (this.vhost.startup.beforeReplay) {
      this.enqueueOnceRestored(message, receipt);
      return;
    }
    if (!this.serving) {
      if (!this.deleted) receipt?.refuse(this.outOfService('not-found'));
      return;
    }
    if (this.uncommitted && receipt) {
      // The confirm must wait for the queue itself, which a crash could still undo.
      receipt.hold();
      this.committed().then(
        () => receipt.release(),
        (error) => receipt.release(error),
      );
    }
    this.traffic.published++;
    if (this.usesStream) this.vhost.lateWrites++;
    if (this.reference) this.reference.enqueue(message, receipt);
    else this.enqueueLocally(message, receipt);
  }

  // A closure in `enqueue` itself would cost an allocation for each message.
  private enqueueOnceRestored(message: Message, receipt: Receipt | undefined): void {
    this.vhost.sendOnceRestored(message, receipt, (kept) => this.enqueue(kept, receipt));
  }

  /** The rest of `enqueue`, on the node that has the queue's messages and gates. */
  enqueueLocally(message: Message, receipt: Receipt | undefined): void {
    if (this.gates) this.gates.enqueue(this.localBackend, message, receipt);
    else this.localBackend.enqueue(message, receipt);
  }

  /** Resolves once neither a crash nor another node's declaration can undo this one. */
  async committed(): Promise<void> {
    const { catalog } = this;
    if (this.uncommitted) await (this.pinned ? catalog.pinned?.settled() : catalog.flush());
    this.uncommitted = false;
    if (!this.superseded) return;
    throw new BrokerError('unavailable', `${this.label} was declared on another node meanwhile`);
  }

  /** Refuses a connection that may not use the queue, or that declares it with another `exclusive`. */
  assertAccessible(connection: Connection | undefined, exclusive = this.exclusive): void {
    const locked = this.exclusive && (!this.owner || this.owner !== connection);
    if (!locked && exclusive === this.exclusive) return;
    throw new BrokerError(
      'resource-locked',
      `cannot obtain exclusive access to locked ${this.label}. It could be originally declared ` +
        'on another connection or the exclusive property value does not match that of the ' +
        'original declaration.',
    );
  }

  /** Puts the opened backend in service. */
  serve(backend: QueueBackend): void {
    this.local = backend;
    this.serving = this.reference ?? backend;
  }

  /** Takes the backend out of service, and returns what the caller has to close. */
  detach(): Opened | undefined {
    const { opened } = this;
    this.opened = this.local = undefined;
    this.serving = this.reference;
    return opened;
  }

  /** Deletes the messages of a queue that has left the topology. Resolves with the ready count. */
  async discard(): Promise<number> {
    const opened = this.detach();
    this.serving = undefined;
    this.reference?.close();
    return (await opened?.backend.delete({})) ?? 0;
  }
}
