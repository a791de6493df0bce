import { BrokerError, Message } from 'warrenmq';

// Values that JSON lacks are sent as text: this mark, a letter for the type, and the value. Text
// that itself starts with the mark is escaped in the same way.
const MARK = '\0';

export function encode(value: unknown): string {
  return JSON.stringify(
    [value].filter((one) => one !== undefined),
    (_key, one) => {
      if (one instanceof Message)
        return `${MARK}m${one.data.toString('base64', one.start, one.end)}`;
      if (typeof one === 'bigint') return `${MARK}b${one}`;
      if (typeof one === 'number' && !Number.isFinite(one)) return `${MARK}n${one}`;
      return typeof one === 'string' && one.startsWith(MARK) ? `${MARK}s${one}` : one;
    },
  );
}

export function decode<Value>(text: string): Value {
  return JSON.parse(text, (_key, one) => {
    if (typeof one !== 'string' || !one.startsWith(MARK)) return one;
    const rest = one.slice(2);
    if (one[1] === 'm') return Message.decode(Buffer.from(rest, 'base64'));
    if (one[1] === 'b') return BigInt(rest);
    return one[1] === 'n' ? Number(rest) : rest;
  })[0];
}

export function encodeError(thrown: unknown): string {
  const { code, message } = BrokerError.from(thrown);
  return JSON.stringify({ code, message });
}

export function decodeError(text: string): BrokerError {
  const { code, message } = JSON.parse(text);
  return new BrokerError(code, message);
}
