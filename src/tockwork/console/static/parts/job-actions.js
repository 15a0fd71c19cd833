// The buttons that several views offer for a job.

import { get, jobPath, post, postOnce, runPath } from "../lib/api.js";
import { announceChange, useTask } from "../lib/loading.js";
import { links } from "../lib/router.js";
import { now, relative } from "../lib/time.js";
import { html } from "../lib/ui.js";
import { reasonInWords, sentence, waitInWords } from "../lib/words.js";
import { GuardedButton } from "./controls.js";
import { toast, toastError } from "./toasts.js";

// How long to wait before each further look at a run that has yet to start.
const LOOKS = [100, 200, 400, 800];

export async function startRun(name, request) {
  const run = await postOnce(jobPath(name, "/runs"), { ...request, now: true });
  announceChange();
  tellFate(run, request?.at);
}

/** Every run is stored as queued, and only a worker decides whether it starts. */
async function tellFate(stored, isForLater) {
  let run = stored;
  for (const pause of isForLater ? [] : LOOKS) {
    if (run.status !== "queued" || run.waitsFor) break;
    await new Promise((resume) => setTimeout(resume, pause));
    run = await get(runPath(run.id)).catch(() => run);
  }
  const action = { href: links.run(run.id), children: "View run" };
  if (run.startedAt) toast(`Started ${run.job}.`, { action });
  else if (run.status !== "queued") {
    const why = run.reason ? reasonInWords(run) : sentence(run.error ?? "");
    toast(`${run.job} was ${run.status === "failed" ? "not started" : run.status}. ${why}`, {
      tone: "warn",
      action,
    });
  } else if (isForLater) {
    toast(`Queued a run of ${run.job}, due ${relative(run.scheduledFor, now.get())}.`, { action });
  } else
    toast(`${run.job} is queued. ${waitInWords(run) ?? "It has not started yet"}.`, {
      tone: "warn",
      action,
    });
}

async function setPaused(name, paused) {
  await post(jobPath(name, paused ? "/pause" : "/resume"));
  toast(`${paused ? "Paused" : "Resumed"} ${name}.`);
  announceChange();
}

/** A button whose `work` calls the server. An error is shown as a toast. */
export function ActionButton({ work, ...rest }) {
  const task = useTask(() => work().catch(toastError));
  return html`<${GuardedButton} busy=${task.busy} onClick=${task.start} ...${rest} />`;
}

const wording = (compact, text, label) => (compact ? { kind: "plain", label } : { children: text });

export const RunNowButton = ({ job, compact }) => html`
  <${ActionButton}
    icon="play"
    kind="primary"
    shortcut="R"
    needs="run"
    work=${() => startRun(job.name)}
    ...${wording(compact, "Run now", `Run ${job.name} now`)}
  />
`;

export function PauseButton({ job, compact }) {
  const verb = job.paused ? "Resume" : "Pause";
  return html`
    <${ActionButton}
      icon=${verb.toLowerCase()}
      shortcut="P"
      work=${() => setPaused(job.name, !job.paused)}
      ...${wording(compact, verb, `${verb} ${job.name}`)}
    />
  `;
}
