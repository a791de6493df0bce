import type { VNode } from 'preact';
import { path } from '../../api/client.js';
import type { Exchange } from '../../api/types.js';
import { useCharted } from '../../api/use-resource.js';
import { plural } from '../../format.js';
import { Bindings } from '../../parts/bindings.js';
import { DELAYED_TYPE, DelayedLoss } from '../../parts/delayed-loss.js';
import { exchangeTitle, Features, FieldList } from '../../parts/labels.js';
import { Card, Empty, Facts, Loaded, Page } from '../../parts/layout.js';
import { Publish } from '../../parts/publish.js';
import { Removal } from '../../parts/removal.js';
import { RateChart } from '../../parts/traffic-charts.js';
import { href } from '../../state/route.js';
import { probeHref } from '../explain/probe.js';
import { UnroutableKeys } from '../explain/unroutable.js';

export function ExchangeDetail({ vhost, name }: { vhost: string; name: string }): VNode {
  const target = path`exchanges/${vhost}/${name}`;
  const resource = useCharted<Exchange>(target);
  const { data } = resource;
  return (
    <Page
      title={exchangeTitle(data?.name ?? name)}
      trail={[['Exchanges', href('exchanges')]]}
      badges={data && <Features of={data} />}
      actions={data && <Actions exchange={data} target={target} />}
    >
      <Loaded resource={resource}>
        {(exchange) => (
          <>
            <div class="pair">
              <RateChart of={exchange} counters={{ In: 'publish_in', Out: 'publish_out' }} />
              <Card title="Details">
                <Facts
                  of={{
                    'Virtual host': vhost,
                    Type: exchange.type,
                    Arguments: <FieldList of={exchange.arguments} />,
                    Policy: exchange.policy,
                    Unroutable: plural(exchange.messages_unroutable, 'message'),
                    'Their latest keys': exchange.messages_unroutable > 0 && (
                      <UnroutableKeys of={exchange} />
                    ),
                  }}
                />
              </Card>
            </div>
            <Routes exchange={exchange} target={target} />
          </>
        )}
      </Loaded>
    </Page>
  );
}

interface ExchangeProps {
  exchange: Exchange;
  target: string;
}

function Routes({ exchange: { vhost, name }, target }: ExchangeProps): VNode {
  if (name === '') {
    return (
      <Card title="Routes to">
        <Empty>Every queue is bound to the default exchange by its own name.</Empty>
      </Card>
    );
  }
  return (
    <>
      <Bindings
        title="Routes to"
        list={`${target}/bindings/source`}
        end={{ vhost, source: name }}
      />
      <Bindings
        title="Receives from"
        list={`${target}/bindings/destination`}
        end={{ vhost, destination: name, destination_type: 'exchange' }}
      />
    </>
  );
}

function Actions({ exchange: { vhost, name, type, internal }, target }: ExchangeProps): VNode {
  const builtIn = name === '' || name.startsWith('amq.');
  return (
    <>
      {!internal && <Publish vhost={vhost} exchange={name} />}
      <a class="button" href={probeHref({ vhost, exchange: name, key: '', headers: {} })}>
        Explain
      </a>
      {!builtIn && (
        <Removal
          what={`exchange “${name}”`}
          target={target}
          done={`Exchange ${name} deleted.`}
          leaveTo="exchanges"
        >
          <p>Its bindings go with it, and publishing to it will fail.</p>
          {type === DELAYED_TYPE && <DelayedLoss vhost={vhost} exchanges={[name]} />}
        </Removal>
      )}
    </>
  );
}
