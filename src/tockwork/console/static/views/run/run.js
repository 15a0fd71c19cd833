// One run: what became of it, and why.

import { get, getJobs, post, postOnce, runPath } from "../../lib/api.js";
import { announceChange, FAST_POLL, SLOW_POLL, useLoad } from "../../lib/loading.js";
import { go, links } from "../../lib/router.js";
import { millis, MINUTE, now, slotTime, zoneOfSlot } from "../../lib/time.js";
import { html, useState, useTitle } from "../../lib/ui.js";
import {
  causeInWords,
  isUnfinished,
  jobOfRun,
  leadsBackfill,
  look,
  reasonInWords,
  stateOfRun,
  waitInWords,
} from "../../lib/words.js";
import { Button, CopyButton } from "../../parts/controls.js";
import { ActionButton } from "../../parts/job-actions.js";
import { CancelButton } from "../../parts/pipeline-actions.js";
import { State } from "../../parts/state.js";
import { Callout, Card, Facts, Heading, Page, Pending } from "../../parts/surfaces.js";
import { Length, Moment, Relative } from "../../parts/times.js";
import { Answer } from "./answer.js";
import { Data } from "./data.js";
import { Log } from "./log.js";
import { PipelineRun } from "./pipeline.js";
import { Attempts, Relatives } from "./relatives.js";
import { Steps } from "./steps.js";

/** Children and retries are recorded a little after the end. Past that, a run never changes. */
function pace(run) {
  if (run.answerBy) return SLOW_POLL;
  if (isUnfinished(run))
    return run.status === "running" || millis(run.scheduledFor) < now.get() + MINUTE
      ? FAST_POLL
      : SLOW_POLL;
  const age = now.get() - millis(run.finishedAt);
  return age < SLOW_POLL ? FAST_POLL : age < MINUTE ? SLOW_POLL : null;
}

export default function Run({ id }) {
  const loaded = useLoad(() => get(runPath(id)), [], pace);
  // The id keeps the name that the job had then.
  const name = loaded.data?.job ?? jobOfRun(id);
  useTitle(`Run of ${name}`);
  const jobZone = useLoad(() => getJobs([name], 0), [name]).data?.[0]?.timezone;
  const run = loaded.data;
  if (!run) return html`<${Page}><${Pending} of=${loaded} /><//>`;

  const zone = zoneOfSlot(run, jobZone);
  return html`
    <${Page}>
      <${Heading}
        title=${slotTime(run.scheduledFor, zone)}
        trail=${[
          ["Jobs", links.jobs()],
          [name, links.job(name)],
        ]}
        beside=${html`
          <${State} state=${stateOfRun(run)} form="badge" />
          ${run.attempt > 1 && html`<span class="count">attempt ${run.attempt}</span>`}
        `}
      >
        <${Controls} run=${run} />
      <//>
      <div class="columns">
        <div class="stack">
          <${Verdict} run=${run} />
          ${run.answerBy && html`<${Answer} run=${run} />`}
          <${PipelineRun} run=${run} />
          ${(run.startedAt || isUnfinished(run)) && html`<${Log} run=${run} />`}
          <${Data} run=${run} />
        </div>
        <aside class="stack">
          <${Card} title="Run" tools=${html`<${CopyButton} text=${id} what="the run's id" />`}>
            <${Facts}
              facts=${[
                ["Started by", causeInWords(run)],
                ["Key", run.key],
                ["Scheduled for", html`<${Moment} at=${run.scheduledFor} zone=${zone} />`],
                ["Started", run.startedAt ? html`<${Moment} at=${run.startedAt} />` : "–"],
                ["Finished", run.finishedAt ? html`<${Moment} at=${run.finishedAt} />` : "–"],
                ["Duration", html`<${Length} run=${run} />`],
                ["Answered by", run.answeredBy],
                ["Branch", run.branch],
                [
                  "Revision",
                  run.revision && html`<a href=${links.revisions(name)}>${run.revision}</a>`,
                ],
                ["Id", html`<code>${id}</code>`],
              ]}
            />
          <//>
          <${Steps} run=${run} />
          <${Attempts} run=${run} />
          <${Relatives} run=${run} />
        </aside>
      </div>
    <//>
  `;
}

/** Each keeps its place when the run ends, so that a late click on one cannot land on the other. */
function Controls({ run }) {
  const isOver = !isUnfinished(run);
  const [wasOver] = useState(isOver);
  const cancel = () => post(runPath(run.id, "/cancel")).finally(announceChange);
  const rerun = async () => go(links.run((await postOnce(runPath(run.id, "/rerun"))).id));
  return html`
    <${ActionButton} icon="again" disabled=${!isOver} work=${rerun}>Rerun<//>
    ${!wasOver && html`<${CancelButton} run=${run.id} stopsBackfill=${leadsBackfill(run)} disabled=${isOver || run.stopping} work=${cancel}>Cancel run<//>`}
  `;
}

function Verdict({ run }) {
  const { label, icon, tone } = look(run.status);
  if (run.waitsFor) {
    const limits = html`<${Button} href=${links.limits()}>View the limits<//>`;
    return html`<${Callout}
      icon=${icon}
      title=${waitInWords(run)}
      action=${run.waitsFor.startsWith("limit ") && limits}
    />`;
  }
  if (!run.error && !run.reason) return null;
  return html`
    <${Callout} tone=${tone} icon=${icon} title=${label + (run.step ? ` in step ${run.step}` : "")}>
      ${run.reason && html`<p>${reasonInWords(run)}</p>`}
      ${
        run.missed?.count > 1 &&
        html`
          <p>
            They were due from <${Moment} at=${run.missed.firstAt} /> to
            <${Moment} at=${run.missed.lastAt} />.
          </p>
        `
      }
      ${run.error && html`<pre>${run.error}</pre>`}
      ${millis(run.retryAt) > now.get() && html`<p>The next attempt is due <${Relative} at=${run.retryAt} />.</p>`}
    <//>
  `;
}
