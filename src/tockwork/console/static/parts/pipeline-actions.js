// Repairing or cancelling a whole pipeline run.

import { post, runPath } from "../lib/api.js";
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
        stopsBackfill=${stopsBackfill}
        disabled=${status !== "running"}
        work=${cancel}
        >Cancel pipeline run<//
      >
    `
  );
}

/** Asks first if more would be cancelled than the button says. */
export function CancelButton({ stopsBackfill, work, ...rest }) {
  if (!stopsBackfill) return html`<${ActionButton} icon="stopped" work=${work} ...${rest} />`;
  const ask = () =>
    openDialog(html`
      <${FormDialog}
        title="Stop the whole backfill?"
        verb="Stop the backfill"
        kind="danger"
        onSubmit=${work}
      >
        <p class="soft">
          This run leads one slot of a backfill. Cancelling it also stops the backfill, so its
          remaining slots will not run. Backfill the same period again to go on with them.
        </p>
      <//>
    `);
  return html`<${RoleButton} icon="stopped" onClick=${ask} ...${rest} />`;
}
