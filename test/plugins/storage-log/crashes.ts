const { WARREN_CRASHES, WARREN_SEED = 1 } = process.env;

/** How many crashes a simulation runs. WARREN_CRASHES asks for more, with no time limit. */
export const crashes = (brief) => ({
  count: Number(WARREN_CRASHES ?? brief),
  options: WARREN_CRASHES ? { timeout: 0 } : {},
});

/** Plays seeds from WARREN_SEED on, and names the one that fails. */
export async function forEachSeed(count, play) {
  for (let seed = Number(WARREN_SEED); seed < Number(WARREN_SEED) + count; seed++) {
    await play(seed).catch((error) => {
      error.message = `with WARREN_SEED=${seed}: ${error.message}`;
      throw error;
    });
  }
}
