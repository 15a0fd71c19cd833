// The graph as something to look around in, and to rearrange.

import { getJobs } from "../../lib/api.js";
import { SLOW_POLL, useLoad } from "../../lib/loading.js";
import { recall, remember } from "../../lib/memory.js";
import { go, links } from "../../lib/router.js";
import { html, useCallback, useLayoutEffect, useMemo, useRef, useState } from "../../lib/ui.js";
import { Button } from "../../parts/controls.js";
import { openDialog } from "../../parts/dialog.js";
import { pickJob } from "../../parts/picker.js";
import { Camera } from "./camera.js";
import { connect, EdgeDialog, upstreamOf } from "./edges.js";
import { listen } from "./gestures.js";
import { Inspector } from "./inspector.js";
import { arrange, boundsOf, curveThrough, NODE, outlet } from "./layout.js";
import { ArrowHead, EdgeLabel, EdgeLine, Node } from "./shapes.js";

const MOST_POLLED = 240;
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const KEY_STEP = { node: 16, pan: 64 };

const overlaps = (place, box) =>
  place.x + NODE.width >= box.x &&
  place.x <= box.x + box.width &&
  place.y + NODE.height >= box.y &&
  place.y <= box.y + box.height;

/** Positions are remembered under `memory`. `onChanged` loads the graph again. */
export function Canvas({ graph, focus, memory, onChanged }) {
  const [frame, world, camera, latest] = [useRef(null), useRef(null), useRef(null), useRef(null)];
  const [moved, setMoved] = useState(() => new Map(recall(memory, [])));
  const [selected, select] = useState(focus);
  const [aim, setAim] = useState(null);

  const names = useMemo(() => graph.nodes.map((job) => job.name), [graph]);
  const arranged = useMemo(() => arrange(names, graph.edges), [graph]);
  const barred = useMemo(() => aim && upstreamOf(aim.source, graph.edges), [aim?.source]);
  const placeOf = (name) => moved.get(name) ?? arranged.places.get(name);
  const nodeAt = (point) =>
    names.findLast((name) => overlaps(placeOf(name), { ...point, width: 0, height: 0 }));
  const bounds = () => boundsOf(names.map(placeOf));
  const jobOf = useLiveStates(graph, () => {
    const sight = camera.current.sight();
    return names.filter((name) => overlaps(latest.current.placeOf(name), sight));
  });

  function open(places) {
    const leftmost = places.reduce((one, other) => (other.x < one.x ? other : one));
    camera.current.open(boundsOf(places), leftmost);
  }
  function keep(places) {
    setMoved(places);
    remember(memory, [...places]);
  }
  const chooseTarget = (source) =>
    pickJob(`Run which job after ${source}?`, (job) => connect(source, job.name, onChanged));
  const openEdge = useCallback(
    (edge) => openDialog(html`<${EdgeDialog} edge=${edge} onSaved=${onChanged} />`),
    [],
  );

  latest.current = {
    placeOf,
    move: (name, { x, y }) =>
      setMoved(new Map(moved).set(name, { x: Math.round(x), y: Math.round(y) })),
    aim: (source, point) => setAim({ source, point, target: nodeAt(point) }),
    click: (kind, name) => (kind === "edge" ? chooseTarget(name) : select(name)),
    drop(kind, name, point) {
      setAim(null);
      if (kind === "node") keep(moved);
      const target = kind === "edge" && nodeAt(point);
      if (target && target !== name) connect(name, target, onChanged);
    },
  };
  useLayoutEffect(() => {
    camera.current = new Camera(frame.current, world.current);
    open(names.map(placeOf));
    return listen(camera.current, () => latest.current);
  }, []);
  useLayoutEffect(() => {
    if (!names.includes(focus)) return;
    select(focus);
    camera.current.reveal({ ...placeOf(focus), ...NODE });
  }, [focus, names.includes(focus)]);

  function onKeyDown(event) {
    const { name } = event.target.dataset;
    const [right, down] = ARROWS[event.key] ?? [];
    if (right !== undefined && name) {
      const { x, y } = placeOf(name);
      keep(new Map(moved).set(name, { x: x + right * KEY_STEP.node, y: y + down * KEY_STEP.node }));
    } else if (right !== undefined) camera.current.pan(-right * KEY_STEP.pan, -down * KEY_STEP.pan);
    else if (event.key === "Enter" && name) go(links.job(name));
    else if (event.key === "Escape") select(null);
    else return;
    event.preventDefault();
  }
  function onFocusIn({ target }) {
    const { name } = target.dataset;
    if (!name || !target.matches(":focus-visible")) return;
    select(name);
    camera.current.reveal({ ...placeOf(name), ...NODE });
  }
  function onDblClick({ target }) {
    const name = target.closest(".node")?.dataset.name;
    if (name) go(links.job(name));
  }
  function tidy() {
    keep(new Map([...moved].filter(([name]) => !arranged.places.has(name))));
    open([...arranged.places.values()]);
  }

  const partOf = (name) => {
    if (aim && name !== aim.source && barred.has(name)) return "barred";
    return name === aim?.target ? "target" : name === selected ? "selected" : null;
  };
  const edges = (Shape) =>
    arranged.routes.map((route) => {
      const { source, target } = route.edge;
      return html`
        <${Shape}
          route=${route}
          source=${placeOf(source)}
          target=${placeOf(target)}
          isMoved=${moved.has(source) || moved.has(target)}
          isLit=${source === selected || target === selected}
          onOpen=${openEdge}
        />
      `;
    });
  return html`
    <div
      class="canvas"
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
          <g>${edges(EdgeLine)}</g>
          ${aim && html`<path class="edge lit drawn" d=${curveThrough([outlet(placeOf(aim.source)), aim.point])} />`}
        </svg>
        ${names.map((name) => html`<${Node} key=${name} job=${jobOf(name)} place=${placeOf(name)} part=${partOf(name)} />`)}
        ${edges(EdgeLabel)}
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
        onClick=${() => camera.current.fit(bounds())}
      />
      <${Button} kind="plain" disabled=${!names.some((name) => moved.has(name))} onClick=${tidy}
        >Tidy up<//
      >
    </div>
    ${
      names.includes(selected)
        ? html`<${Inspector} job=${jobOf(selected)} onConnect=${() => chooseTarget(selected)} />`
        : html`<p class="graph-hint faint">
            Drag from the dot on a job to another job, and that one runs after it.
          </p>`
    }
  `;
}

/** Polls the jobs that are in sight, and gives a function from a name to the latest of its job. */
function useLiveStates(graph, namesInSight) {
  async function load(previous) {
    if (!previous) return new Map(graph.nodes.map((job) => [job.name, job]));
    const fresh = await getJobs(namesInSight().slice(0, MOST_POLLED), 1);
    const changed = fresh.filter(
      (job) => JSON.stringify(job) !== JSON.stringify(previous.get(job.name)),
    );
    return new Map([...previous, ...changed.map((job) => [job.name, job])]);
  }
  const live = useLoad(load, [graph], SLOW_POLL / 2).data;
  return (name) => live?.get(name) ?? graph.nodes.find((job) => job.name === name);
}
