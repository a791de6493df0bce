import type { Logger, QueueBackend } from '../../contracts/index.js';
import type { Message } from '../../message/message.js';
import type { Receipt } from '../../message/receipt.js';
import { byPlugin } from '../registry/plugin-order.js';
import type { FlowControl } from '../runtime/flow-control.js';
import type { QueueOrExchange } from './binding.js';
import type { GateInstance } from './gate-instance.js';
import { GatedEnqueue } from './gated-enqueue.js';
import type { KernelQueue } from './queue.js';

/** The gates of one queue or exchange, in the order of their plugins. */
export class GateChain {
  private instances: readonly GateInstance[] = [];
  /** The gates that are not ready yet, and what to run once they all are. */
  private loading:
    | { readonly gates: Set<GateInstance>; readonly waiting: (() => void)[] }
    | undefined;

  constructor(
    private readonly resource: QueueOrExchange,
    private readonly flow: FlowControl,
    private readonly log: Logger,
  ) {}

  get plugins(): string[] {
    return this.instances.map(({ plugin }) => plugin);
  }

  /** With `waitUntilReady`, publishers are paused until the gate has loaded its state. */
  add(instance: GateInstance, waitUntilReady: boolean): void {
    const { ready } = instance.gate!;
    this.instances = [...this.instances, instance];
    if (!ready) return;
    if (waitUntilReady) {
      this.loading ??= { gates: new Set(), waiting: [this.flow.pause()] };
      this.loading.gates.add(instance);
    }
    ready
      .catch((err) => this.log.error({ err }, `the gate of ${this.resource.label} is incomplete`))
      .then(() => this.stopWaitingFor(instance));
  }

  sortByPlugin(order: readonly string[]): void {
    this.instances = this.instances.toSorted(byPlugin(order));
  }

  ready(): Promise<void> {
    return new Promise((resolve) => this.loading?.waiting.push(resolve) ?? resolve());
  }

  /**
   * Returns false if a gate drops the message. Otherwise it returns the gates that want to hear
   * whether the message is enqueued, those of `earlier` included, if there are any.
   */
  check(
    message: Message,
    receipt: Receipt | undefined,
    earlier?: GatedEnqueue,
  ): GatedEnqueue | undefined | false {
    let last = earlier;
    for (const { gate, ledger } of this.instances) {
      const verdict = gate!.check(message, receipt);
      if (verdict === false) return false;
      if (verdict === true) continue;
      const { log } = this.resource;
      last = new GatedEnqueue(receipt, gate!, verdict, log, ledger ?? last?.ledger, last);
    }
    return last;
  }

  /** Takes a message through the gates of a queue, to its backend. */
  enqueue(backend: QueueBackend, message: Message, receipt: Receipt | undefined): void {
    if (this.loading) {
      this.postpone(message.retained(), receipt);
      return;
    }
    const gated = this.check(message, receipt);
    if (gated === undefined) backend.enqueue(message, receipt);
    else if (gated) gated.enqueueInBackend(this.resource as KernelQueue, backend, message);
  }

  close(): void {
    this.closeIf(() => true, this.resource.deleted);
  }

  /** If it is `forGood`, the gates also drop what they have stored. */
  closeIf(test: (instance: GateInstance) => boolean, forGood: boolean): void {
    for (const instance of this.instances) {
      if (!test(instance)) continue;
      this.instances = this.instances.filter((other) => other !== instance);
      if (this.instances.length === 0) this.resource.gates = undefined;
      instance.close(forGood);
      this.stopWaitingFor(instance);
    }
  }

  /** Clients are paused before they get here, but what the broker itself publishes is not. */
  private postpone(message: Message, receipt: Receipt | undefined): void {
    this.resource.vhost.lateWrites++;
    receipt?.hold();
    this.loading!.waiting.push(() => {
      (this.resource as KernelQueue).enqueue(message, receipt);
      receipt?.release();
    });
  }

  private stopWaitingFor(instance: GateInstance): void {
    const { loading } = this;
    if (!loading?.gates.delete(instance) || loading.gates.size > 0) return;
    this.loading = undefined;
    for (const resume of loading.waiting) resume();
  }
}
