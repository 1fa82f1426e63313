// Numbers as the pages show them.

/** Browsers round their clock to about this. */
export const CLOCK_STEP_MS = 0.1;

export function spellTime(ms: number) {
  if (ms < CLOCK_STEP_MS / 2) return `< ${CLOCK_STEP_MS} ms`;
  return ms < 1000 ? `${ms.toFixed(ms < 100 ? 1 : 0)} ms` : `${(ms / 1000).toFixed(1)} s`;
}

export function spellSize(bytes: number) {
  return bytes < 1e6 ? `${(bytes / 1e3).toFixed(1)} KB` : `${(bytes / 1e6).toFixed(1)} MB`;
}

export const spellShare = (share: number) => `${(100 * share).toFixed(1)}%`;
