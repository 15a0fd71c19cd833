// The pipeline run that a run belongs to, as a tree.

import { get, runPath } from "../../lib/api.js";
import { SLOW_POLL, useLoad } from "../../lib/loading.js";
import { links } from "../../lib/router.js";
import { html } from "../../lib/ui.js";
import { countsInWords, leadsBackfill } from "../../lib/words.js";
import { Button } from "../../parts/controls.js";
import { PipelineButtons } from "../../parts/pipeline-actions.js";
import { State } from "../../parts/state.js";
import { Card } from "../../parts/surfaces.js";
import { Length } from "../../parts/times.js";

const DEEPEST_INDENT = 8;
const RUNS_PER_POLL = 200;

const runsIn = (node) => Object.values(node.counts).reduce((sum, count) => sum + count, 0);

/** The server reads every run in it, so a large one is asked for less often. */
function pace({ status, tree }) {
  const runs = tree.reduce((sum, node) => sum + runsIn(node), 0);
  return status === "running" ? SLOW_POLL * Math.max(1, runs / RUNS_PER_POLL) : null;
}

export function PipelineRun({ run }) {
  const load = () => get(runPath(run.id, "/pipeline"));
  const pipeline = useLoad(load, [run.status, run.children.length], pace).data;
  if (!pipeline || pipeline.tree.length < 2) return null;

  const { root, job, status, tree } = pipeline;
  const tools = html`
    <${PipelineButtons}
      stopsBackfill=${leadsBackfill(run)}
      run=${run.id}
      status=${status}
      counts=${tree.map((node) => node.counts)}
    />
    <${Button}
      kind="plain"
      icon="grid"
      label="Show beside other pipeline runs"
      href=${links.grid(job, { run: root })}
    />
    <${Button}
      kind="plain"
      icon="graph"
      label="Show in the graph"
      href=${links.graph({ job, run: root })}
    />
  `;
  return html`
    <${Card} title="Pipeline run" note=${html`<${State} state=${status} />`} tools=${tools}>
      <ol class="lines tree">
        ${tree.map((node) => html`<${Line} node=${node} current=${run.id} />`)}
      </ol>
    <//>
  `;
}

function Line({ node, current }) {
  const { job, depth, run, error, counts } = node;
  const isMany = node.fanOut || runsIn(node) > 1;
  const alone = () => (run.startedAt ? html`<${Length} run=${run} />` : run.status);
  return html`
    <li
      style=${{ "--depth": Math.min(depth, DEEPEST_INDENT) }}
      aria-current=${run?.id === current || undefined}
    >
      <${State} state=${run?.status ?? "waiting"} form="mark" />
      <a class="clip" href=${run ? links.run(run.id) : links.job(job)}>${job}</a>
      ${error && html`<span class="clip soft" title=${error}>${error}</span>`}
      <span class="faint"
        >${!run ? "waits for its parents" : isMany ? countsInWords(counts) : alone()}</span
      >
    </li>
  `;
}
