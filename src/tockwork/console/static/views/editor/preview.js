// What the server makes of the schedule, before it is saved.

import { classes, html } from "../../lib/ui.js";
import { sentence } from "../../lib/words.js";
import { Callout, Card, Pending } from "../../parts/surfaces.js";
import { NextRuns } from "../../parts/times.js";

export function Preview({ preview, hasTrigger }) {
  const { data, error, stale } = preview;
  return html`
    <${Card} title="Preview">
      <div class=${classes("preview stack", stale && "stale")}>
        <p class=${classes("sentence", error && "faint")} aria-live="polite">
          ${
            error?.status === 400
              ? "Fix what is marked to see the next runs."
              : error
                ? sentence(error.message)
                : hasTrigger && data?.description === "On demand"
                  ? "On each event of its trigger"
                  : data?.description
          }
        </p>
        ${!data && !error && html`<${Pending} of=${preview} rows=${2} />`}
        ${data?.times.length > 0 && html`<${NextRuns} times=${data.times} zone=${data.timezone} />`}
        ${data?.warnings.map(({ message }) => html`<${Callout} tone="warn">${sentence(message)}<//>`)}
      </div>
    <//>
  `;
}
