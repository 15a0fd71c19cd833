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

/** A few runs that wait for later stand at the top. More would push today's out of sight. */
async function upToNow(query) {
  const period = untilNow();
  const since = new Date(millis(period.until) + 1).toISOString();
  const [past, later] = await Promise.all([
    getPage("runs", { ...query, ...period }),
    query.after ? [] : upcoming({ ...query, since, by: period.by, limit: MOST_UPCOMING + 1 }),
  ]);
  const hasMoreLater = later.length > MOST_UPCOMING;
  return { ...past, items: [...(hasMoreLater ? [] : later), ...past.items], hasMoreLater };
}

/** Cancelled ones get only the places that those which still wait leave free. */
async function upcoming(query) {
  const { items } = await get("runs", query);
  const ended = items.filter((run) => !isUnfinished(run));
  // A filter by status reads more, so it is used only when some may be hidden.
  if (items.length <= MOST_UPCOMING || !ended.length) return items;
  const waiting = (await getPage("runs", { ...query, status: "queued" })).items;
  return [...ended.slice(0, Math.max(0, MOST_UPCOMING - waiting.length)), ...waiting];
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
  const later =
    page.data.hasMoreLater &&
    html`<p class="card-note">
      Runs for later times are left out.
      <button class="link" onClick=${() => setQuery({ status: "queued" })}>
        Show the queued runs
      </button>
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
