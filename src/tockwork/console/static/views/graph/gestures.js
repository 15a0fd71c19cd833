// What a mouse, a pen or fingers do on the graph.

const SLACK = 4;

/**
 * Dragging the background pans, and two fingers or the wheel zoom. Dragging a node or its handle
 * calls `on().move` or `on().aim`, and then `on().drop`. Returns what ends the listening.
 */
export function listen(camera, on) {
  const { frame } = camera;
  const pointers = new Map();
  let drag = null;

  function press(event) {
    if (!pointers.size) drag = null;
    if (event.button !== 0 || event.target.closest(".edge-label")) return;
    pointers.set(event.pointerId, event);
    if (pointers.size > 1) return;
    const name = event.target.closest(".node")?.dataset.name;
    const kind = event.target.closest(".handle") ? "edge" : name ? "node" : "pan";
    const grip = name && difference(camera.pointOf(event), on().boxOf(name));
    drag = { kind, name, grip, start: event, isMoving: false };
  }

  function move(event) {
    const before = pointers.get(event.pointerId);
    if (!before) return;
    pointers.set(event.pointerId, event);
    if (!drag.isMoving && distance(event, drag.start) < SLACK) return;
    drag.isMoving = true;
    frame.setPointerCapture(event.pointerId);

    const other = [...pointers.values()].find((one) => one !== event);
    if (other)
      camera.zoomBy(distance(event, other) / distance(before, other), camera.pointOf(other));
    else if (drag.kind === "node")
      on().move(drag.name, difference(camera.pointOf(event), drag.grip));
    else if (drag.kind === "edge") on().aim(drag.name, camera.pointOf(event));
    else camera.pan(event.clientX - before.clientX, event.clientY - before.clientY);
  }

  function release(event) {
    if (!pointers.delete(event.pointerId) || pointers.size) return;
    if (event.type === "pointercancel") on().drop(null);
    else if (drag.isMoving) on().drop(drag.kind, drag.name, camera.pointOf(event));
  }

  // Not on release: a tap's click comes later, and would land on whatever the release had opened.
  function click(event) {
    if (drag && !drag.isMoving && event.detail) on().click(drag.kind, drag.name, drag.start);
  }

  function wheel(event) {
    event.preventDefault();
    const pixels = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : 20;
    // A pinch on a trackpad comes as small turns of the wheel, with Ctrl.
    const turn = Math.max(-25, Math.min(25, event.deltaY * pixels * (event.ctrlKey ? 1 : 0.2)));
    camera.zoomBy(Math.exp(-turn / 100), camera.pointOf(event));
  }

  const listening = new AbortController();
  const options = { signal: listening.signal, passive: false };
  frame.addEventListener("pointerdown", press, options);
  frame.addEventListener("click", click, options);
  frame.addEventListener("wheel", wheel, options);
  addEventListener("pointermove", move, options);
  addEventListener("pointerup", release, options);
  addEventListener("pointercancel", release, options);
  return () => listening.abort();
}

const difference = (one, other) => ({ x: one.x - other.x, y: one.y - other.y });
const distance = (one, other) =>
  Math.hypot(one.clientX - other.clientX, one.clientY - other.clientY) || 1;
