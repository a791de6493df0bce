// Shows that the dialogues which `npm test` plays are what RabbitMQ does. With RECORD=1 it writes
// RabbitMQ's answers into them instead, so that a new dialogue needs only its `>` lines:
//
//   RABBITMQ_PORTS=5672,15672 RECORD=1 npx vitest run --project system dialogues -t 'its title'
import { readFileSync, writeFileSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { ADA, dialogueFiles, play } from '../../support/dialogue.js';
import { borrowUser, borrowVhost, rabbit } from './rabbit.js';

const pause = process.env.RECORD && 100;

describe.skipIf(!rabbit).each(dialogueFiles)('RabbitMQ plays $name', ({ url, dialogues }) => {
  test.each(dialogues)('%s', async (_title, text) => {
    const vhost = await borrowVhost();
    const ada = text.includes('> ada') ? await borrowUser(vhost, ADA) : undefined;
    const played = await play(rabbit, text, { vhost, ada, pause });
    if (pause) writeFileSync(url, readFileSync(url, 'utf8').split(text).join(played));
    else expect(played).toBe(text);
  });
});
