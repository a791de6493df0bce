import { expect, test } from 'vitest';
import { mustIsolateItself } from '../../../plugins/cluster/membership/status.js';
import { interleaveByHolder, shardName, shareOf } from '../../../plugins/cluster/shards.js';

const running = { phase: 'running', drained: false, isolated: false, unreachable: [] };
const membersOf = (statuses) =>
  statuses.map((status, index) => ({ id: index + 1, status: { ...running, ...status } }));

test.each([
  ['nobody, if all links are up', [[], [], []], []],
  ['the one that is cut from all', [[2, 3], [1], [1]], [1]],
  ['the younger of a pair that is cut', [[2], [1], []], [2]],
  ['nobody, if the other end is dead and says nothing', [[], [1]], []],
  [
    'the smaller half',
    [
      [3, 4, 5],
      [3, 4, 5],
      [1, 2],
      [1, 2],
      [1, 2],
    ],
    [1, 2],
  ],
])('who stands aside: %s', (_, cuts, expected) => {
  const members = membersOf(cuts.map((unreachable) => ({ unreachable })));
  expect(members.map(({ id }) => id).filter((id) => mustIsolateItself(id, members))).toEqual(
    expected,
  );
});

test('the shares of the nodes in service are as even as can be, and add up', () => {
  const holders = Object.fromEntries(Array.from({ length: 11 }, (_, at) => [shardName(at), null]));
  const members = membersOf([{}, { drained: true }, {}, { phase: 'starting' }, {}]);
  expect([1, 3, 5].map((id) => shareOf(id, members, { main: 1, ...holders }))).toEqual([4, 4, 3]);
});

test('queues that are declared one after another go to different nodes', () => {
  const holders = Object.fromEntries([7, 7, 8, 9, 9, 8].map((id, at) => [shardName(at), id]));
  expect(interleaveByHolder({ main: 7, ...holders }).map((log) => holders[log])).toEqual([
    7, 8, 9, 7, 8, 9,
  ]);
});
