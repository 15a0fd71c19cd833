// Cancelling or rerunning many runs of a job. Only the runs that were counted are acted on.

import { get, jobPath, post } from "../../lib/api.js";
import { announceChange, FAST_POLL, useLoad, useSettled } from "../../lib/loading.js";
import { html, useLayoutEffect, useRef, useState } from "../../lib/ui.js";
import { counted, sentence } from "../../lib/words.js";
import { Checkbox, Field } from "../../parts/controls.js";
import { FormDialog } from "../../parts/dialog.js";
import { Callout } from "../../parts/surfaces.js";
import { toast } from "../../parts/toasts.js";
import { slotsLeft, useBackfills } from "./backfills.js";

const RUNS_PER_REQUEST = 100;

const CANCEL = { path: "/bulk-cancel", verb: "Cancel", done: "Cancelled" };
const RERUN = { path: "/bulk-rerun", verb: "Rerun", done: "Rerunning" };
const ACTIONS = {
  failed: RERUN,
  skipped: RERUN,
  cancelled: RERUN,
  queued: CANCEL,
  running: CANCEL,
};
const OPTIONS = Object.entries(ACTIONS).map(([status, { verb }]) => [
  status,
  `${verb} the ${status} runs`,
]);

/** `status` is the history's filter. */
export function BulkDialog({ job, status }) {
  const first = Object.hasOwn(ACTIONS, status) ? status : "failed";
  const [filter, setFilter] = useState({ status: first, since: "", until: "", future: false });
  const change = (name) => (value) => setFilter({ ...filter, [name]: value });
  const action = ACTIONS[filter.status];

  const asked = useSettled(filter, 250);
  // A count that can be acted on must not change under the pointer.
  const whileNone = (runs) => (action === CANCEL && !runs.length ? FAST_POLL : 0);
  const found = useLoad(() => listRuns(job.name, asked), [asked], whileNone);
  const isCounted = asked === filter && !found.stale && !found.error;
  const runs = isCounted ? found.data : [];
  const [sent, setSent] = useState(null);
  const isOpen = useRef(true);
  useLayoutEffect(() => () => (isOpen.current = false), []);

  async function act() {
    const ordered = action === RERUN ? runs.toReversed() : runs;
    let count = 0;
    try {
      for (let at = 0; at < ordered.length && isOpen.current; ) {
        setSent(at);
        const some = ordered.slice(at, at + RUNS_PER_REQUEST);
        const body = { status: filter.status, runs: some };
        const answer = await post(jobPath(job.name, action.path), body);
        count += answer.count;
        at += some.length - answer.remaining;
      }
    } finally {
      setSent(null);
      announceChange();
    }
    toast(`${action.done} ${counted(count, "run")} of ${job.name}.`);
  }
  const note = found.error
    ? sentence(found.error.message)
    : isCounted
      ? `That is ${counted(runs.length, "run")}.`
      : "Counting…";
  return html`
    <${FormDialog}
      title="Many runs of ${job.name}"
      verb=${runs.length ? `${action.verb} ${counted(runs.length, "run")}` : `${action.verb} runs`}
      kind=${action === CANCEL ? "danger" : "primary"}
      ready=${runs.length > 0}
      onSubmit=${act}
    >
      <${Field}
        label="What to do"
        options=${OPTIONS}
        value=${filter.status}
        onInput=${change("status")}
      />
      <div class="fields">
        <${Field}
          label="From"
          type="datetime-local"
          value=${filter.since}
          onInput=${change("since")}
        />
        <${Field}
          label="To"
          type="datetime-local"
          value=${filter.until}
          onInput=${change("until")}
        />
      </div>
      <p class="faint">
        These go by “Scheduled for”, in ${job.timezone}. Leave them empty for all runs.
      </p>
      ${filter.status === "queued" && html`<${Checkbox} checked=${filter.future} onChange=${change("future")}>Also reminders that are not yet due<//>`}
      <${Callout} tone=${found.error ? "bad" : "quiet"}>${note}<//>
      ${action === CANCEL && html`<${SlotsToCome} job=${job.name} />`}
      ${sent !== null && html`<progress aria-label="Runs dealt with" max=${runs.length} value=${sent} />`}
    <//>
  `;
}

/** They are not runs yet, so they are neither counted nor cancelled. */
function SlotsToCome({ job }) {
  const running = useBackfills(job).filter((one) => one.status === "running");
  const left = running.reduce((sum, one) => sum + slotsLeft(one), 0);
  return (
    left > 0 &&
    html`<${Callout} tone="warn">
      A backfill will still start ${counted(left, "slot")}, whatever the period. To stop it, press
      Cancel under Backfills.
    <//>`
  );
}

async function listRuns(name, { future, ...filter }) {
  const query = { ...filter, future: (future && filter.status === "queued") || null };
  const runs = [];
  let after;
  do {
    const page = await get(jobPath(name, ACTIONS[filter.status].path), { ...query, after });
    runs.push(...page.items);
    after = page.next;
  } while (after);
  return runs;
}
