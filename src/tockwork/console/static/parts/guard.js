// Keeps a click from doing what it was not aimed at.

import { useLayoutEffect, useState } from "../lib/ui.js";

// Longer than a double click, and than a hand needs to stop.
const PAUSE = 600;

// The first half of a double click may close a dialog or open a view. The second half must not
// press whatever has then come under the pointer.
let firstPressed = null;
addEventListener(
  "click",
  (event) => {
    const control = event.target.closest("a, button, [data-link]");
    if (event.detail <= 1) firstPressed = control;
    else if (control && control !== firstPressed) swallow(event);
  },
  { capture: true },
);

// A dialog may close over anything, such as a checkbox or the graph, and two taps on different
// elements are not counted as a double click. So this goes by time and place.
const SAME_PLACE = 24;
let lastInDialog = null;
for (const type of ["pointerdown", "mousedown", "pointerup", "click", "dblclick"]) {
  addEventListener(type, keepToDialog, { capture: true });
}
// Whoever has typed or pasted something since is not in the middle of a double click.
addEventListener("input", (event) => event.inputType && (lastInDialog = null), { capture: true });

function keepToDialog(event) {
  const { type, timeStamp, x, y } = event;
  const dialog = event.target.closest("dialog");
  const isStray =
    lastInDialog &&
    lastInDialog.dialog !== dialog &&
    timeStamp - lastInDialog.timeStamp < PAUSE &&
    Math.hypot(x - lastInDialog.x, y - lastInDialog.y) < SAME_PLACE;
  if (isStray) swallow(event);
  else if (type === "pointerdown") lastInDialog = dialog && { dialog, timeStamp, x, y };
}

function swallow(event) {
  event.preventDefault();
  event.stopPropagation();
}

/**
 * Props for a button that changes something. It ignores the pointer for a moment after it appears
 * or its `meaning` changes, and everything for a moment after it was pressed. A key is aimed at a
 * meaning and not at a place, so keys work from the start.
 */
export function useGuard(meaning, onClick) {
  const [settledAs, settle] = useState(null);
  const [wasPressed, setPressed] = useState(false);
  useLayoutEffect(() => {
    const timer = setTimeout(() => {
      settle(meaning);
      setPressed(false);
    }, PAUSE);
    return () => clearTimeout(timer);
  }, [meaning, wasPressed]);

  const isNew = settledAs !== meaning;
  return {
    "aria-disabled": isNew || wasPressed || undefined,
    onKeyDown: (event) => event.repeat && event.key === "Enter" && event.preventDefault(),
    onClick(event) {
      if (wasPressed || event.detail > 1 || (isNew && event.detail)) return swallow(event);
      setPressed(true);
      onClick?.(event);
    },
  };
}
