import type { VNode } from 'preact';
import { change, request } from '../../api/client.js';
import { Action, type Entries } from '../../parts/form.js';
import { Text } from '../../parts/inputs.js';
import { notifyFailure } from '../../state/notice.js';

/** A plain link could not carry the Authorization header. */
async function download(): Promise<void> {
  const link = document.createElement('a');
  link.href = URL.createObjectURL(await (await request('definitions')).blob());
  link.download = 'definitions.json';
  link.click();
  URL.revokeObjectURL(link.href);
}

async function upload(entries: Entries): Promise<string> {
  await change('POST', 'definitions', entries.file('file'));
  return 'Definitions imported.';
}

export function Definitions(): VNode {
  return (
    <>
      <button type="button" onClick={() => download().catch(notifyFailure)}>
        Export definitions
      </button>
      <Action label="Import definitions" submit="Import" run={upload}>
        <Text
          label="Definitions file"
          name="file"
          type="file"
          hint="Exported by WarrenMQ or RabbitMQ. A file with a mistake in it changes nothing."
          required
        />
      </Action>
    </>
  );
}
