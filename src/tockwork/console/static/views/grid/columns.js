// Reading the grid's columns, and keeping them fresh without reading them all again.

import { get, jobPath } from "../../lib/api.js";
import { SLOW_POLL } from "../../lib/loading.js";
import { millis } from "../../lib/time.js";

export const COLUMNS = 100;
const NEWEST = 5;
const ROOTS_PER_CALL = 20;
// The server reads every run of a column, so larger ones are asked for alone, and less often.
const LARGE = 500;
const AT_ONCE = 20;

export const runsIn = (counts) => Object.values(counts).reduce((sum, count) => sum + count, 0);

/** `chosen` is the root of the column that the user may be repairing. */
export async function loadColumns(job, after, chosen, previous) {
  async function read(query) {
    const grid = await get(jobPath(job, "/grid"), query);
    return { ...grid, items: grid.items.map(measured) };
  }
  if (!previous) return inOrder(await read({ limit: COLUMNS, after }));

  const due = previous.items
    .filter((one) => one.root === chosen || mayChange(one))
    .sort((one, other) => one.readAt - other.readAt);
  const isLarge = (one) => one.status === null || one.size > LARGE;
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
  return inOrder({ ...previous, jobs: newest.jobs, items: [...byRoot.values()] });
}

export function paceOf({ items }) {
  if (items.some((one) => one.status === null)) return AT_ONCE;
  const sizes = items.filter(mayChange).map((one) => one.size);
  return SLOW_POLL * Math.max(1, Math.max(...sizes) / (4 * LARGE));
}

/** A failed one may be repaired from elsewhere, which is not worth watching a large one for. */
const mayChange = ({ status, size }) =>
  status === null || status === "running" || (status !== "succeeded" && size <= LARGE);

function measured(column) {
  const size = Object.values(column.cells).reduce((sum, cell) => sum + runsIn(cell.counts), 0);
  return { ...column, size, readAt: Date.now() };
}

/** By slot, so that a backfill's columns stand where their days belong. */
function inOrder(grid) {
  const bySlot = (one, other) =>
    millis(other.scheduledFor) - millis(one.scheduledFor) || other.root.localeCompare(one.root);
  return { ...grid, items: grid.items.toSorted(bySlot) };
}
