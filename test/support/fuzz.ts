const { FUZZ_RUNS, FUZZ_SEED } = process.env;

/** Fuzzers are brief and seeded, unless FUZZ_RUNS and FUZZ_SEED say otherwise. */
export const fuzzing = {
  /** The options of the test: a long run has no time limit. */
  test: FUZZ_RUNS ? { timeout: 0 } : {},
  /** The parameters for fast-check. */
  runs: (brief) => ({ numRuns: Number(FUZZ_RUNS ?? brief), seed: Number(FUZZ_SEED ?? 1) }),
};
