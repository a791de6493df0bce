import { fileURLToPath } from 'node:url';
import { defineConfig } from 'vitest/config';

const source = (path: string): string => fileURLToPath(new URL(path, import.meta.url));

export default defineConfig({
  resolve: {
    alias: [
      { find: /^warrenmq$/, replacement: source('core/index.ts') },
      { find: /^warrenmq\/testing$/, replacement: source('core/testing/index.ts') },
    ],
  },
  test: {
    // Tests wait for brokers as much as they compute, so no core needs to be left free.
    maxWorkers: '100%',
    expect: { poll: { interval: 10, timeout: 15_000 } },
    projects: [
      {
        extends: true,
        test: {
          name: 'unit',
          include: ['test/**/*.test.ts'],
          exclude: ['test/system/**'],
          isolate: false,
          // A long run of the fuzzers takes as long as it takes.
          testTimeout: process.env.FUZZ_SCALE ? 0 : 60_000,
          hookTimeout: 60_000,
        },
      },
      {
        extends: true,
        test: {
          name: 'system',
          include: ['test/system/**/*.test.ts'],
          testTimeout: 240_000,
          hookTimeout: 240_000,
        },
      },
    ],
  },
});
