// Repairing or cancelling a whole pipeline run.

import { get, jobPath, post, runPath } from "../lib/api.js";
import { announceChange } from "../lib/loading.js";
import { html } from "../lib/ui.js";
import { counted, look } from "../lib/words.js";
import { RoleButton } from "./controls.js";
import { FormDialog, openDialog } from "./dialog.js";
import { ActionButton } from "./job-actions.js";
import { toast } from "./toasts.js";

/** `counts` has each job's counts by status. Both buttons keep their places as the status changes. */
export function PipelineButtons({ run, status, counts, stopsBackfill }) {
  const change = (route, verb, none) => async () => {
    const { count } = await post(runPath(run, `/pipeline/${route}`));
    if (count) toast(`${verb} ${counted(count, "run")}.`);
    else toast(none, { tone: "warn" });
    announceChange();
  };
  const rerun = change("rerun", "Rerunning", "Nothing in this pipeline run can be rerun.");
  const cancel = change("cancel", "Cancelled", "No run was left to cancel.");
  const isBroken =
    ["failed", "incomplete"].includes(status) ||
    counts.flatMap(Object.keys).some((one) => look(one).tone === "bad");
  return (
    status !== "succeeded" &&
    html`
      <${ActionButton} kind="plain" icon="again" disabled=${!isBroken} work=${rerun}
        >Rerun failed<//
      >
      <${CancelButton}
        kind="plain"
        run=${run}
        stopsBackfill=${stopsBackfill}
        disabled=${status !== "running"}
        work=${cancel}
        >Cancel pipeline run<//
      >
    `
  );
}

export async function stopBackfill(job, id) {
  const { status } = await post(jobPath(job, `/backfills/${id}/stop`));
  if (status === "cancelled") toast(`Stopped the backfill of ${job}.`);
  else toast("The backfill had already ended.", { tone: "warn" });
  announceChange();
}

/** The run may have ended by now, and the backfill moved on to another slot. */
async function stopBackfillOf(run) {
  const { job, backfillId } = await get(runPath(run));
  if (!backfillId) throw new Error("This run has been cancelled. Stop its backfill on the job's page.");
  await stopBackfill(job, backfillId);
}

/** Asks first if more would be cancelled than the button says. `run` is an id. */
export function CancelButton({ run, stopsBackfill, work, ...rest }) {
  if (!stopsBackfill) return html`<${ActionButton} icon="stopped" work=${work} ...${rest} />`;
  const ask = () =>
    openDialog(html`
      <${FormDialog}
        title="Stop the whole backfill?"
        verb="Stop the backfill"
        kind="danger"
        onSubmit=${() => stopBackfillOf(run)}
      >
        <p class="soft">
          This run leads one slot of a backfill. Cancelling it also stops the backfill, so its
          remaining slots will not run. Backfill the same period again to go on with them.
        </p>
      <//>
    `);
  return html`<${RoleButton} icon="stopped" onClick=${ask} ...${rest} />`;
}
