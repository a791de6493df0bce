import type { VNode } from 'preact';
import { useEffect, useState } from 'preact/hooks';
import { path, reread } from '../../api/client.js';
import { encodeJson } from '../../api/json.js';
import { FieldEditor } from '../../parts/field-editor.js';
import { type Entries, Form } from '../../parts/form.js';
import { Lookup, Select, Text } from '../../parts/inputs.js';
import { Card, Page } from '../../parts/layout.js';
import { route } from '../../state/route.js';
import { useStore } from '../../state/store.js';
import { useOneVhost, vhostNames } from '../../state/vhosts.js';
import { Explanation } from './explanation.js';
import { type Probe, probeHref, probeIn } from './probe.js';
import { Unroutable } from './unroutable.js';

export function ExplainPage(): VNode {
  const { query } = useStore(route);
  const asked = probeIn(query);
  const vhost = useOneVhost();
  const blank = vhost === undefined ? undefined : { vhost, exchange: '', key: '', headers: {} };
  const initial = asked ?? blank;
  // Each query gets a new form, which would lose the keyboard focus.
  useEffect(() => {
    if (asked) document.querySelector<HTMLElement>('input[name=key]')?.focus();
  }, [query]);
  return (
    <Page title="Why did my message not arrive?">
      <div class="aside">
        <Card title="The message">
          {initial && <Question key={encodeJson(initial)} initial={initial} />}
        </Card>
        <div class="stack">
          {asked && <Explanation key={encodeJson(asked)} probe={asked} />}
          <Unroutable />
        </div>
      </div>
    </Page>
  );
}

async function ask(entries: Entries): Promise<void> {
  location.hash = probeHref({
    vhost: entries.text('vhost'),
    exchange: entries.text('exchange'),
    key: entries.text('key'),
    headers: entries.fields('headers'),
  });
  reread();
}

function Question({ initial }: { initial: Probe }): VNode {
  const [vhost, setVhost] = useState(initial.vhost);
  return (
    <Form submit="Explain" onSubmit={ask}>
      <Select
        label="Virtual host"
        name="vhost"
        options={useStore(vhostNames)}
        initial={vhost}
        onChoice={setVhost}
      />
      <Lookup
        label="Exchange"
        name="exchange"
        source={path`exchanges/${vhost}`}
        initial={initial.exchange}
        hint="Leave it empty for the default exchange."
      />
      <Text label="Routing key" name="key" initial={initial.key} />
      <FieldEditor label="Headers" name="headers" initial={initial.headers} />
      <p class="muted">Nothing is published.</p>
    </Form>
  );
}
