// Where the camera looks: on opening, after Find, and when the graph is laid out anew.

import { useLayoutEffect, useRef } from "../../lib/ui.js";
import { middleOf } from "./camera.js";
import { boundsOf, pipelineOf } from "./layout.js";

/** Shows all of these boxes if they can be read at that size, and else their beginning. */
export function openOn(camera, boxes) {
  const leftmost = boxes.reduce((one, other) => (other.x < one.x ? other : one));
  camera.open(boundsOf(boxes), leftmost);
}

/** `boxes` has each node's, by name. Each new `sought` is a wish to see the job of that `name`. */
export function useViewpoint(camera, graph, boxes, { sought, selected }) {
  const before = useRef(null);

  // A new layout may put any pipeline anywhere, so the job being worked on keeps its place on screen.
  useLayoutEffect(() => {
    if (!before.current) return openOn(camera.current, [...boxes.values()]);
    const centre = middleOf(camera.current.sight());
    const remoteness = (name) => {
      const box = before.current.get(name);
      if (name === selected && camera.current.sees(box)) return -1;
      return Math.hypot(middleOf(box).x - centre.x, middleOf(box).y - centre.y);
    };
    const kept = [...boxes.keys()].filter((name) => before.current.has(name));
    const [anchor] = kept.sort((one, other) => remoteness(one) - remoteness(other));
    if (anchor) camera.current.follow(before.current.get(anchor), boxes.get(anchor));
    else openOn(camera.current, [...boxes.values()]);
  }, [graph]);
  useLayoutEffect(() => void (before.current = boxes));

  useLayoutEffect(() => {
    if (!boxes.has(sought.name)) return;
    openOn(
      camera.current,
      pipelineOf(sought.name, graph).map((name) => boxes.get(name)),
    );
    camera.current.reveal(boxes.get(sought.name));
  }, [sought]);
}
