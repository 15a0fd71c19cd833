// Choosing the pipeline run that colours the graph.

import { get } from "../../lib/api.js";
import { links, setQuery } from "../../lib/router.js";
import { dayAndTime } from "../../lib/time.js";
import { html } from "../../lib/ui.js";
import { look, sentence } from "../../lib/words.js";
import { Button } from "../../parts/controls.js";
import { pick, pickJob } from "../../parts/picker.js";
import { State } from "../../parts/state.js";

const OFFERED = 30;

const nameOf = ({ job, scheduledFor }) => `${job}, ${dayAndTime(scheduledFor, { seconds: true })}`;

/** Offers the latest in which `job` has a run, and without `job` asks for one first. */
export function pickPipelineRun(job) {
  if (!job) return pickJob("Colour by a run of which job?", ({ name }) => pickPipelineRun(name));
  let page;
  async function find(search) {
    page ??= await get("pipelines", { job, limit: OFFERED });
    const options = page.items.map((pipeline) => ({
      value: pipeline,
      label: nameOf(pipeline),
      mark: html`<${State} state=${pipeline.status} form="mark" />`,
      note: look(pipeline.status).label,
    }));
    return options.filter(({ label, note }) =>
      `${label} ${note}`.toLowerCase().includes(search.toLowerCase()),
    );
  }
  pick("Colour by a pipeline run", find, (chosen) => setQuery({ job, run: chosen.root }));
}

/** Says that the colours are not the jobs' present states. */
export const PipelineRunBar = ({ of: { data, error } }) => html`
  <div class="graph-run" role="group" aria-label="Pipeline run">
    ${
      data
        ? html`
            <${State} state=${data.status} form="badge" />
            <span class="clip"
              >Pipeline run of <a href=${links.run(data.root)}>${nameOf(data)}</a></span
            >
          `
        : html`<span class="soft"
            >${error ? sentence(error.message) : "Loading the pipeline run…"}</span
          >`
    }
    <${Button} kind="plain" onClick=${() => setQuery({ run: null })}>Clear<//>
  </div>
`;

/** `499 succeeded, 1 failed`, or for a single run its state. */
export function shareInWords({ state, counts }) {
  const tally = Object.entries(counts).sort(
    ([one], [other]) => (other === state) - (one === state),
  );
  if (tally.length < 2 && !(tally[0]?.[1] > 1)) return look(state).label;
  return tally
    .map(([status, count]) => `${count.toLocaleString()} ${look(status).label.toLowerCase()}`)
    .join(", ");
}
