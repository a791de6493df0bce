import type { LogHost } from './target.js';

/** Logs by name, each with the epoch in which it is open. */
export type Epochs = Readonly<Record<string, number>>;

/** Knows where each log is served, from what the holders have announced. */
export class LogDirectory {
  /** Grows with every change, so that a lookup can be cached until the next. */
  generation = 0;
  private readonly announced = new Map<LogHost, Epochs>();
  private readonly hosts = new Map<string, { readonly host: LogHost; readonly epoch: number }>();

  constructor(private readonly onChange: () => void) {}

  hostOf(log: string): LogHost | undefined {
    return this.hosts.get(log)?.host;
  }

  /** From now on, a host serves these logs and no others. Of two claims, the later epoch wins. */
  set(host: LogHost, logs: Epochs): void {
    const { announced, hosts } = this;
    if (Object.keys(logs).length > 0) announced.set(host, logs);
    else announced.delete(host);
    hosts.clear();
    for (const [host, logs] of announced) {
      for (const [log, epoch] of Object.entries(logs)) {
        if (epoch > (hosts.get(log)?.epoch ?? 0)) hosts.set(log, { host, epoch });
      }
    }
    this.generation++;
    this.onChange();
  }
}
