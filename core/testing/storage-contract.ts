import { ContractBroker } from './contract-broker.js';
import { kept, overRestarts, whileRunning } from './storage-cases.js';
import { Logs } from './storage-logs.js';
import type { DefineTest, Subject } from './subject.js';

export interface StorageSubject extends Subject {
  /** Whether it outlives its broker. If not, the tests that restart are left out. */
  readonly durable: boolean;
}

/** Defines the tests that every storage must pass. They restart cleanly, and never crash. */
export function storageContract(test: DefineTest, subject: StorageSubject): void {
  const { durable } = subject;
  const cases = { ...whileRunning, ...(durable ? overRestarts : {}) };
  for (const [what, write] of Object.entries(kept)) {
    cases[`keeps ${what}`] = async (log, logs) => {
      const check = write(log);
      await log.sync();
      await check(log);
      if (durable) await check(await logs.restart());
    };
  }
  for (const [claim, body] of Object.entries(cases)) {
    test(`the storage ${claim}`, () =>
      ContractBroker.run(subject, { lasting: true }, async (broker) => {
        const logs = new Logs(broker);
        await body(await logs.open(), logs).finally(() => logs.close());
      }));
  }
}
