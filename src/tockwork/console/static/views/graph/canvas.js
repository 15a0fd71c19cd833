// The graph as something to look around in, and to rearrange.

import { recall, remember } from "../../lib/memory.js";
import { go, links } from "../../lib/router.js";
import { useRole } from "../../lib/session.js";
import {
  classes,
  html,
  useCallback,
  useLayoutEffect,
  useMemo,
  useRef,
  useState,
} from "../../lib/ui.js";
import { Button } from "../../parts/controls.js";
import { openDialog } from "../../parts/dialog.js";
import { pickJob } from "../../parts/picker.js";
import { Camera, overlaps } from "./camera.js";
import { connect, EdgeDialog, upstreamOf } from "./edges.js";
import { listen } from "./gestures.js";
import { Inspector } from "./inspector.js";
import { arrange, boundsOf, curveThrough, outlet } from "./layout.js";
import { useLiveStates } from "./live.js";
import { ArrowHead, EdgeLabel, EdgeLine, Node } from "./shapes.js";
import { openOn, useViewpoint } from "./viewpoint.js";

const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const KEY_STEP = { node: 16, pan: 64 };

/**
 * Positions are remembered under `memory`. `pipelineRun`, if given, colours the nodes.
 * `onEdited` gets what undoes an edit, and `onOutdated` is called when someone else has made one.
 */
