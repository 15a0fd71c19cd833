// Nodes and edges. While one node is dragged, only it and its edges are drawn again.

import { classes, html, memo } from "../../lib/ui.js";
import { look, statesOfJob } from "../../lib/words.js";
import { Icon } from "../../parts/icon.js";
import { labelOf, shapeOf } from "./layout.js";
import { shareInWords } from "./pipeline-run.js";

const at = ({ x, y }) => `translate(${x}px, ${y}px)`;

function presentOf(job) {
  const states = statesOfJob(job);
  const state = states.includes("running") ? "running" : states[0];
  const cause = job.trigger ?? (job.nextRuns.length > 0 && "scheduled");
  return [state, [look(state).label, cause].filter(Boolean).join(" · ")];
}

/**
 * `part` is "selected", "target" or "barred", or nothing. With `share`, it shows what the job did
 * in a pipeline run, and not its present state.
 */
export const Node = memo(({ job, share, box, part, mayEdit }) => {
  const [state, words] = share ? [share.state, shareInWords(share)] : presentOf(job);
  const { icon, tone } = look(state);
  return html`
    <div
      class=${classes("node", `tone-${tone}`, state === "notRun" && "not-run", part)}
      role="button"
      tabindex="0"
      data-name=${job.name}
      style=${{ transform: at(box), width: `${box.width}px`, height: `${box.height}px` }}
    >
      <${Icon} name=${icon} />
      <strong class="clip">${job.name}</strong>
      <span class="clip" title=${words}>${words}</span>
      ${mayEdit && html`<span class="handle" title="Drag to the job that should run after this one" />`}
    </div>
  `;
});

const toneOf = ({ on }) => on === "failed" && "on-failure";

export const EdgeLine = memo(
  ({ route, source, target, isMoved, isLit }) => html`
    <path
      class=${classes("edge", toneOf(route.edge), isLit && "lit")}
      d=${shapeOf(route, source, target, isMoved).path}
      marker-end="url(#arrow)"
    />
  `,
);

export const EdgeLabel = memo(
  ({ route, source, target, isMoved, isLit, onOpen }) => html`
    <button
      class=${classes("edge-label", toneOf(route.edge), isLit && "lit")}
      data-source=${route.edge.source}
      aria-label="${route.edge.source} to ${route.edge.target}: ${labelOf(route.edge)}"
      style=${{ transform: `${at(shapeOf(route, source, target, isMoved).labelAt)} translate(-50%, -50%)` }}
      onClick=${() => onOpen(route.edge)}
    >
      ${labelOf(route.edge)}
    </button>
  `,
);

export const ArrowHead = () => html`
  <marker
    id="arrow"
    viewBox="0 0 8 8"
    refX="8"
    refY="4"
    markerWidth="8"
    markerHeight="8"
    markerUnits="userSpaceOnUse"
    orient="0"
  >
    <path d="M0 0.5L8 4L0 7.5z" />
  </marker>
`;
