import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { folderWith } from '../support/config.js';
import { bin, execute } from '../support/process.js';

function nodeWith(definitions, plugins = {}) {
  const path = folderWith({
    'warren.json': JSON.stringify({ data: 'data', definitions: 'definitions.json', plugins }),
    'definitions.json': JSON.stringify(definitions),
  });
  return {
    path,
    check: () => execute([...bin('warren'), 'check', '--config', path('warren.json')]),
  };
}

test('warren check names the entry that would stop the start', async () => {
  const queues = [{ vhost: '/', name: 'q', arguments: { 'x-max-length': -1 } }];
  const { status, stderr } = await nodeWith({ queues }).check();
  expect(status).not.toBe(0);
  expect(stderr).toMatch(/definitions.json: queues\[0\].*x-max-length/);
});

test('it warns of a plugin that is off, and leaves nothing in the audit log', async () => {
  const parameters = [{ vhost: '/', component: 'shovel', name: 'from-the-file', value: {} }];
  const { path, check } = nodeWith({ parameters }, { 'audit-log': { file: 'audit.log' } });
  const { status, stderr } = await check();
  expect([status, stderr]).toEqual([0, expect.stringContaining('warren-plugins enable shovel')]);
  const audited = existsSync(path('audit.log')) ? readFileSync(path('audit.log'), 'utf8') : '';
  expect(audited).not.toContain('from-the-file');
});

const binding = { source: 'amq.topic', destination_type: 'queue', routing_key: '#' };

test.each([
  ['vhost', { queues: [{ vhost: 'shop', name: 'q' }] }],
  ['queue', { bindings: [{ vhost: '/', destination: 'shop', ...binding }] }],
  ['user', { permissions: [{ vhost: '/', user: 'shop', configure: '', write: '', read: '' }] }],
])('a missing %s fails a new node, and may be in the data of an old one', async (kind, file) => {
  const { path, check } = nodeWith(file);
  expect((await check()).status).not.toBe(0);
  mkdirSync(path('data'));
  writeFileSync(path('data/storage_plugin'), 'storage-log\n');
  expect(await check()).toMatchObject({
    status: 0,
    stderr: expect.stringContaining(`${kind} 'shop'`),
  });
});
