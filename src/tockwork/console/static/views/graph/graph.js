// Which jobs start which.

import { get } from "../../lib/api.js";
import { isUnanswered } from "../../lib/definition.js";
import { useLoad } from "../../lib/loading.js";
import { links, setQuery } from "../../lib/router.js";
import { installation } from "../../lib/session.js";
import { html, useLayoutEffect, useState, useTitle } from "../../lib/ui.js";
import { counted } from "../../lib/words.js";
import { Button, Checkbox, RoleButton } from "../../parts/controls.js";
import { Icon } from "../../parts/icon.js";
import { ActionButton } from "../../parts/job-actions.js";
import { pickJob } from "../../parts/picker.js";
import { Empty, Heading, Page, Pending } from "../../parts/surfaces.js";
import { toastError } from "../../parts/toasts.js";
import { Canvas } from "./canvas.js";
import { usePipelineRun } from "./live.js";
import { pickPipelineRun, PipelineRunBar } from "./pipeline-run.js";

/** With no more jobs than this, those without an edge are shown too, ready to be connected. */
const FEW_JOBS = 40;

export default function GraphView({ query: { job = "", all, run } }) {
  useTitle("Graph");
  const status = installation.use();
  const [sought, setSought] = useState({ name: job });
  const [undos, setUndos] = useState([]);
  const pipelineRun = usePipelineRun(run);

  // The whole graph reads every job, so it is loaded on opening and when an edge has changed.
  async function load() {
    const isAll =
      !job && (all ? all === "yes" : !(await get("jobs", { limit: FEW_JOBS, recent: 0 })).next);
    return { ...(await get("graph", { job, all: isAll })), isAll, job };
  }
  const loaded = useLoad(load, [job, all]);
  const graph = loaded.error?.status === 404 ? null : loaded.data;

  useLayoutEffect(() => setSought((old) => (old.name === job ? old : { name: job })), [job]);
  function find({ name }) {
    setSought({ name, isFound: true });
    if (!graph?.nodes.some((node) => node.name === name)) setQuery({ job: name, run: null });
  }
  function onEdited(undo) {
    setUndos((earlier) => [...earlier, undo]);
    loaded.reload();
  }
  async function undo() {
    const last = undos.at(-1);
    try {
      await last();
    } catch (error) {
      if (isUnanswered(error)) throw error;
      // It never will work, and must not stand in the way of those before it.
      toastError(error);
    }
    setUndos((all) => all.filter((one) => one !== last));
    await loaded.reload();
  }
  const setAll = (isOn) => setQuery({ all: isOn ? "yes" : "no" });
  const size =
    graph && `${graph.truncated ? "the first " : ""}${counted(graph.nodes.length, "job")}`;
  return html`
    <${Page} kind="filling">
      <${Heading}
        title="Graph"
        beside=${graph?.nodes.length > 0 && html`<span class="count">${size}</span>`}
      >
        ${
          job
            ? html`
                <${Button} kind="chosen" label="Show all pipelines" href=${links.graph()}>
                  <span class="clip">Pipeline of ${job}</span><${Icon} name="close" />
                <//>
              `
            : html`<${Checkbox}
                checked=${all ? all === "yes" : Boolean(graph?.isAll)}
                onChange=${setAll}
                >Jobs without edges<//
              >`
        }
        ${undos.length > 0 && html`<${ActionButton} icon="history" shortcut="u" work=${undo}>Undo<//>`}
        <${Button} icon="bars" onClick=${() => pickPipelineRun(job)}>Colour by run<//>
        <${Button} icon="search" shortcut="/" onClick=${() => pickJob("Find in the graph", find)}
          >Find<//
        >
        <${Button}
          icon="again"
          label="Load the graph again"
          busy=${loaded.stale}
          onClick=${loaded.reload}
        />
      <//>
      ${run && html`<${PipelineRunBar} of=${pipelineRun} />`}
      <div class="card graph">
        ${
          !graph || !status
            ? html`<${Pending} of=${loaded} />`
            : graph.nodes.length
              ? html`
                  <${Canvas}
                    key="${graph.job} ${graph.isAll}"
                    graph=${graph}
                    sought=${sought}
                    pipelineRun=${pipelineRun.stale ? null : pipelineRun.data}
                    memory="places.${status.stack ?? ""}.${graph.job}"
                    onEdited=${onEdited}
                    onOutdated=${loaded.reload}
                  />
                `
              : html`<${Nothing} isAll=${graph.isAll} onShowAll=${() => setAll(true)} />`
        }
      </div>
    <//>
  `;
}

const Nothing = ({ isAll, onShowAll }) => html`
  <${Empty}
    icon="graph"
    title=${isAll ? "No jobs yet" : "No job starts another"}
    action=${
      isAll
        ? html`<${RoleButton} kind="primary" icon="plus" href=${links.create()}>Create a job<//>`
        : html`<${Button} onClick=${onShowAll}>Show jobs without edges<//>`
    }
  >
    Here you drag from one job to another, to have it run after the first.
  <//>
`;
