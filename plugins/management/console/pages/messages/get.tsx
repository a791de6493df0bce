import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import { change } from '../../api/client.js';
import type { Message } from '../../api/types.js';
import { plural } from '../../format.js';
import { Action, type Entries } from '../../parts/form.js';
import { Select, Text } from '../../parts/inputs.js';
import { Card, Empty } from '../../parts/layout.js';
import { MessageView, SHOWN_BYTES } from './message.js';

const MODES = {
  ack_requeue_true: 'Put them back',
  ack_requeue_false: 'Remove them from the queue',
  reject_requeue_false: 'Reject them (dead-letter or drop)',
};

/** Gets messages as a client would, which unlike browsing is a delivery. */
export function GetMessages({ queue }: { queue: string }): VNode {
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
      {!messages && (
        <Empty>
          Getting delivers messages, as to a client. To look without touching them, browse the
          queue.
        </Empty>
      )}
      {messages?.length === 0 && <Empty>The queue had no ready message.</Empty>}
      {messages?.map((message, index) => (
        <MessageView key={index} message={message} />
      ))}
    </Card>
  );
}
