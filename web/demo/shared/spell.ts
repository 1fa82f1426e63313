// Numbers as the pages show them.

import { CLOCK_STEP_MS } from "./clock.js";

export function spellTime(ms: number) {
  if (ms < CLOCK_STEP_MS / 2) return `< ${CLOCK_STEP_MS} ms`;
  if (ms >= 1000) return `${(ms / 1000).toFixed(1)} s`;
  return `${ms.toFixed(ms < 100 && CLOCK_STEP_MS < 1 ? 1 : 0)} ms`;
}

export function spellSize(bytes: number) {
  return bytes < 1e6 ? `${(bytes / 1e3).toFixed(1)} KB` : `${(bytes / 1e6).toFixed(1)} MB`;
}

export const spellShare = (share: number) => `${(100 * share).toFixed(1)}%`;
