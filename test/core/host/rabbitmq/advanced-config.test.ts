import { writeFileSync } from 'node:fs';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { folderWith, settled } from '../../../support/config.js';
import { fuzzing } from '../../../support/fuzz.js';

const read = (terms, conf = '') =>
  settled({
    config: folderWith({ 'rabbitmq.conf': conf, 'advanced.config': terms })('rabbitmq.conf'),
  });

test.each(['[].', '', '% nothing yet\r\n', '\ufeff[\r\n{rabbit, []}, {mine, []}\r\n].\r\n'])(
  '%j says nothing',
  async (terms) => expect((await read(terms)).warnings).toEqual([]),
);

test('its keys are obeyed as those of rabbitmq.conf are', async () => {
  const config = await read(`[
    {rabbit, [
      {tcp_listeners, []},
      {ssl_listeners, [{{127,0,0,1}, 5671}]},
      {ssl_options, [{certfile, "/both.pem"}, {cacertfile, "/ca.pem"}, {verify, verify_peer},
                     {verify, verify_none}]},
      {auth_mechanisms, ['EXTERNAL']},
      {auth_backends, [{rabbit_auth_backend_internal, rabbit_auth_backend_internal}]},
      {loopback_users, [<<"Ops.eu">>]},
      {default_pass, <<"$(HOME) 50%">>},
      {default_permissions, [<<"^a">>, <<"^b">>, <<"^c">>]},
      {consumer_timeout, undefined},
      {vm_memory_high_watermark, {absolute, "1500MB"}},
      {disk_free_limit, {mem_relative, 1.5}}
    ]},
    {ssl, [{versions, ['tlsv1.3']}]},
    {rabbitmq_stomp, [{default_user, []}]},
    {rabbitmq_prometheus, [{authentication, [{enabled, true}]}]},
    {rabbitmq_management, [{tcp_config, [{port, 80}, {ip, {0,0,0,0,0,0,0,1}}]}]}
  ].`);
  const tls = { host: '127.0.0.1', clientCertificates: 'required', versions: ['TLSv1.3'] };
  expect(config).toMatchObject({
    plugins: {
      amqp: { port: false, tls, mechanisms: ['EXTERNAL'] },
      'auth-internal': {
        loopbackUsers: ['Ops.eu'],
        defaultUser: { password: '$(HOME) 50%', configure: '^a', write: '^b', read: '^c' },
      },
      stomp: { anonymous: false },
      prometheus: { authentication: true },
      management: { port: 80, host: '0:0:0:0:0:0:0:1' },
    },
    limits: { consumerTimeout: 0 },
    alarms: { memoryHighWatermark: '1500MB', diskFreeLimit: { relative: 1.5 } },
    warnings: [],
  });
});

test('a key replaces the whole list of rabbitmq.conf, and a harmless one is a warning', async () => {
  const terms = `[{rabbit, [{auth_mechanisms, ['AMQPLAIN']}, {channel_tick_interval, 200}]},
    {kernel, [{net_ticktime, 120}]}].`;
  expect(await read(terms, 'auth_mechanisms.2 = ANONYMOUS')).toMatchObject({
    plugins: { amqp: { mechanisms: ['AMQPLAIN'] } },
    warnings: [
      expect.stringMatching(/auth_mechanisms.2: ignored, as .*rabbit.auth_mechanisms.1 replaces/),
      expect.stringMatching(/line 1: rabbit.channel_tick_interval: ignored/),
      expect.stringMatching(/line 2: kernel \(net_ticktime\): ignored/),
    ],
  });
});

test.each([
  ['{rabbit, [{auth_backends, [rabbit_auth_backend_ldap]}]}', 'rabbit.auth_backends.1: '],
  ['{rabbit, [{auth_mechanisms, []}]}', 'rabbit.auth_mechanisms: '],
  ['{rabbit, [{default_pass, {encrypted, <<"hunter2">>}}]}', 'rabbit.default_pass: '],
  ['{rabbit, [{tcp_listen_options, [{ip, {10,0,0,1}}]}]}', 'rabbit.tcp_listen_options.ip: '],
  [
    '{rabbit, [{ssl_listeners, [1]}, {ssl_options, [{verify_fun, {fun a:b/3, "hunter2"}}]}]}',
    'rabbit.ssl_options.verify_fun: ',
  ],
  ['{rabbitmq_management, [{disable_basic_auth, true}]}', 'management.disable_basic_auth: '],
  ['{rabbitmq_trust_store, [{directory, "hunter2"}]}', 'rabbitmq_trust_store (directory): '],
  ['"hunter2"', 'expected a list of {application, [settings]}'],
])('%s is refused by name', async (terms, reason) => {
  const { message } = await read(`[\n${terms}].`).catch((error) => error);
  expect(message).toContain('advanced.config, line 2: ');
  expect(message).toContain(reason);
  expect(message).not.toContain('hunter2');
});

test('any value of a key makes a config, or a mistake that names the file', async () => {
  const keys = fc.constantFrom(
    ...`tcp_listeners ssl_options loopback_users auth_backends auth_mechanisms default_permissions
      disk_free_limit consumer_timeout ip absolute '__proto__' constructor`.split(/\s+/),
  );
  const { value } = fc.letrec((tie) => {
    const items = fc.array(tie('value'), { maxLength: 3 });
    const simple = fc.oneof(
      keys,
      fc.constantFrom('1', '0.5', 'none', '""', '<<"a">>', '#{a => 1}'),
    );
    const compound = [items.map((all) => `[${all}]`), items.map((all) => `{${all}}`)];
    return { value: fc.oneof({ maxDepth: 3 }, simple, ...compound) };
  });
  const at = folderWith({ 'rabbitmq.conf': '' });
  const property = fc.asyncProperty(keys, value, async (key, given) => {
    writeFileSync(at('advanced.config'), `[{rabbit, [{${key}, ${given}}]}].`);
    await settled({ config: at('rabbitmq.conf') }).catch(({ code, message }) => {
      expect([code, message]).toEqual(['invalid-config', expect.stringContaining(at())]);
    });
  });
  await fc.assert(property, fuzzing.runs(50));
});
