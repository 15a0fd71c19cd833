// The scheduler's own health.

import { refreshErrors } from "../lib/loading.js";
import { links } from "../lib/router.js";
import { installation } from "../lib/session.js";
import { viewerZone } from "../lib/time.js";
import { html } from "../lib/ui.js";
import { sentence } from "../lib/words.js";
import { Dialog, openDialog } from "../parts/dialog.js";
import { Icon } from "../parts/icon.js";
import { ErrorMessage, Facts } from "../parts/surfaces.js";
import { Relative } from "../parts/times.js";
import { HoldButton } from "./hold.js";

function verdict({ data, error }, refreshError) {
  if (error && error.status !== 401) {
    const silence = error.isTimeout ? "Not responding" : "No connection";
    return ["bad", "off", error.status ? "Health unknown" : silence];
  }
  if (!data) return ["quiet", "dashed", "Connecting"];
  if (!data.well) return ["bad", "warning", "Scheduler unhealthy"];
  if (data.hold.held) return ["warn", "paused", "Scheduler held"];
  return refreshError
    ? ["warn", "warning", "Not up to date"]
    : ["good", "done", "Scheduler healthy"];
}

export function HealthButton({ status }) {
  const [refreshError] = refreshErrors.use();
  const [tone, icon, text] = verdict(status, refreshError);
  const [, subject, rest] = text.match(/(Scheduler )?(.*)/);
  const reasons = status.error ? [sentence(status.error.message)] : status.data?.reasons;
  return html`
    <button
      class="button health tone-${tone}"
      aria-label=${text}
      title=${reasons?.join("\n") || undefined}
      onClick=${() => openDialog(html`<${Health} error=${status.error ?? refreshError} />`)}
    >
      <${Icon} name=${icon} /><span class="clip" aria-live="polite"
        >${subject && html`<span class="subject">${subject}</span>`}${rest}</span
      >
    </button>
  `;
}

function Health({ error }) {
  const status = installation.use();
  return html`
    <${Dialog} title="Scheduler health">
      <div class="stack">
        <${ErrorMessage} error=${error} />
        ${status && !error && html`<${Signals} status=${status} />`}
        ${
          status &&
          html`
            <${Facts}
              facts=${[
                ["Runs on", status.stack ? `AWS, stack ${status.stack}` : "This machine"],
                ["Version", status.version],
                ["Default time zone", status.timezone],
                ["Times are shown in", viewerZone],
                ["Last heard from", html`<${Relative} at=${status.now} />`],
              ]}
            />
            <${HoldButton} hold=${status.hold} />
          `
        }
      </div>
    <//>
  `;
}

function Signals({ status }) {
  const signal = ({ well, message }) => html`
    <li class="tone-${well ? "good" : "bad"}">
      <${Icon} name=${well ? "done" : "crossed"} />
      <span><span class="unseen">${well ? "Healthy: " : "Unhealthy: "}</span>${message}</span>
    </li>
  `;
  const notice = ({ job, to, error }) => html`
    <li class="tone-warn">
      <${Icon} name="warning" />
      <span>A notice about <a href=${links.job(job)}>${job}</a> did not reach ${to}: ${error}</span>
    </li>
  `;
  return html`<ul class="signals">
    ${status.signals.map(signal)}${status.unsentNotices.map(notice)}
  </ul>`;
}
