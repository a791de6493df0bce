// What the bodies and paths of several routes have in common.

import type { Table } from 'warrenmq';
import * as z from 'zod';

/** RabbitMQ's tools send booleans and numbers as text, too. */
export const flag = z.union([z.boolean(), z.stringbool()], 'expected true or false');
export const integer = z.union(
  [
    z.int(),
    z
      .string()
      .regex(/^-?\d{1,15}$/)
      .transform(Number),
  ],
  'expected an integer',
);

/** Erlang and PHP both write an empty object as `[]`. */
export const orEmpty = (value: unknown): unknown =>
  value === undefined || value === null || (Array.isArray(value) && value.length === 0)
    ? {}
    : value;

export const table = z.preprocess(
  orEmpty,
  z.custom<Table>(
    (value) => typeof value === 'object' && !Array.isArray(value),
    'expected an object',
  ),
);

/** A path cannot have an empty name in it, so the default exchange is called `amq.default`. */
export const exchangeName = (inPath: string): string => (inPath === 'amq.default' ? '' : inPath);
