import { inspect } from 'node:util';
import { BrokerError, type ErrorCode } from '../../message/errors.js';

/** A queue or an exchange. A plugin that prints one gets its name, and not the broker behind it. */
export abstract class LiveResource {
  abstract readonly kind: 'queue' | 'exchange';
  abstract readonly name: string;
  abstract readonly type: string;
  abstract readonly vhost: { readonly name: string };

  get label(): string {
    return `${this.kind} '${this.name}' in vhost '${this.vhost.name}'`;
  }

  toString(): string {
    return this.name;
  }

  toJSON(): string {
    return this.name;
  }

  [inspect.custom](): string {
    return `[${this.label}]`;
  }

  protected outOfService(code: ErrorCode): BrokerError {
    const reason = `${this.label} is out of service: its type '${this.type}' is not available`;
    return new BrokerError(code, reason);
  }
}
