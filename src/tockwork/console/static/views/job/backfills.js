// A job's backfills, and how far each has come.

import { get, jobPath } from "../../lib/api.js";
import { SLOW_POLL, useLoad } from "../../lib/loading.js";
import { dayAndTime } from "../../lib/time.js";
import { html } from "../../lib/ui.js";
import { counted } from "../../lib/words.js";
import { ActionButton } from "../../parts/job-actions.js";
import { stopBackfill } from "../../parts/pipeline-actions.js";
import { State } from "../../parts/state.js";
import { Card } from "../../parts/surfaces.js";

const ENDED_SHOWN = 3;

const isRunning = (backfill) => backfill.status === "running";
const pace = ({ items }) => (items.some((one) => isRunning(one) || one.running) ? SLOW_POLL : null);

export const useBackfills = (job, news) =>
  useLoad(() => get(jobPath(job, "/backfills")), [news], pace).data?.items ?? [];

/** How many of its slots have not been started. */
export const slotsLeft = ({ total, succeeded, failed, running }) =>
  total - succeeded - failed - running;

/** `news` changes with the job's backfill runs, which reveals a new backfill, or a repair. */
export function Backfills({ job, zone, news }) {
  const found = useBackfills(job, news);
  const shown = found.filter((one, place) => isRunning(one) || place < ENDED_SHOWN);
  return (
    shown.length > 0 &&
    html`
      <${Card} title="Backfills" note="in ${zone}">
        <ul class="backfills">
          ${shown.map((one) => html`<${Backfill} key=${one.id} backfill=${one} zone=${zone} />`)}
        </ul>
      <//>
    `
  );
}

function Backfill({ backfill, zone }) {
  const { id, job, status, total, succeeded, failed, running } = backfill;
  const ends = new Set([backfill.firstAt, backfill.lastAt].map((at) => dayAndTime(at, { zone })));
  const left = slotsLeft(backfill);
  const progress = [
    `${(succeeded + failed).toLocaleString()} of ${counted(total, "slot")} ended`,
    failed && `${failed.toLocaleString()} failed`,
    running && `${running} running`,
    status === "cancelled" && left > 0 && `${left.toLocaleString()} cancelled`,
  ];
  const cancel = () => stopBackfill(job, id);
  return html`
    <li>
      <div>
        <p><${State} state=${status} /><span class="soft">${[...ends].join(" to ")}</span></p>
        ${
          isRunning(backfill) &&
          html`<progress aria-label="Slots ended" max=${total} value=${succeeded + failed} />`
        }
        <p class="faint">${progress.filter(Boolean).join(", ")}</p>
      </div>
      ${isRunning(backfill) && html`<${ActionButton} icon="stopped" work=${cancel}>Cancel<//>`}
    </li>
  `;
}
