import { links } from "../../lib/router.js";
import { viewerZone } from "../../lib/time.js";
import { html } from "../../lib/ui.js";
import { statesOfJob } from "../../lib/words.js";
import { RoleButton } from "../../parts/controls.js";
import { PauseButton, RunNowButton } from "../../parts/job-actions.js";
import { State, Strip, Tags } from "../../parts/state.js";
import { Relative } from "../../parts/times.js";

export const RECENT = 16;
const MOST_TAGS = 3;

export const COLUMNS = [
  ["name", "Job"],
  ["status", "State"],
  ["schedule", "Schedule"],
  ["recent", "Recent runs"],
  ["last", "Last run"],
  ["next", "Next run"],
  ["tools", html`<span class="unseen">Actions</span>`],
];

const NONE = html`<span class="faint">–</span>`;

/** A row that has moved to another `place` gets new buttons, which ignore the pointer for a moment. */
export function JobRow({ job, place }) {
  const { name, lastRun, nextRuns } = job;
  const [state, also] = statesOfJob(job);
  return html`
    <tr data-link=${links.job(name)}>
      <td class="name">
        <div class="name-line">
          <a class="clip" href=${links.job(name)} data-row>${name}</a>
          <${Tags} tags=${job.tags.slice(0, MOST_TAGS)} />
        </div>
        ${job.description && html`<p class="faint clip" title=${job.description}>${job.description}</p>`}
      </td>
      <td class="status"><${State} state=${state} />${also && html`<${State} state=${also} />`}</td>
      <td class="schedule" title=${job.schedule}>
        <span>${job.schedule.replace(` (${viewerZone})`, "")}</span>
      </td>
      <td class="recent"><${Strip} runs=${job.recent} places=${RECENT} /></td>
      <td class="last">
        ${
          lastRun
            ? html`
                <a href=${links.run(lastRun.id)} tabindex="-1">
                  <${Relative} at=${lastRun.at} />
                </a>
              `
            : NONE
        }
      </td>
      <td class="next">${nextRuns.length ? html`<${Relative} at=${nextRuns[0]} />` : NONE}</td>
      <td class="tools" key=${place}>
        <${RunNowButton} job=${job} compact />
        <${PauseButton} job=${job} compact />
        <${RoleButton}
          kind="plain"
          icon="edit"
          label="Edit ${name}"
          shortcut="e"
          href=${links.edit(name)}
        />
      </td>
    </tr>
  `;
}
