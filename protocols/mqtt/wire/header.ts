export type QoS = 0 | 1 | 2;
/** The protocol level: 3 is MQTT 3.1, and 4 is 3.1.1. */
export type Version = 3 | 4 | 5;

/** The first byte of a packet: its type, and the flags that the type must have. */
export const Header = {
  connect: 0x10,
  publish: 0x30,
  puback: 0x40,
  pubrec: 0x50,
  pubrel: 0x62,
  pubcomp: 0x70,
  subscribe: 0x82,
  unsubscribe: 0xa2,
  pingreq: 0xc0,
  disconnect: 0xe0,
} as const;

export const TYPE = 0xf0;
export const DUP = 0x08;
export const QOS = 0x06;
export const RETAIN = 0x01;

export function varintSize(value: number): number {
  if (value < 0x80) return 1;
  if (value < 0x4000) return 2;
  return value < 0x200000 ? 3 : 4;
}

/** Returns the offset after the number. */
export function writeVarint(target: Buffer, start: number, value: number): number {
  let at = start;
  let rest = value;
  for (; rest >= 0x80; rest >>>= 7) target[at++] = (rest & 0x7f) | 0x80;
  target[at] = rest;
  return at + 1;
}
