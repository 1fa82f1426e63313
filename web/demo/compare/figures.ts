// The figures of a result. The table and the charts both take theirs from here, and so agree.

import type { Result } from "./worker.js";

export const timesOf = ({ decisions }: Result) => decisions.map(({ ms }) => ms);

/** The least time that this share of the decisions stayed within. */
export function quantile(result: Result, share: number) {
  const times = timesOf(result).sort((a, b) => a - b);
  return times[Math.ceil(share * times.length) - 1];
}

export const median = (result: Result) => quantile(result, 0.5);

function shareOfMoves({ decisions }: Result, counts: (column: number, at: number) => boolean) {
  return decisions.filter(({ column }, at) => counts(column, at)).length / decisions.length;
}

export function bestShare(result: Result) {
  return shareOfMoves(result, (column, at) => result.positions[at].best.includes(column));
}

export function sameShare(result: Result, other: Result) {
  return shareOfMoves(result, (column, at) => column == other.decisions[at].column);
}