export function Canvas({ graph, sought, memory, pipelineRun, onEdited, onOutdated }) {
  const [frame, world, camera, latest] = [useRef(null), useRef(null), useRef(null), useRef(null)];
  const [moved, setMoved] = useState(() => new Map(recall(memory, [])));
  const [{ name: selected, isLow }, setSelection] = useState({});
  const [aim, setAim] = useState(null);
  const mayEdit = useRole("admin");

  const names = useMemo(() => graph.nodes.map((job) => job.name), [graph]);
  const arranged = useMemo(() => arrange(names, graph.edges), [graph]);
  const routesFrom = useMemo(
    () => Map.groupBy(arranged.routes, ({ edge }) => edge.source),
    [graph],
  );
  const barred = useMemo(() => aim && upstreamOf(aim.source, graph.edges), [aim?.source]);
  const boxes = new Map(
    [...arranged.places].map(([name, box]) => [
      name,
      moved.has(name) ? { ...box, ...moved.get(name) } : box,
    ]),
  );
  const boxOf = (name) => boxes.get(name);
  const nodeAt = (point) =>
    names.findLast((name) => overlaps(boxOf(name), { ...point, width: 0, height: 0 }));
  const inSight = () => names.filter((name) => camera.current.sees(boxOf(name)));
  const jobOf = useLiveStates(graph, inSight, onOutdated);

  /** The inspector opens in the other half from `level`, so never under the pointer. */
  function select(name, level) {
    const { top, height } = frame.current.getBoundingClientRect();
    setSelection({ name, isLow: level > top + height / 2 });
  }
  const nodeOf = (name) => frame.current.querySelector(`[data-name="${CSS.escape(name)}"]`);
  const levelOf = (element) => element.getBoundingClientRect().y + element.clientHeight / 2;
  function keep(places) {
    setMoved(places);
    remember(memory, [...places]);
  }
  /** Selecting the source keeps it in its place on screen. */
  const editedAt = (source) => (undo) => {
    if (nodeOf(source)) select(source, levelOf(nodeOf(source)));
    onEdited(undo);
  };
  const chooseTarget = (source) =>
    pickJob(`Run which job after ${source}?`, (job) => connect(source, job.name, editedAt(source)));
  const openEdge = useCallback(
    (edge) => openDialog(html`<${EdgeDialog} edge=${edge} onSaved=${editedAt(edge.source)} />`),
    [],
  );

  latest.current = {
    boxOf,
    move: (name, { x, y }) =>
      setMoved(new Map(moved).set(name, { x: Math.round(x), y: Math.round(y) })),
    aim: (source, point) => setAim({ source, point, target: nodeAt(point) }),
    click(kind, name, { pointerType, clientY }) {
      if (kind === "edge") chooseTarget(name);
      // Not every browser makes a double click of two taps.
      else if (name && name === selected && pointerType === "touch") go(links.job(name));
      else select(name, clientY);
    },
    drop(kind, name, point) {
      setAim(null);
      if (kind === "node") keep(moved);
      const target = kind === "edge" && nodeAt(point);
      if (target && target !== name) connect(name, target, editedAt(name));
    },
  };
  useLayoutEffect(() => {
    camera.current = new Camera(frame.current, world.current);
    return listen(camera.current, () => latest.current);
  }, []);
  useViewpoint(camera, graph, boxes, { sought, selected });
  useLayoutEffect(() => {
    if (boxes.has(sought.name)) select(sought.name, levelOf(nodeOf(sought.name)));
    if (sought.isFound) nodeOf(sought.name)?.focus();
  }, [sought]);
  // The label that had the focus may be gone.
  useLayoutEffect(() => {
    if (document.activeElement === document.body) nodeOf(selected)?.focus();
  }, [graph]);

  function onKeyDown(event) {
    const { name } = event.target.dataset;
    const [right, down] = ARROWS[event.key] ?? [];
    if (right !== undefined && name) {
      const { x, y } = boxOf(name);
      keep(new Map(moved).set(name, { x: x + right * KEY_STEP.node, y: y + down * KEY_STEP.node }));
    } else if (right !== undefined) camera.current.pan(-right * KEY_STEP.pan, -down * KEY_STEP.pan);
    else if (event.key === "Enter" && name) go(links.job(name));
    else if (event.key === "Escape") select(null);
    else return;
    event.preventDefault();
  }
  function onFocusIn({ target }) {
    if (target === frame.current || !target.matches(":focus-visible")) return;
    camera.current.reveal(camera.current.boxOf(target));
    select(target.dataset.name ?? target.dataset.source, levelOf(target));
  }
  function onDblClick({ target }) {
    const name = target.closest(".node")?.dataset.name;
    if (name) go(links.job(name));
  }
  function tidy() {
    keep(new Map([...moved].filter(([name]) => !arranged.places.has(name))));
    openOn(camera.current, [...arranged.places.values()]);
  }

  const partOf = (name) => {
    if (aim && name !== aim.source && barred.has(name)) return "barred";
    return name === aim?.target ? "target" : name === selected ? "selected" : null;
  };
  const edges = (Shape, routes = []) =>
    routes.map((route) => {
      const { source, target } = route.edge;
      return html`
        <${Shape}
          key="${source} ${target} ${route.lane}"
          route=${route}
          source=${boxOf(source)}
          target=${boxOf(target)}
          isMoved=${moved.has(source) || moved.has(target)}
          isLit=${source === selected || target === selected}
          onOpen=${openEdge}
        />
      `;
    });
  // Each node is followed by the edges that leave it, which is the order that Tab takes.
  const nodeAndLabels = (name) => html`
    <${Node}
      key=${name}
      job=${jobOf(name)}
      share=${pipelineRun?.shareOf(name)}
      box=${boxOf(name)}
      part=${partOf(name)}
      mayEdit=${mayEdit}
    />
    ${edges(EdgeLabel, routesFrom.get(name))}
  `;
  return html`
    <div
      class=${classes("canvas", pipelineRun && "coloured")}
      ref=${frame}
      role="group"
      aria-label="Graph of jobs"
      tabindex="0"
      onKeyDown=${onKeyDown}
      onFocusIn=${onFocusIn}
      onDblClick=${onDblClick}
    >
      <div class="world" ref=${world}>
        <svg class="wires" aria-hidden="true">
          <${ArrowHead} />
          <g>${edges(EdgeLine, arranged.routes)}</g>
          ${aim && html`<path class="edge lit drawn" d=${curveThrough([outlet(boxOf(aim.source)), aim.point])} />`}
        </svg>
        ${names.map(nodeAndLabels).flat(2)}
      </div>
    </div>
    <div class="card graph-tools">
      <${Button}
        kind="plain"
        icon="plus"
        label="Zoom in"
        shortcut="+"
        onClick=${() => camera.current.zoomBy(1.25)}
      />
      <${Button}
        kind="plain"
        icon="minus"
        label="Zoom out"
        shortcut="-"
        onClick=${() => camera.current.zoomBy(0.8)}
      />
      <${Button}
        kind="plain"
        icon="fit"
        label="Fit to the window"
        shortcut="f"
        onClick=${() => camera.current.fit(boundsOf([...boxes.values()]))}
      />
      <${Button} kind="plain" disabled=${!names.some((name) => moved.has(name))} onClick=${tidy}
        >Tidy up<//
      >
    </div>
    ${
      names.includes(selected)
        ? html`<${Inspector}
            job=${jobOf(selected)}
            share=${pipelineRun?.shareOf(selected)}
            isAbove=${isLow}
            onConnect=${() => chooseTarget(selected)}
          />`
        : mayEdit &&
          html`<p class="graph-hint faint">
            Drag from the dot on a job to another job, and that one runs after it.
          </p>`
    }
  `;
}
