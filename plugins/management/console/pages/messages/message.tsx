import type { VNode } from 'preact';
import type { Message } from '../../api/types.js';
import { bytes } from '../../format.js';
import { Badge, exchangeTitle, FieldList } from '../../parts/labels.js';

/** The most bytes of one payload that are fetched to be looked at. */
export const SHOWN_BYTES = 50_000;

export function MessageView({ message }: { message: Message }): VNode {
  const { headers, ...properties } = message.properties;
  const fields = Object.entries(headers ?? {}).map(([key, value]) => [`headers.${key}`, value]);
  return (
    <article class="message">
      <header>
        <span>
          {exchangeTitle(message.exchange)} → <code>{message.routing_key}</code>
        </span>
        <span class="muted">{bytes(message.payload_bytes)}</span>
        {message.redelivered && <Badge tone="warn">redelivered</Badge>}
        {message.payload_encoding === 'base64' && <Badge>shown as base64</Badge>}
        {message.payload_bytes > SHOWN_BYTES && <Badge tone="warn">cut short</Badge>}
      </header>
      <FieldList of={{ ...properties, ...Object.fromEntries(fields) }} />
      <pre>{message.payload}</pre>
    </article>
  );
}
