// The selected job, in a corner of the graph.

import { links } from "../../lib/router.js";
import { classes, html } from "../../lib/ui.js";
import { stateOfRun, statesOfJob } from "../../lib/words.js";
import { RoleButton } from "../../parts/controls.js";
import { RunNowButton } from "../../parts/job-actions.js";
import { State } from "../../parts/state.js";
import { Facts } from "../../parts/surfaces.js";
import { Relative } from "../../parts/times.js";
import { shareInWords } from "./pipeline-run.js";

const runLink = (run, state, text) => html`
  <a class="with-mark" href=${links.run(run.id)}><${State} state=${state} form="mark" />${text}</a>
`;

/** `share` is what the job did in the pipeline run that is shown, if one is. */
export function Inspector({ job, share, isAbove, onConnect }) {
  const { name, lastRun, nextRuns } = job;
  const lastAt = lastRun && html`<${Relative} at=${lastRun.at} />`;
  const facts = share
    ? [
        [
          "In this run",
          share.run ? runLink(share.run, share.state, shareInWords(share)) : shareInWords(share),
        ],
      ]
    : [
        ["Last run", lastRun ? runLink(lastRun, stateOfRun(lastRun), lastAt) : "None yet"],
        ["Next run", nextRuns[0] && html`<${Relative} at=${nextRuns[0]} />`],
      ];
  return html`
    <section
      class=${classes("card card-body inspector", isAbove && "above")}
      aria-label="Selected job"
    >
      <div class="heading-title">
        <h2><a href=${links.job(name)}>${name}</a></h2>
        ${!share && html`<${State} state=${statesOfJob(job)[0]} form="badge" />`}
      </div>
      <p class="soft">${share?.error ?? job.schedule}</p>
      <${Facts} facts=${facts} />
      <div class="actions">
        ${!share && html`<${RunNowButton} key=${name} job=${job} />`}
        <${RoleButton} shortcut="c" onClick=${onConnect}>Connect to…<//>
        <${RoleButton} icon="edit" label="Edit ${name}" shortcut="e" href=${links.edit(name)} />
      </div>
    </section>
  `;
}
