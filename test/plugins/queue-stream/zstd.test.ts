import fc from 'fast-check';
import { expect, test } from 'vitest';
import { fuzzing } from '../../support/fuzz.js';
import { decompressed } from './support.js';

const STATES = ['paid', 'shipped', 'returned'];
const TEXT = Array.from({ length: 150 }, (_, n) => `order ${n * n} is ${STATES[n % 3]}`).join('\n');
/** `TEXT` from `zstd -1`, and from `zstd -19 --target-compressed-block-size=200` with its size. */
const FRAMES = [
  `KLUv/QRIdQ8AZhs7FpAnaQNIDy6EVxz/H7Vy06adEutfD04/ADAAMQBW13qd+hddyWbaIubHnbOeSu3vbpOlCGn++UP9
    DRQHBkMxCsTwUFBACBRGgRgcxUAoCAAIREDBKBBDRjEQCoI2m8b+ie83tk1rhubxZ84dzpzXE6ulKq8IleJapictKZ2j
    8UX7WbKHV5I0YYUncnQkSRNeaKFUKEKxk5/42JMbM99usxqtV6461U21SMrsrZ/uuzd5j6roVKYOGclC55f7PZYdtiWV
    ntK7s+XsbHa6KtdV/G3zl9Fr6EqymX2bp92bsw95OL/rq6ROaTxpkw2ApahxJIvr1n4GIEMRmaoDEYwhRGCIgDhqGObs
    M0iiQe/2uTNbk//E3PslF+WSfLKk0Tho6CColvW3nCE5GxYU3omNzyjMYGU8oJJIJvyIu35cpwUJnHEjvHmMzsTy1hw/
    2g+fT7rcS9CG0IIPSgUnFd6KavzHmMoCo4IOk28fzEIMH9jREHmBBqFxaeozMVqQWfFI6QhjOXmUoFnhSOkRBkOD6EdM
    XaIPK0r+4CnNaZ1ms9bYlbP3AfA5LX6hdH72uoBr3IzHDDiJj+Xz46kZziCd1r+zruiuizl9LqYPuaImB7lFNwEBqr8f
    3htjYaH7xv14+0t7RLgjqLHrVAF9zOhS`,
  `KLUv/WSDC1wGAKLLHBWQqZADqPVLbAz8f0taIltIJFbXG4AWE0IJ79dUY7IkUytxkd4oFC3+Tj02ljxK21v4FHLbaNTm
    S1+nM87hYaE95JRO10qdRSk+tFBI/243Ttqmfi2EvsFhQWHg0AEEhAKChAEIFAQgGBIKDDIcBgQOBwE7qBEwFCTX3gGg
    oyTpESAECAGCEBJCCCNS9AMbf1o/eV1rSgo1MzSLbvvful708Du/8zu/89uZGaD1W/KyG+zeus24jd32QFsCuIE6wGot
    dYDVrL8KXAYAI1Mg9cTNXPJH8Va/x/gdIcfyj0fZMW9I92p3hM/ZY4QWDyHnpDOrK7XzWv5jYakQUvjnPVqh4MbNvLUb
    t22jWVM1UZM2TeWr93ihbjGv686GI23Gt+MWXwwhh0XjM+WYRapXuiOf9xhCe/QU0pmsEunzKP2pRVTI+ur9dsYhedNa
    vBQBVvx4j6OHDdrUsosGp0z7KbsyzWj2YPo4kmXjfsbSF8gqbH5CKYj7DgQNyBRsIwSJuy1dlvOG1sOtKueN/YdHH13q
    Hl1pIArNAADjQQMTWX2X54kJNYshvhUDB/w0bz/5b/AHfczoUg==`,
].map((text) => Buffer.from(text, 'base64'));

const unzstd = (data) => decompressed(4, Buffer.from(data));

const [RAW, RUN, COMPRESSED] = [0, 1, 2];
function block(type, content, size = content.length) {
  const header = Buffer.alloc(3);
  header.writeUIntLE((size << 3) | (type << 1), 0, 3);
  return [...header, ...content];
}

/** It asks for a window of 2 GiB, and ends with an empty block. */
const frame = (...blocks) => [0x28, 0xb5, 0x2f, 0xfd, 0, 21 << 3, ...blocks.flat(), 1, 0, 0];
const START = block(RAW, Buffer.from('abcdefgh'));
/** 98,047 sequences without literals, whose codes take no bits. */
const manyMatches = (lengthCode) =>
  block(COMPRESSED, [0, 255, 255, 255, 0x54, 0, 0, lengthCode, 1]);

test("the reference encoder's frames are decoded, one after another", () => {
  expect(unzstd(Buffer.concat(FRAMES)).toString()).toBe(TEXT + TEXT);
});

test('the window that a frame asks for does not count towards its size', () => {
  expect(unzstd(frame(START, block(RUN, [0x21], 3))).toString()).toBe('abcdefgh!!!');
});

test.each([
  ['matches of gigabytes', frame(START, manyMatches(52)), /damaged/],
  [
    'millions of sequences',
    frame(START, ...Array(50).fill(manyMatches(0))),
    /too many .* sequences/,
  ],
  ['endless blocks', frame(...Array(9000).fill(block(RAW, []))), /too many .* blocks/],
  ['runs beyond the limit', frame(...Array(257).fill(block(RUN, [0], 128 * 1024))), /more than/],
])('a small frame that claims %s is refused', (_, data, reason) => {
  expect(() => unzstd(data)).toThrow(reason);
});

test('a damaged frame gives some output, or an error that describes the batch', () => {
  const edits = fc.array(fc.tuple(fc.nat(), fc.nat(255)), { minLength: 1, maxLength: 3 });
  const property = fc.property(fc.constantFrom(...FRAMES), edits, (sound, changes) => {
    const data = Buffer.from(sound);
    for (const [at, byte] of changes) data[at % data.length] = byte;
    try {
      return unzstd(data) instanceof Buffer;
    } catch (error) {
      return /^its? /.test(error.message);
    }
  });
  fc.assert(property, fuzzing.runs(500));
});
