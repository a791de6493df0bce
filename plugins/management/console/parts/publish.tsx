import type { VNode } from 'preact';
import { change, path } from '../api/client.js';
import { FieldEditor, type Suggestions } from './field-editor.js';
import { Action, type Entries } from './form.js';
import { Check, Labelled, Text } from './inputs.js';
import { exchangeId, exchangeTitle } from './labels.js';

const PROPERTIES: Suggestions = {
  content_type: 'text',
  message_id: 'text',
  correlation_id: 'text',
  reply_to: 'text',
  expiration: 'text',
  priority: 'number',
  type: 'text',
};

interface PublishProps {
  vhost: string;
  exchange: string;
  /** The queue to publish to, through the default exchange. */
  queue?: string;
}

export function Publish({ vhost, exchange, queue }: PublishProps): VNode {
  async function publish(entries: Entries): Promise<string> {
    const target = path`exchanges/${vhost}/${exchangeId(exchange)}/publish`;
    const { routed } = await change<{ routed: boolean }>('POST', target, {
      routing_key: queue ?? entries.text('key'),
      payload: entries.text('payload'),
      payload_encoding: entries.flag('base64') ? 'base64' : 'string',
      properties: {
        delivery_mode: entries.flag('persistent') ? 2 : 1,
        headers: entries.fields('headers'),
        ...entries.fields('properties'),
      },
    });
    if (!routed) throw new Error('The message was published, but routed to no queue.');
    return 'Message published.';
  }

  return (
    <Action
      label="Publish"
      title={`Publish to ${queue ?? exchangeTitle(exchange)}`}
      kind="primary"
      run={publish}
    >
      {queue === undefined && <Text label="Routing key" name="key" />}
      <Labelled label="Payload">
        {(id) => <textarea id={id} name="payload" rows={6} spellcheck={false} />}
      </Labelled>
      <div class="row">
        <Check label="Persistent" name="persistent" initial />
        <Check label="Decode from base64" name="base64" />
      </div>
      <FieldEditor label="Headers" name="headers" />
      <FieldEditor label="Properties" name="properties" suggestions={PROPERTIES} />
    </Action>
  );
}
