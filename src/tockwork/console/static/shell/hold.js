// The maintenance window: starting it, showing it in every view, and ending it.

import { post } from "../lib/api.js";
import { announceChange } from "../lib/loading.js";
import { installation } from "../lib/session.js";
import { html } from "../lib/ui.js";
import { RoleButton } from "../parts/controls.js";
import { FormDialog, openDialog } from "../parts/dialog.js";
import { Callout } from "../parts/surfaces.js";
import { Moment } from "../parts/times.js";

const HOLD = {
  route: "hold",
  title: "Hold the scheduler?",
  verb: "Hold",
  text: "No run of any job starts until you release it. Runs in flight go on, and events wait.",
};
const RELEASE = {
  route: "release",
  title: "Release the scheduler?",
  verb: "Release",
  text: "The runs that have waited start now, and each job catches up as its catchUp policy says.",
};

function ask({ route, title, verb, text }) {
  openDialog(html`
    <${FormDialog} title=${title} verb=${verb} onSubmit=${() => post(route).then(announceChange)}>
      <p class="soft">${text}</p>
    <//>
  `);
}

export function HoldButton({ hold }) {
  const step = hold.held ? RELEASE : HOLD;
  return html`<${RoleButton} icon=${hold.held ? "resume" : "pause"} onClick=${() => ask(step)}
    >${step.verb}…<//
  >`;
}

export function HoldBanner() {
  const hold = installation.use()?.hold;
  return (
    hold?.held &&
    html`
      <div class="banner">
        <${Callout}
          tone="warn"
          icon="paused"
          title="The scheduler is held"
          action=${html`<${HoldButton} hold=${hold} />`}
        >
          Since <${Moment} at=${hold.since} />${hold.by && `, by ${hold.by}`}. Nothing starts until
          it is released.
        <//>
      </div>
    `
  );
}
