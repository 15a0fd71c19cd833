// Running with input, backfilling and deleting.

import { jobPath, post, readInput, remove } from "../../lib/api.js";
import { announceChange, useLoad, useSettled } from "../../lib/loading.js";
import { go, links } from "../../lib/router.js";
import { DAY, dayAndTime, knownZone, localText, now } from "../../lib/time.js";
import { html, useState } from "../../lib/ui.js";
import { counted, sentence } from "../../lib/words.js";
import { Checkbox, Field } from "../../parts/controls.js";
import { FormDialog } from "../../parts/dialog.js";
import { startRun } from "../../parts/job-actions.js";
import { Callout } from "../../parts/surfaces.js";
import { toast } from "../../parts/toasts.js";

export function RunDialog({ job }) {
  const [text, setText] = useState("");
  const [at, setAt] = useState("");
  const { input, problem } = readInput(text);
  const isResting = useSettled(text, 600) === text;
  const there = localText(now.use(), knownZone(job.timezone));
  const isPast = Boolean(at) && at <= there;
  const isLater = Boolean(at) && !isPast;
  return html`
    <${FormDialog}
      title="Run ${job.name}"
      verb=${isLater ? "Queue the run" : isPast ? "Run now instead" : "Run now"}
      needs="run"
      ready=${!problem}
      onSubmit=${() => startRun(job.name, { input, at: isLater ? at : null })}
    >
      <${Field}
        label="Input"
        class="mono"
        rows="7"
        placeholder='{ "customer": 42 }'
        hint="JSON. The job reads it as $input."
        error=${isResting && problem}
        value=${text}
        onInput=${setText}
      />
      <${Field}
        label="Start at"
        type="datetime-local"
        hint="In ${job.timezone}. Leave it empty to run now."
        value=${at}
        onInput=${setAt}
      />
      ${isPast && html`<${Callout} tone="warn" title="That time has passed">In ${job.timezone} it is already ${dayAndTime(now.get(), { zone: knownZone(job.timezone) })}.<//>`}
    <//>
  `;
}

export function BackfillDialog({ job }) {
  const zone = knownZone(job.timezone);
  const [range, setRange] = useState({
    from: localText(now.get() - DAY, zone),
    to: localText(now.get(), zone),
    all: false,
  });
  const change = (name) => (value) => setRange({ ...range, [name]: value });
  const backfill = (request) => post(jobPath(job.name, "/backfill"), request);

  const asked = useSettled(range, 250);
  const plan = useLoad(() => backfill({ ...asked, dryRun: true }), [asked]);
  const slots = plan.data?.slots ?? [];

  async function start() {
    const started = await backfill(range);
    toast(`Backfilling ${counted(started.slots.length, "slot")} of ${job.name}.`);
    announceChange();
  }
  return html`
    <${FormDialog}
      title="Backfill ${job.name}"
      verb=${slots.length ? `Run ${counted(slots.length, "slot")}` : "Run"}
      ready=${asked === range && !plan.stale && slots.length > 0}
      onSubmit=${start}
    >
      <p class="soft">
        Runs the slots of a past period, oldest first and one at a time, and repairs those that
        failed. Times are in ${job.timezone}.
      </p>
      <div class="fields">
        <${Field}
          label="From"
          type="datetime-local"
          required
          value=${range.from}
          onInput=${change("from")}
        />
        <${Field}
          label="To"
          type="datetime-local"
          required
          value=${range.to}
          onInput=${change("to")}
        />
      </div>
      <${Checkbox} checked=${range.all} onChange=${change("all")}>Also slots that have succeeded<//>
      <${Callout} tone=${plan.error ? "bad" : "quiet"}>
        ${plan.error ? sentence(plan.error.message) : plan.data ? planInWords(plan.data, zone) : "Counting…"}
      <//>
    <//>
  `;
}

function planInWords({ slots, succeeded, running }, zone) {
  const leftOut = (count, why) => (count ? ` Left out for ${why}: ${count.toLocaleString()}.` : "");
  const spared = leftOut(succeeded, "having succeeded") + leftOut(running, "still running");
  if (!slots.length) return `No slot in this period needs a run.${spared}`;
  const ends = new Set([slots[0], slots.at(-1)].map((at) => dayAndTime(at, { zone })));
  return `${counted(slots.length, "slot")}: ${[...ends].join(" to ")}.${spared}`;
}

export function DeleteDialog({ job }) {
  async function deleteJob() {
    await remove(jobPath(job.name));
    toast(`Deleted ${job.name}.`);
    go(links.jobs());
  }
  return html`
    <${FormDialog} title="Delete ${job.name}?" verb="Delete" kind="danger" onSubmit=${deleteJob}>
      <p class="soft">Its queued runs are cancelled. This cannot be undone.</p>
      ${
        job.origin &&
        html`
          <${Callout} icon="file">
            It comes back when <code>${job.origin.file}</code> is next applied, unless you remove it
            there.
          <//>
        `
      }
    <//>
  `;
}
