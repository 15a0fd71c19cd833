// Two texts, compared line by line.

import { html } from "../lib/ui.js";

// Past this many pairs of lines, all that lies between the first and last change counts as changed.
const MOST_COMPARED = 4_000_000;
const CONTEXT = 3;

/** Lines that only `before` has are marked with a minus, and those only in `after` with a plus. */
export function Difference({ before, after, label = "Differences" }) {
  const lines = compare(...[before, after].map((text) => text.match(/.*\n|.+/g) ?? []));
  const isNearChange = (index) =>
    lines.slice(Math.max(0, index - CONTEXT), index + CONTEXT + 1).some(({ tag }) => tag !== "div");
  const line = ({ tag, text }, index) =>
    isNearChange(index)
      ? html`<${tag}>${text}<//>`
      : isNearChange(index + 1) && html`<div class="faint">…</div>`;
  if (before === after) return html`<p class="soft">There is no difference.</p>`;
  return html`<div class="difference" tabindex="0" role="group" aria-label=${label}>
    ${lines.map(line)}
  </div>`;
}

const tagged = (tag, lines) => lines.map((text) => ({ tag, text }));

function compare(old, fresh) {
  const most = Math.min(old.length, fresh.length);
  let [head, tail] = [0, 0];
  while (head < most && old[head] === fresh[head]) head++;
  while (head + tail < most && old.at(-1 - tail) === fresh.at(-1 - tail)) tail++;
  return [
    ...tagged("div", old.slice(0, head)),
    ...aligned(old.slice(head, old.length - tail), fresh.slice(head, fresh.length - tail)),
    ...tagged("div", old.slice(old.length - tail)),
  ];
}

/** Keeps their longest common subsequence. */
function aligned(old, fresh) {
  const lines = [];
  let [row, column] = [0, 0];
  if (old.length * fresh.length <= MOST_COMPARED) {
    const common = commonLengths(old, fresh);
    while (row < old.length && column < fresh.length) {
      if (old[row] === fresh[column]) {
        lines.push({ tag: "div", text: old[row++] });
        column++;
      } else if (common[row + 1][column] >= common[row][column + 1]) {
        lines.push({ tag: "del", text: old[row++] });
      } else lines.push({ tag: "ins", text: fresh[column++] });
    }
  }
  return [...lines, ...tagged("del", old.slice(row)), ...tagged("ins", fresh.slice(column))];
}

/** For each pair of places, how many lines the rests of the texts have in common. */
function commonLengths(old, fresh) {
  const common = Array.from({ length: old.length + 1 }, () => new Uint16Array(fresh.length + 1));
  for (let row = old.length - 1; row >= 0; row--) {
    for (let column = fresh.length - 1; column >= 0; column--) {
      common[row][column] =
        old[row] === fresh[column]
          ? common[row + 1][column + 1] + 1
          : Math.max(common[row + 1][column], common[row][column + 1]);
    }
  }
  return common;
}
