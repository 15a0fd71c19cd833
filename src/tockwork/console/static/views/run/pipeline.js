// The pipeline run that a run belongs to, as a tree.

import { get, post, runPath } from "../../lib/api.js";
import { announceChange, SLOW_POLL, useLoad } from "../../lib/loading.js";
import { links } from "../../lib/router.js";
import { html } from "../../lib/ui.js";
import { counted, look } from "../../lib/words.js";
import { ActionButton } from "../../parts/job-actions.js";
import { State } from "../../parts/state.js";
import { Card } from "../../parts/surfaces.js";
import { Length } from "../../parts/times.js";
import { toast } from "../../parts/toasts.js";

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

  const change = (route, verb, none) => async () => {
    const { count } = await post(runPath(run.id, `/pipeline/${route}`));
    if (count) toast(`${verb} ${counted(count, "run")}.`);
    else toast(none, { tone: "warn" });
    announceChange();
  };
  const rerun = change("rerun", "Rerunning", "Nothing in this pipeline run can be rerun.");
  const cancel = change("cancel", "Cancelled", "No run was left to cancel.");
  const isBroken =
    ["failed", "incomplete"].includes(pipeline.status) ||
    pipeline.tree.some((node) => Object.keys(node.counts).some((one) => look(one).tone === "bad"));
  const tools = html`
    ${isBroken && html`<${ActionButton} key="rerun" kind="plain" icon="again" work=${rerun}>Rerun failed<//>`}
    ${
      pipeline.status === "running" &&
      html`<${ActionButton} key="cancel" kind="plain" icon="stopped" work=${cancel}
        >Cancel pipeline run<//
      >`
    }
  `;
  return html`
    <${Card}
      title="Pipeline run"
      note=${html`<${State} state=${pipeline.status} />`}
      tools=${tools}
    >
      <ol class="lines tree">
        ${pipeline.tree.map((node) => html`<${Line} node=${node} current=${run.id} />`)}
      </ol>
    <//>
  `;
}

function Line({ node, current }) {
  const { job, depth, run, error, counts } = node;
  const isMany = node.fanOut || runsIn(node) > 1;
  const tally = Object.entries(counts)
    .map(([status, count]) => `${count.toLocaleString()} ${look(status).label.toLowerCase()}`)
    .join(", ");
  const alone = () => (run.startedAt ? html`<${Length} run=${run} />` : run.status);
  return html`
    <li
      style=${{ "--depth": Math.min(depth, DEEPEST_INDENT) }}
      aria-current=${run?.id === current || undefined}
    >
      <${State} state=${run?.status ?? "waiting"} form="mark" />
      <a class="clip" href=${run ? links.run(run.id) : links.job(job)}>${job}</a>
      ${error && html`<span class="clip soft" title=${error}>${error}</span>`}
      <span class="faint">${!run ? "waits for its parents" : isMany ? tally : alone()}</span>
    </li>
  `;
}
