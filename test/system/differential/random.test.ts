// Plays the same random operations on WarrenMQ and on a RabbitMQ on this machine, and compares
// replies, errors, deliveries and counts after each. It needs RabbitMQ's AMQP and HTTP ports:
//
//   RABBITMQ_PORTS=5672,15672 GAMES=200 npx vitest run --project system differential
//
// A game's number is its seed: FIRST_GAME=17 GAMES=1 plays one again.
import { afterAll, describe, test } from 'vitest';
import { Random } from '../../support/random.js';
import { Game } from './game.js';
import { Moves } from './moves.js';
import { rabbit } from './rabbit.js';

const { GAMES = 20, FIRST_GAME = 1 } = process.env;
const seeds = Array.from({ length: Number(GAMES) }, (_, index) => Number(FIRST_GAME) + index);
const MOVES = 150;

describe.skipIf(!rabbit)('RabbitMQ and WarrenMQ agree', () => {
  const tally = {};
  afterAll(() => console.log('Moves:', tally));

  test.each(seeds)('in game %d', async (seed) => {
    const game = new Game(new Moves(new Random(seed)));
    await game.begin();
    for (let count = 0; count < MOVES; count++) {
      const outcome = (await game.play()) ?? 'compared';
      tally[outcome] = (tally[outcome] ?? 0) + 1;
    }
  });
});
