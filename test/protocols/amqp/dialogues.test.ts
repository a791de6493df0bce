// The answers in dialogues/ are RabbitMQ's own. test/system/differential checks and records them.
import { describe, expect, test } from 'vitest';
import { startBroker } from '../../support/broker.js';
import { ADA, dialogueFiles, play } from '../../support/dialogue.js';

const users = { ada: { password: 'ada', permissions: { '/': ADA } } };

describe.each(dialogueFiles)('$name', ({ dialogues }) => {
  test.each(dialogues)('%s', async (_title, text) => {
    const broker = await startBroker({ plugins: { 'auth-internal': { users } } });
    expect(await play(broker, text)).toBe(text);
  });
});
