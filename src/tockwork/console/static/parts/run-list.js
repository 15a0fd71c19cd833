// Runs, newest first: of one job, or of all.

import { get, getJobs, getPage } from "../lib/api.js";
import { FAST_POLL, SLOW_POLL, useLoad } from "../lib/loading.js";
import { links, setQuery } from "../lib/router.js";
import { isOnAws } from "../lib/session.js";
import { millis, MINUTE, now, SECOND, zoneOfSlot } from "../lib/time.js";
import { html, useRef } from "../lib/ui.js";
import {
  causeInWords,
  isUnfinished,
  reasonInBrief,
  stateOfRun,
  waitInWords,
} from "../lib/words.js";
import { Choice } from "./controls.js";
import { State } from "./state.js";
import { Empty, Pending } from "./surfaces.js";
import { isInUse, Pager, Table, usePaging } from "./table.js";
import { Length, Moment } from "./times.js";

const STATUSES = [
  ["", "All"],
  ["failed", "Failed"],
  ["running", "Running"],
  ["queued", "Queued"],
  ["skipped", "Skipped"],
  ["cancelled", "Cancelled"],
  ["succeeded", "Succeeded"],
];

export const StatusChoice = ({ value, onChange }) =>
  html`<${Choice} label="Status" options=${STATUSES} value=${value} onChange=${onChange} />`;

/** Poll quickly for a run that is close to its time, but not for one that has waited long. */
export const isUnderWay = (run) =>
  isUnfinished(run) && Math.abs(millis(run.at) - now.get()) < MINUTE;

const MOST_UPCOMING = 3;

/** A period that leaves out reminders and retries still to come, but no run just started. */
export const untilNow = () => ({
  until: new Date(now.get() + 5 * SECOND).toISOString(),
  by: "due",
});

/**
 * A few runs that wait for later stand at the top. More would push today's out of sight.
 * Those that were cancelled fill what is left of the page. `leftOut` lists statuses.
 */
async function upToNow(query) {
  const period = untilNow();
  const later = { ...query, since: new Date(millis(period.until) + 1).toISOString(), by: "due" };
  const [past, sample] = await Promise.all([
    getPage("runs", { ...query, ...period }),
    query.after ? { items: [] } : getPage("runs", { ...later, limit: MOST_UPCOMING + 1 }),
  ]);
  // A filter by status reads more, so it is used only when the sample cannot tell.
  async function laterRuns(status, most) {
    const seen = sample.items.filter((run) => run.status === status);
    if (!sample.next || seen.length > most) return seen;
    return (await getPage("runs", { ...later, status, limit: most + 1 })).items;
  }
  const waiting = await laterRuns("queued", MOST_UPCOMING);
  const items = [...(waiting.length > MOST_UPCOMING ? [] : waiting), ...past.items];
  const room = Math.max(0, query.limit - items.length);
  const cancelled = room ? await laterRuns("cancelled", room) : [];
  const leftOut = [
    waiting.length > MOST_UPCOMING && "queued",
    cancelled.length > room && "cancelled",
  ].filter(Boolean);
  return { ...past, items: [...items, ...cancelled.slice(0, room)], leftOut };
}

/** A backfill is asked for by its job's days, so its runs are named by them everywhere. */
async function zonesOfBackfills(runs, known = new Map()) {
  const names = runs.filter((run) => run.backfill && !known.has(run.job)).map((run) => run.job);
  const jobs = await getJobs([...new Set(names)], 0);
  return new Map([...known, ...jobs.map((job) => [job.name, job.timezone])]);
}

/** `zone` is the job's, in a list of one job's runs. */
export function RunList({ runKey: key, limit, zone, showJob, ...filter }) {
  const { job, search, status, since, until, by } = filter;
  const paging = usePaging(job, key, search, status, since, until, by);
  const query = { job, key, search, status, since, until, by, limit, after: paging.after };
  const table = useRef(null);

  async function load(previous) {
    const fresh = await (status || since || until ? getPage("runs", query) : upToNow(query));
    if (!previous || !isInUse(table.current)) {
      return { ...fresh, zones: await zonesOfBackfills(zone ? [] : fresh.items, previous?.zones) };
    }
    const byId = new Map(fresh.items.map((run) => [run.id, run]));
    return { ...previous, items: previous.items.map((run) => byId.get(run.id) ?? run) };
  }
  const pace = ({ items }) => (items.some(isUnderWay) ? 2 * FAST_POLL : SLOW_POLL);
  // Most filters scan the runs that do not match too, which costs too much to poll on AWS.
  const isIndexed =
    !search &&
    !key &&
    !(job && until && by !== "due") &&
    (!status || (!job && ["failed", "skipped", "cancelled"].includes(status)));
  const page = useLoad(load, [JSON.stringify(query)], isIndexed || !isOnAws() ? pace : null);

  if (!page.data) return html`<${Pending} of=${page} />`;
  const filterBy = (status) => html`
    ${" "}<button class="link" onClick=${() => setQuery({ status })}>Show the ${status} runs</button>
  `;
  const later =
    page.data.leftOut?.length > 0 &&
    html`<p class="card-note">
      Runs for later times are left out.${page.data.leftOut.map(filterBy)}
    </p>`;
  if (!page.data.items.length && paging.number === 1) {
    if (later) return later;
    return status || since || search || key
      ? html`<${Empty} icon="search" title="No runs match" />`
      : html`<${Empty} icon="history" title="No runs yet">Runs appear here as they start.<//>`;
  }
  const columns = [
    ["status", "Status"],
    showJob && ["job", "Job"],
    ["when", "Scheduled for"],
    ["cause", "Started by"],
    ["result", "Result"],
    ["length", "Duration"],
  ].filter(Boolean);
  const row = (run) => {
    const own = zoneOfSlot(run, zone ?? (run.backfill ? page.data.zones.get(run.job) : undefined));
    return html`<${RunRow} key=${run.id} run=${run} zone=${own} showJob=${showJob} />`;
  };
  return html`
    <${Table} label="Runs" kind="runs" columns=${columns} stale=${page.stale} ref=${table}>
      ${page.data.items.map(row)}
    <//>
    ${later}
    <${Pager} paging=${paging} page=${page} />
  `;
}

const RunRow = ({ run, zone, showJob }) => html`
  <tr data-link=${links.run(run.id)}>
    <td class="status"><${State} state=${stateOfRun(run)} /></td>
    ${showJob && html`<td class="job"><a href=${links.job(run.job)} tabindex="-1">${run.job}</a></td>`}
    <td class="when">
      <a href=${links.run(run.id)} data-row><${Moment} at=${run.scheduledFor} zone=${zone} /></a>
    </td>
    <td class="cause">${causeInWords(run)}</td>
    <td class="result">
      ${run.key !== null && html`<span class="tag key" title="Key">${run.key}</span>`}${resultOf(run)}
    </td>
    <td class="length"><${Length} run=${run} /></td>
  </tr>
`;

const PREVIEW_CHARACTERS = 160;

function resultOf(run) {
  if (run.error) return html`<span class="wrong">${run.error.slice(0, PREVIEW_CHARACTERS)}</span>`;
  if (run.reason) return reasonInBrief(run);
  if (run.waitsFor) return waitInWords(run);
  if (run.branch) return `Branch: ${run.branch}`;
  if (run.output === null) return null;
  return html`<code>${JSON.stringify(run.output).slice(0, PREVIEW_CHARACTERS)}</code>`;
}
