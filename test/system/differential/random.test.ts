// Plays the same random operations on WarrenMQ and on a RabbitMQ on this machine, and compares
// replies, errors, deliveries and counts after each. It needs RabbitMQ's AMQP and HTTP ports:
//
//   RABBITMQ_PORTS=5672,15672 GAMES=200 npx vitest run --project system differential
//
// A game's number is its seed: FIRST_GAME=17 GAMES=1 plays one again. Now and then a dead
// letter and its original race to one queue, and either order is right.
import { describe, expect, test, vi } from 'vitest';
import { startBroker } from '../../support/broker.js';
import { Random } from '../../support/random.js';
import { Moves } from './moves.js';
import { Player } from './player.js';
import { ALL_RIGHTS, borrowVhost, rabbit } from './rabbit.js';

const { GAMES = 20, FIRST_GAME = 1, PATIENCE = 5000 } = process.env;
const seeds = Array.from({ length: Number(GAMES) }, (_, index) => Number(FIRST_GAME) + index);
const MOVES = 150;

/** Takes out of a line what docs/rabbitmq.md lists as different, and no move can avoid. */
function alike(line, { quorum }) {
  const counted = line.includes(quorum) ? line.replace(/\d+ reading|consumers=\d+/, '') : line;
  if (!line.includes('x-death')) return counted;
  const keyless = counted.replace(/"routing-keys":\[.*?\]/g, '');
  return quorum ? keyless.replace(/ redelivered=\w+| x-delivery-count:\S+/g, '') : keyless;
}

describe.skipIf(!rabbit)('RabbitMQ and WarrenMQ agree', () => {
  test.each(seeds)('in game %d', async (seed) => {
    const moves = new Moves(new Random(seed));
    const vhost = await borrowVhost();
    const ours = await startBroker({ plugins: { 'auth-internal': { vhosts: [vhost] } } });
    await ours.command('set_permissions', '-p', vhost, 'guest', ...Object.values(ALL_RIGHTS));
    const players = [ours, rabbit].map((broker) => new Player(broker, vhost, moves.queues));
    const [warren] = players;
    const record = [];

    async function play(side, channel, [name, fields]) {
      record.push(`> ${side}.${channel} ${name} ${JSON.stringify(fields)}`);
      await Promise.all(players.map((player) => player.move(side, channel, name, fields)));
      // RabbitMQ's queues work on after the reply, so its view may take a while to settle.
      const agree = async () => {
        const [ours, theirs] = await Promise.all(
          players.map(async (player) => (await player.view()).map((line) => alike(line, moves))),
        );
        expect(ours, `${record.join('\n')}\n`).toEqual(theirs);
      };
      await vi.waitFor(agree, { interval: 5, timeout: Number(PATIENCE) });
      record.push(...warren.heard.map((line) => `  ${line}`));
      for (const player of players) player.heard = [];
    }

    await Promise.all(players.map((player) => player.prepare()));
    for (const move of moves.opening()) await play(0, 1, move);
    for (let count = 0; count < MOVES; count++) await play(...moves.next(warren.sides));
  });
});
