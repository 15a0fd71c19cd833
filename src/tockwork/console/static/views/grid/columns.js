// Reading the grid's columns, and keeping them fresh without reading them all again.

import { get, jobPath } from "../../lib/api.js";
import { SLOW_POLL } from "../../lib/loading.js";
import { millis } from "../../lib/time.js";

export const COLUMNS = 100;
const NEWEST = 5;
const ROOTS_PER_CALL = 20;
// The server reads every run of a column, so larger ones are asked for alone, and less often.
const LARGE = 500;
const COUNTED_UNASKED = 10;
const AT_ONCE = 20;

export const runsIn = (counts) => Object.values(counts).reduce((sum, count) => sum + count, 0);

/** `chosen` is the root of the column that the user may be repairing. */
export async function loadColumns(job, after, chosen, previous) {
  async function read(query) {
    const grid = await get(jobPath(job, "/grid"), query);
    return { ...grid, items: grid.items.map(measured) };
  }
  if (!previous) return arranged(await read({ limit: COLUMNS, after }), chosen);

  const due = watched({ ...previous, chosen }).sort((one, other) => one.readAt - other.readAt);
  const large = due.find((one) => one.status === null) ?? due.find(isLarge);
  const small = due.filter((one) => !isLarge(one)).slice(0, ROOTS_PER_CALL);
  const again = (some) =>
    some.length ? read({ roots: some.map((one) => one.root).join() }) : null;
  const answers = await Promise.all([
    read({ limit: NEWEST, after }),
    again(small),
    again(large ? [large] : []),
  ]);

  const byRoot = new Map(previous.items.map((one) => [one.root, one]));
  const [newest] = answers;
  const areAllNew = newest.next && !newest.items.some((one) => byRoot.has(one.root));
  if (areAllNew || byRoot.size > 1.5 * COLUMNS) return loadColumns(job, after, chosen, null);
  // One that has expired is in no answer.
  for (const one of [...small, large]) if (one) byRoot.delete(one.root);
  for (const one of answers.flatMap((answer) => answer?.items ?? [])) {
    if (one.status || !byRoot.get(one.root)?.status) byRoot.set(one.root, one);
  }
  return arranged({ ...previous, jobs: newest.jobs, items: [...byRoot.values()] }, chosen);
}

export function paceOf(grid) {
  const columns = watched(grid);
  if (columns.some((one) => one.status === null)) return AT_ONCE;
  return SLOW_POLL * Math.max(1, ...columns.map((one) => one.size / (4 * LARGE)));
}

const isLarge = (column) => column.status === null || column.size > LARGE;

/** The columns to read again. A failed one may be repaired from elsewhere, but a large one is not worth watching for that. */
function watched({ items, chosen }) {
  const unasked = items.filter(isLarge).slice(0, COUNTED_UNASKED);
  return items.filter((one) => {
    if (one.status === "succeeded") return false;
    if (one.root === chosen || one.status === "running") return true;
    return one.status === null ? unasked.includes(one) : !isLarge(one);
  });
}

function measured(column) {
  const size = Object.values(column.cells).reduce((sum, cell) => sum + runsIn(cell.counts), 0);
  return { ...column, size, readAt: Date.now() };
}

/** By slot, so that a backfill's columns stand where their days belong. */
function arranged(grid, chosen) {
  const bySlot = (one, other) =>
    millis(other.scheduledFor) - millis(one.scheduledFor) || other.root.localeCompare(one.root);
  return { ...grid, chosen, items: grid.items.toSorted(bySlot) };
}
