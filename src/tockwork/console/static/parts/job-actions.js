// The buttons that several views offer for a job.

import { jobPath, post, postOnce } from "../lib/api.js";
import { announceChange, useTask } from "../lib/loading.js";
import { links } from "../lib/router.js";
import { html } from "../lib/ui.js";
import { reasonInWords } from "../lib/words.js";
import { GuardedButton } from "./controls.js";
import { toast, toastError } from "./toasts.js";

export async function startRun(name, request) {
  const run = await postOnce(jobPath(name, "/runs"), request);
  const action = { href: links.run(run.id), children: "View run" };
  if (run.status === "skipped") {
    toast(`${name} was skipped. ${reasonInWords(run)}`, { tone: "warn", action });
  } else {
    toast(request?.at ? `Queued a run of ${name}.` : `Started ${name}.`, { action });
  }
  announceChange();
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
