import { Store } from './store.js';

export interface Notice {
  readonly text: string;
  readonly tone: 'good' | 'bad';
}

const SHOWN_FOR_MS = 6000;

/** The outcome of the last thing that the operator did. */
export const notice = new Store<Notice | undefined>(undefined);

let timer: number | undefined;

export function notify(text: string, tone: Notice['tone'] = 'good'): void {
  notice.set({ text, tone });
  clearTimeout(timer);
  timer = window.setTimeout(() => notice.set(undefined), SHOWN_FOR_MS);
}

export function notifyFailure(error: Error): void {
  notify(error.message, 'bad');
}
