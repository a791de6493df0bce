import type { QueueBackend } from '../../contracts/queue-type.js';
import { BrokerError } from '../../message/errors.js';
import type { Message } from '../../message/message.js';
import type { Receipt } from '../../message/receipt.js';
import type { LiveExchange } from './exchange.js';
import { Passage } from './gate-check.js';
import { OpenGate } from './open-gate.js';
import type { LiveQueue } from './queue.js';

type Resource = LiveQueue | LiveExchange;

/** Why the gates are looked at: the resource is new, it or a plugin has started, or its policy. */
type Occasion = 'declared' | 'started' | 'policy';

/** Gives a resource that is in service the gates that the running plugins want for it. */
export function fitGates(resource: Resource, occasion: Occasion): void {
  const { registries, log, logs } = resource.vhost.env;
  resource.gates?.review(occasion);
  const here = logs.has(resource.log);
  const opened = resource.kind === 'queue' && (here ? resource.active : occasion === 'declared');
  const serves = resource.kind === 'queue' ? opened && !resource.hidden : resource.router;
  if (resource.kind === 'exchange') resource.gatedElsewhere = false;
  for (const plugin of serves ? registries.gates.names() : []) {
    if (resource.gates?.plugins.includes(plugin)) continue;
    try {
      const open = new OpenGate(resource, plugin, registries.gates.get(plugin)!);
      if (!open.gate) continue;
      // The gate that counts is on the node with the log. This one has only checked the arguments.
      if (!here && (resource.kind === 'queue' || open.ledger)) {
        open.close(false);
        if (resource.kind === 'exchange') resource.gatedElsewhere = true;
        continue;
      }
      resource.gates ??= new Gates(resource);
      resource.gates.add(open, occasion === 'started');
    } catch (error) {
      if (occasion === 'declared') throw error;
      log.warn({ plugin }, `${resource.label} has no gate: ${BrokerError.from(error).message}`);
    }
  }
}

/** The gates of a queue or exchange. One that has none has no such object. */
export class Gates {
  private open: readonly OpenGate[] = [];
  /** Set while a gate is not ready, with what lets the publishers and the early messages go on. */
  private loading: { readonly gates: Set<OpenGate>; readonly waiting: (() => void)[] } | undefined;

  constructor(private readonly resource: Resource) {}

  get plugins(): string[] {
    return this.open.map(({ plugin }) => plugin);
  }

  add(open: OpenGate, awaited: boolean): void {
    const { flow, log } = this.resource.vhost.env;
    const { ready } = open.gate!;
    this.open = [...this.open, open];
    if (!ready) return;
    if (awaited) {
      this.loading ??= { gates: new Set(), waiting: [flow.pause()] };
      this.loading.gates.add(open);
    }
    ready
      .catch((err) => log.error({ err }, `the gate of ${this.resource.label} is incomplete`))
      .then(() => this.stopAwaiting(open));
  }

  ready(): Promise<void> {
    return new Promise((resolve) => this.loading?.waiting.push(resolve) ?? resolve());
  }

  /** Closes the gates that have lost their plugin, or no longer suit the policy. */
  review(occasion?: Occasion): void {
    const types = this.resource.vhost.env.registries.gates;
    for (const open of this.open) {
      if (types.get(open.plugin) !== open.type) this.remove(open, false);
      else if (occasion === 'policy' && open.gate!.policyChanged?.() === false) {
        this.remove(open, true);
      }
    }
  }

  close(): void {
    for (const open of this.open) this.remove(open, this.resource.deleted);
  }

  /** Returns false if a gate drops the message, or else the passage, if any gate has wanted one. */
  check(
    message: Message,
    receipt: Receipt | undefined,
    passage?: Passage,
  ): Passage | undefined | false {
    let own = passage;
    for (const { gate, ledger } of this.open) {
      const verdict = gate!.check(message, receipt);
      if (verdict === false) return false;
      if (verdict === true) continue;
      own = new Passage(receipt, gate!, verdict, this.resource.log, ledger ?? own?.ledger, own);
    }
    return own;
  }

  /** Takes a message through the gates of a queue. */
  enqueue(backend: QueueBackend, message: Message, receipt: Receipt | undefined): void {
    if (this.loading) {
      this.postpone(message.retained(), receipt);
      return;
    }
    const passage = this.check(message, receipt);
    if (passage === undefined) backend.enqueue(message, receipt);
    else if (passage) passage.enter(backend, message);
  }

  /** Clients are held up before they get here, but dead letters and delayed messages are not. */
  private postpone(message: Message, receipt: Receipt | undefined): void {
    receipt?.hold();
    this.loading!.waiting.push(() => {
      (this.resource as LiveQueue).enqueue(message, receipt);
      receipt?.release();
    });
  }

  private remove(open: OpenGate, forGood: boolean): void {
    this.open = this.open.filter((other) => other !== open);
    if (this.open.length === 0) this.resource.gates = undefined;
    open.close(forGood);
    this.stopAwaiting(open);
  }

  private stopAwaiting(open: OpenGate): void {
    const { loading } = this;
    if (!loading?.gates.delete(open) || loading.gates.size > 0) return;
    this.loading = undefined;
    for (const goOn of loading.waiting) goOn();
  }
}
