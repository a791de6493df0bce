import { withQuery } from './client.js';
import { type Resource, useResource } from './use-resource.js';

const POINTS = 120;

/** Reads a resource together with the samples of its last `age` seconds, for charts. */
export function useCharted<Data>(target: string, age = 600): Resource<Data> {
  const step = Math.ceil(age / POINTS);
  const query = { lengths_age: age, lengths_incr: step, msg_rates_age: age, msg_rates_incr: step };
  return useResource(withQuery(target, query));
}
