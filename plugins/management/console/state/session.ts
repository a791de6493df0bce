import { keptStore } from './store.js';

export interface Session {
  readonly user: string;
  readonly tags: readonly string[];
  /** Sent as a header and never as a cookie, so that no other site's request can carry it. */
  readonly authorization: string;
}

/** It belongs to one tab, and ends with it. */
export const session = keptStore<Session | undefined>(sessionStorage, 'session', undefined);

/** The vhost that lists are narrowed to, or '' for all. */
export const chosenVhost = keptStore(sessionStorage, 'vhost', '');

export type Role = 'administrator' | 'monitoring' | 'policymaker';

export function hasRole(role: Role): boolean {
  const tags = session.value?.tags ?? [];
  return tags.includes(role) || tags.includes('administrator');
}

export function basicAuthorization(user: string, password: string): string {
  const bytes = new TextEncoder().encode(`${user}:${password}`);
  return `Basic ${btoa(String.fromCharCode(...bytes))}`;
}

export function logOut(): void {
  session.set(undefined);
  chosenVhost.set('');
}
