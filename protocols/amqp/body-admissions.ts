import type { Admission, Connection } from 'warrenmq';
import type { Transport } from './transport.js';

/**
 * Asks the kernel before a connection's large bodies are read. Channels may mix their frames, so
 * reading pauses only when no body that has been admitted is left to finish.
 */
export class BodyAdmissions {
  private readonly unfinished = new Set<Admission>();

  constructor(
    private readonly connection: Pick<Connection, 'admit'>,
    private readonly transport: Pick<Transport, 'inbox'>,
  ) {}

  begin(size: number): Admission {
    const admission = this.connection.admit(size);
    // Its frames will be read together with those of the admitted body in any case.
    if (this.anyAdmitted && !this.transport.inbox.blocked) admission.grant();
    this.unfinished.add(admission);
    this.pauseUnlessAdmitted();
    return admission;
  }

  /** No more of the body is to be read. */
  finish(admission: Admission): void {
    this.unfinished.delete(admission);
    this.pauseUnlessAdmitted();
  }

  private get anyAdmitted(): boolean {
    for (const { waiting } of this.unfinished) if (!waiting) return true;
    return false;
  }

  private pauseUnlessAdmitted(): void {
    const [oldest] = this.unfinished;
    if (!this.anyAdmitted) this.transport.inbox.waitFor(oldest?.waiting);
  }
}
