// Where nodes stand before anyone moves them, and how edges curve between them.

import { Graph, layout } from "../../vendor/dagre/dagre.esm.js";

const NODE = { width: 188, height: 52, aroundName: 58 };
const GAP = 44;
const LABEL = { height: 20, letter: 6.4, padding: 16, longest: 24 };
const WIDTH_TO_HEIGHT = 1.7;
// Past this, dagre's search for the fewest crossings takes seconds.
const MOST_EDGES_UNTANGLED = 300;

const ruler = document.createElement("canvas").getContext("2d");
const { fontSize } = getComputedStyle(document.documentElement);
ruler.font = `600 ${0.8125 * parseFloat(fontSize)}px ${getComputedStyle(document.body).fontFamily}`;

/** A node is as wide as its name needs, since names may differ anywhere. */
function sizeOf(name) {
  const needed = Math.ceil(ruler.measureText(name).width * 1.04) + NODE.aroundName;
  return { width: Math.max(NODE.width, needed), height: NODE.height };
}

export function labelOf({ kind, on, branch, forEach }) {
  if (kind !== "afterParent") return kind === "handler" ? "onFailure" : `all ${on}`;
  const shortened = branch?.length > LABEL.longest ? `${branch.slice(0, LABEL.longest)}…` : branch;
  return [on, shortened, forEach && "each"].filter(Boolean).join(" · ");
}

/**
 * Lays out each pipeline from left to right, and packs them in rows with the lone jobs last.
 * Gives the box of each node by name, and each edge with the points it passes.
 */
export function arrange(names, edges) {
  const groups = pipelines(names, edges);
  const blocks = groups.filter((group) => group.edges.length).map(arrangeOne);
  blocks.sort((one, other) => other.height - one.height || other.width - one.width);
  const lone = groups.filter((group) => !group.edges.length).map(({ names }) => names[0]);
  for (const name of lone) {
    const size = sizeOf(name);
    blocks.push({ ...size, places: [[name, { x: 0, y: 0, ...size }]], routes: [] });
  }

  const area = blocks.reduce((sum, block) => sum + (block.width + GAP) * (block.height + GAP), 0);
  const widest = Math.max(
    Math.sqrt(area * WIDTH_TO_HEIGHT),
    3 * (NODE.width + GAP),
    ...blocks.map((block) => block.width),
  );
  const places = new Map();
  const routes = [];
  let [left, top, bottom, wasLinked] = [0, 0, 0, false];
  for (const block of blocks) {
    const isLinked = block.routes.length > 0;
    if (left + block.width > widest || (wasLinked && !isLinked)) [left, top] = [0, bottom + GAP];
    const shift = ({ x, y, ...size }) => ({
      ...size,
      x: Math.round(x + left),
      y: Math.round(y + top),
    });
    for (const [name, place] of block.places) places.set(name, shift(place));
    for (const route of block.routes)
      routes.push({ ...route, through: route.through.map(shift), labelAt: shift(route.labelAt) });
    [left, bottom, wasLinked] = [
      left + block.width + GAP,
      Math.max(bottom, top + block.height),
      isLinked,
    ];
  }
  return { places, routes };
}

/** The names of all the jobs that edges join to this one. */
export function pipelineOf(name, { nodes, edges }) {
  const names = nodes.map((job) => job.name);
  return pipelines(names, edges).find((group) => group.names.includes(name)).names;
}

function pipelines(names, edges) {
  const groupOf = new Map(names.map((name) => [name, { names: [name], edges: [] }]));
  for (const edge of edges) {
    const ends = [groupOf.get(edge.source), groupOf.get(edge.target)];
    const [small, large] = ends.sort((one, other) => one.names.length - other.names.length);
    if (small !== large) {
      for (const name of small.names) groupOf.set(name, large);
      large.names.push(...small.names);
      large.edges.push(...small.edges);
    }
    large.edges.push(edge);
  }
  return [...new Set(groupOf.values())];
}

function arrangeOne({ names, edges }) {
  // Dagre keeps nodes in plain objects, where a job named "constructor" would not be safe.
  const ids = new Map(names.toSorted().map((name, index) => [name, `n${index}`]));
  const link = (edge, index) => ({
    v: ids.get(edge.source),
    w: ids.get(edge.target),
    name: `e${index}`,
  });
  const graph = new Graph({ multigraph: true });
  graph.setGraph({ rankdir: "LR", nodesep: 22, edgesep: 10, ranksep: 84, ranker: "tight-tree" });
  for (const [name, id] of ids) graph.setNode(id, sizeOf(name));
  edges.forEach((edge, index) => {
    const width = labelOf(edge).length * LABEL.letter + LABEL.padding;
    graph.setEdge(link(edge, index), { width, height: LABEL.height, labelpos: "c" });
  });
  layout(graph, { disableOptimalOrderHeuristic: edges.length > MOST_EDGES_UNTANGLED });

  const boxOf = ({ x, y, width, height }) => ({
    x: x - width / 2,
    y: y - height / 2,
    width,
    height,
  });
  const twins = Map.groupBy(edges, ({ source, target }) => `${source} ${target}`);
  const routes = edges.map((edge, index) => {
    const { points, x, y, width } = graph.edge(link(edge, index));
    // An edge runs level behind its label, so that it is plain whose label that is.
    const level = [
      { x: x - width / 2, y },
      { x: x + width / 2, y },
    ];
    const through = points.slice(1, -1).flatMap((point) => (point.x === x ? level : point));
    const alike = twins.get(`${edge.source} ${edge.target}`);
    const lane = alike.indexOf(edge) - (alike.length - 1) / 2;
    return { edge, lane, through, labelAt: { x, y } };
  });
  const { width, height } = graph.graph();
  return {
    width,
    height,
    routes,
    places: [...ids].map(([name, id]) => [name, boxOf(graph.node(id))]),
  };
}

export const outlet = ({ x, y, width, height }) => ({ x: x + width, y: y + height / 2 });
export const inlet = ({ x, y, height }) => ({ x, y: y + height / 2 });

/** A curve that is level at each of the points. One that must go backwards swings out first. */
export function curveThrough([first, ...others]) {
  let path = `M${first.x} ${first.y}`;
  let from = first;
  for (const to of others) {
    const reach = to.x >= from.x ? (to.x - from.x) / 2 : Math.min(120, 30 + (from.x - to.x) / 2);
    path += `C${from.x + reach} ${from.y} ${to.x - reach} ${to.y} ${to.x} ${to.y}`;
    from = to;
  }
  return path;
}

/** An edge's path and its label's place. The planned route holds while neither end has moved. */
export function shapeOf(route, source, target, isMoved) {
  const [from, to] = [outlet(source), inlet(target)];
  if (!isMoved) return { path: curveThrough([from, ...route.through, to]), labelAt: route.labelAt };
  const labelAt = {
    x: (from.x + to.x) / 2,
    y: (from.y + to.y) / 2 + route.lane * (LABEL.height + 4),
  };
  return { path: curveThrough(route.lane ? [from, labelAt, to] : [from, to]), labelAt };
}

export function boundsOf(boxes) {
  const [x, y] = [Math.min(...boxes.map((box) => box.x)), Math.min(...boxes.map((box) => box.y))];
  return {
    x,
    y,
    width: Math.max(...boxes.map((box) => box.x + box.width)) - x,
    height: Math.max(...boxes.map((box) => box.y + box.height)) - y,
  };
}
