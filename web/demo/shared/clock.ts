// Browsers round their clock: Chromium to 0.1 ms, and others to a whole one. No time is shown as finer than that.

const READINGS = 4;
/** So that a clock which stands still cannot hang the page. */
const MOST_TRIES = 100_000;

function measureStep() {
  const readings = new Set<number>();
  for (let tries = 0; tries < MOST_TRIES && readings.size < READINGS; tries++) readings.add(performance.now());
  return [...readings].every((ms) => Math.abs(ms - Math.round(ms)) < 0.001) ? 1 : 0.1;
}

export const CLOCK_STEP_MS = measureStep();
