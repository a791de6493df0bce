import type { Message, Receipt } from 'warrenmq';
import type { Settings } from './settings.js';

/** The ids that one queue or exchange remembers. */
export interface IdCache {
  /** Resolves once the ids from before a restart are loaded. */
  readonly ready: Promise<void>;
  readonly size: number;
  /** As `Gate.check`: false for a duplicate. */
  check(message: Message, receipt: Receipt | undefined): boolean | (() => void);
  configure(settings: Settings): void;
  close(forGood: boolean): void;
}
