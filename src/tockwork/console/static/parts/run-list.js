// Runs, newest first: of one job, or of all.

import { getPage } from "../lib/api.js";
import { FAST_POLL, SLOW_POLL, useLoad } from "../lib/loading.js";
import { links } from "../lib/router.js";
import { isOnAws } from "../lib/session.js";
import { millis, MINUTE, now } from "../lib/time.js";
import { html, useRef } from "../lib/ui.js";
import { counted, isUnfinished, stateOfRun, triggerInWords } from "../lib/words.js";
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
  ["succeeded", "Succeeded"],
];

export const StatusChoice = ({ value, onChange }) =>
  html`<${Choice} label="Status" options=${STATUSES} value=${value} onChange=${onChange} />`;

/** Poll quickly for a run that is close to its time, but not for one that has waited long. */
export const isUnderWay = (run) =>
  isUnfinished(run) && Math.abs(millis(run.scheduledFor) - now.get()) < MINUTE;

export function RunList({ job, status, since, until, limit, showJob }) {
  const paging = usePaging(job, status, since, until);
  const query = { job, status, since, until, limit, after: paging.after };
  const table = useRef(null);

  async function load(previous) {
    const fresh = await getPage("runs", query);
    if (!previous || !isInUse(table.current)) return fresh;
    const byId = new Map(fresh.items.map((run) => [run.id, run]));
    return { ...previous, items: previous.items.map((run) => byId.get(run.id) ?? run) };
  }
  const pace = ({ items }) => (items.some(isUnderWay) ? 2 * FAST_POLL : SLOW_POLL);
  // Most filters scan the runs that do not match too, which costs too much to poll on AWS.
  const isIndexed = !status || (!job && (status === "failed" || status === "skipped"));
  const page = useLoad(load, [JSON.stringify(query)], isIndexed || !isOnAws() ? pace : null);

  if (!page.data) return html`<${Pending} of=${page} />`;
  if (!page.data.items.length && paging.number === 1) {
    return status || since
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
  return html`
    <${Table} label="Runs" kind="runs" columns=${columns} stale=${page.stale} ref=${table}>
      ${page.data.items.map((run) => html`<${RunRow} key=${run.id} run=${run} showJob=${showJob} />`)}
    <//>
    <${Pager} paging=${paging} page=${page} />
  `;
}

const RunRow = ({ run, showJob }) => html`
  <tr data-link=${links.run(run.id)}>
    <td class="status"><${State} state=${stateOfRun(run)} /></td>
    ${showJob && html`<td class="job"><a href=${links.job(run.job)} tabindex="-1">${run.job}</a></td>`}
    <td class="when">
      <a href=${links.run(run.id)} data-row><${Moment} at=${run.scheduledFor} /></a>
    </td>
    <td class="cause">
      ${run.attempt > 1 ? `Retry ${run.attempt - 1}` : triggerInWords(run.trigger)}
    </td>
    <td class="result">${resultOf(run)}</td>
    <td class="length"><${Length} run=${run} /></td>
  </tr>
`;

const PREVIEW_CHARACTERS = 160;

function resultOf(run) {
  if (run.error) return html`<span class="wrong">${run.error.slice(0, PREVIEW_CHARACTERS)}</span>`;
  if (run.missed) return `Missed ${counted(run.missed.count, "slot")}`;
  if (run.reason) return `Reason: ${run.reason}`;
  if (run.branch) return `Branch: ${run.branch}`;
  if (run.output === null) return null;
  return html`<code>${JSON.stringify(run.output).slice(0, PREVIEW_CHARACTERS)}</code>`;
}
