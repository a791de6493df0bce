import type { EffectivePolicy } from '../../contracts/policy.js';
import type { QueueBackend, QueueServices, QueueType } from '../../contracts/queue-type.js';
import type { Connection } from '../../contracts/session.js';
import type { Binding, Queue, QueueDeclaration } from '../../contracts/topology.js';
import { BrokerError } from '../../message/errors.js';
import type { Table } from '../../message/field-table.js';
import type { Message } from '../../message/message.js';
import type { Receipt } from '../../message/receipt.js';
import { Traffic } from '../../message/traffic.js';
import type { OwnerLedger } from '../store/ledger.js';
import type { LiveBinding } from './binding.js';
import { fitGates, type Gates } from './gates.js';
import { NO_ARGUMENTS, queueTypeOf } from './records.js';
import { LiveResource } from './resource.js';
import type { LiveVhost } from './vhost.js';

/** A queue's place in the topology. Its messages are with its backend, while its type is there. */
export class LiveQueue extends LiveResource implements Queue {
  readonly kind = 'queue';
  readonly name: string;
  readonly type: string;
  readonly durable: boolean;
  readonly autoDelete: boolean;
  readonly arguments: Table;
  readonly incoming = new Set<LiveBinding>();
  readonly traffic = new Traffic();
  deleted = false;
  hidden = false;
  policy: EffectivePolicy | undefined;
  gates: Gates | undefined;
  /** The number of the last routing that reached it. */
  visit = 0;
  /** Its declaration may not be durable yet. */
  uncommitted = false;
  /** Another node has stored a queue of this name first. */
  overruled = false;
  /** The backend on this node, once it has its stored messages. */
  local: QueueBackend | undefined;
  /** What callers use: that backend or, in a cluster, a reference that finds it on any node. */
  serving: QueueBackend | undefined;
  private readonly reference: QueueBackend | undefined;
  private opened: { type: QueueType; backend: QueueBackend; ledger: OwnerLedger } | undefined;

  constructor(
    readonly vhost: LiveVhost,
    readonly id: string,
    readonly log: string,
    declaration: QueueDeclaration,
    readonly owner: Connection | undefined,
    /** The name of that connection, which may be on another node. */
    readonly ownerName = owner?.name,
  ) {
    super();
    this.name = declaration.name;
    this.type = queueTypeOf(declaration);
    this.durable = declaration.durable ?? false;
    this.autoDelete = declaration.autoDelete ?? false;
    this.arguments = declaration.arguments ?? NO_ARGUMENTS;
    this.serving = this.reference = vhost.env.cluster?.reference(this, log);
  }

  get exclusive(): boolean {
    return this.ownerName !== undefined;
  }

  /** An exclusive queue ends with its connection, so there is no point in storing it. */
  get stored(): boolean {
    return this.durable && !this.exclusive;
  }

  /** The catalog of a cluster has transient resources too. */
  get catalogued(): boolean {
    return this.stored || this.reference !== undefined;
  }

  get bindings(): Iterable<Binding> {
    return this.incoming;
  }

  get backend(): QueueBackend {
    if (this.serving) return this.serving;
    throw this.outOfService('not-found');
  }

  /** The same, for a caller that knows the messages to be on this node. */
  get here(): QueueBackend {
    if (this.local) return this.local;
    throw this.outOfService('not-found');
  }

  get active(): boolean {
    return this.opened !== undefined;
  }

  get outdated(): boolean {
    return this.active && this.vhost.env.registries.queueTypes.get(this.type) !== this.opened?.type;
  }

  enqueue(message: Message, receipt: Receipt | undefined): void {
    if (!this.serving) {
      if (!this.deleted) receipt?.refuse(this.outOfService('not-found'));
      return;
    }
    if (this.uncommitted && receipt) {
      // A confirm is worth nothing while a crash could still undo the queue itself.
      receipt.hold();
      this.committed().then(
        () => receipt.release(),
        (error) => receipt.release(error),
      );
    }
    this.traffic.published++;
    if (this.reference) this.reference.enqueue(message, receipt);
    else this.receive(message, receipt);
  }

  /** Takes a message in on the node that has the messages, and so the gates. */
  receive(message: Message, receipt: Receipt | undefined): void {
    if (this.gates) this.gates.enqueue(this.here, message, receipt);
    else this.here.enqueue(message, receipt);
  }

  /** The backend on this node, once it has its stored messages. */
  async restored(): Promise<QueueBackend | undefined> {
    const { opened } = this;
    await opened?.ledger.restored;
    return opened?.backend;
  }

  async committed(): Promise<void> {
    if (this.uncommitted) await this.vhost.env.catalog.flush();
    this.uncommitted = false;
    if (!this.overruled) return;
    throw new BrokerError('unavailable', `${this.label} was declared on another node meanwhile`);
  }

  applyPolicy(): void {
    const policy = this.hidden ? undefined : this.vhost.rules.policyFor(this);
    if (policy === this.policy) return;
    this.policy = policy;
    this.local?.policyChanged?.();
    fitGates(this, 'policy');
  }

  activate(type: QueueType): void {
    this.hidden = type.hidden ?? false;
    this.applyPolicy();
    const { policy } = this;
    const { logs } = this.vhost.env;
    const { id, log, stored } = this;
    if (!logs.has(log)) return;
    const ledger = logs.openLedger({ id, log, durable: stored }, undefined, {
      restore: (entry) => backend.restore?.(entry),
      done: () => {
        this.local = backend;
        this.serving = this.reference ?? backend;
        backend.start?.();
        if (this.policy !== policy) backend.policyChanged?.();
      },
    });
    let backend: QueueBackend;
    try {
      backend = type.open(this, this.services(ledger));
    } catch (error) {
      logs.closeLedger(ledger);
      throw BrokerError.from(error, 'precondition-failed');
    }
    this.opened = { type, backend, ledger };
    logs.restoreLedger(ledger);
  }

  deactivate(): void {
    const { opened } = this;
    if (!opened) return;
    this.opened = this.local = undefined;
    this.serving = this.reference;
    this.gates?.close();
    opened.backend.close();
    this.vhost.env.logs.closeLedger(opened.ledger);
  }

  /** Ends the backend of a queue that has left the topology. Resolves with its ready messages. */
  async discard(): Promise<number> {
    const { opened } = this;
    this.opened = this.local = this.serving = undefined;
    this.reference?.close();
    return (await opened?.backend.delete({})) ?? 0;
  }

  private services(ledger: OwnerLedger): QueueServices {
    const { env } = this.vhost;
    return {
      ledger,
      delete: () => {
        if (env.stopping || this.deleted) return;
        this.vhost
          .deleteQueue(this.name)
          .catch((err) => env.log.error({ err }, `${this.label} cannot be deleted`));
      },
      died: (message, reason) => env.hooks.deadLetter?.call(message, reason, this),
    };
  }
}
