import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import { change } from '../../api/client.js';
import type { Message } from '../../api/types.js';
import { bytes, plural } from '../../format.js';
import { Action, type Entries } from '../../parts/form.js';
import { Select, Text } from '../../parts/inputs.js';
import { Badge, exchangeTitle, FieldList } from '../../parts/labels.js';
import { Card, Empty } from '../../parts/layout.js';

/** The most bytes of one payload that are fetched to be looked at. */
const SHOWN_BYTES = 50_000;

const MODES = {
  ack_requeue_true: 'Put them back',
  ack_requeue_false: 'Remove them from the queue',
  reject_requeue_false: 'Reject them (dead-letter or drop)',
};

export function Messages({ queue }: { queue: string }): VNode {
  const [messages, setMessages] = useState<Message[]>();

  async function get(entries: Entries): Promise<string> {
    const got = await change<Message[]>('POST', `${queue}/get`, {
      count: Number(entries.text('count')),
      ackmode: entries.text('mode'),
      encoding: 'auto',
      truncate: SHOWN_BYTES,
    });
    setMessages(got);
    return `Got ${plural(got.length, 'message')}.`;
  }

  const actions = (
    <Action label="Get messages" submit="Get" run={get}>
      <Text label="How many" name="count" type="number" initial="10" required />
      <Select
        label="Afterwards"
        name="mode"
        options={MODES}
        hint="A message that is put back is marked redelivered, and counts towards a delivery limit."
      />
    </Action>
  );
  return (
    <Card title="Messages" actions={actions}>
      {messages?.length === 0 && <Empty>The queue had no ready message.</Empty>}
      {messages?.map((message, index) => (
        <MessageView key={index} message={message} place={index + 1} />
      ))}
    </Card>
  );
}

function MessageView({ message, place }: { message: Message; place: number }): VNode {
  const { headers, ...properties } = message.properties;
  const fields = Object.entries(headers ?? {}).map(([key, value]) => [`headers.${key}`, value]);
  return (
    <article class="message">
      <header>
        <strong>#{place}</strong>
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
