// The keyboard. A control takes a key by carrying `data-key`, and a row's link carries `data-row`.

import { go, links } from "../lib/router.js";
import { html, useLayoutEffect } from "../lib/ui.js";
import { Dialog, openDialog } from "../parts/dialog.js";
import { pickJob } from "../parts/picker.js";

const COMMAND = /Mac|iPhone|iPad/.test(navigator.userAgent) ? "⌘" : "Ctrl";
export const FIND_KEY = `${COMMAND} K`;

const PLACES = { j: links.jobs, r: links.runs, g: links.graph, t: links.timeline, l: links.limits };

const HELP = {
  Anywhere: [
    [FIND_KEY, "Go to a job"],
    ["G J", "Jobs"],
    ["G R", "Runs"],
    ["G G", "Graph"],
    ["G T", "Timeline"],
    ["G L", "Limits"],
    ["?", "This list"],
  ],
  Lists: [
    ["/", "Search"],
    ["T", "Filter by tag"],
    ["J K", "Next or previous row"],
    ["Enter", "Open the row"],
    ["[ ]", "Previous or next page"],
    ["N", "New job"],
  ],
  "A job, or its row": [
    ["Shift R", "Run now"],
    ["Shift P", "Pause or resume"],
    ["I", "Run with input"],
    ["E", "Edit"],
    [`${COMMAND} Enter`, "Save, or send a form"],
  ],
  Graph: [
    ["+ -", "Zoom"],
    ["F", "Fit to the window"],
    ["← ↑ ↓ →", "Move a job, or pan"],
    ["C", "Connect to another job"],
    ["U", "Undo the last change to an edge"],
    ["Enter", "Open the job"],
  ],
};

export const findJob = () => pickJob("Go to a job", (job) => go(links.job(job.name)));

export function showShortcuts() {
  const line = ([keys, meaning]) => html`
    <div>
      <dt>${meaning}</dt>
      <dd>${keys.split(" ").map((key) => html`<kbd>${key}</kbd>`)}</dd>
    </div>
  `;
  const group = ([title, lines]) =>
    html`<section>
      <h3>${title}</h3>
      <dl>${lines.map(line)}</dl>
    </section>`;
  openDialog(html`
    <${Dialog} title="Keyboard shortcuts" kind="wide">
      <div class="shortcuts">${Object.entries(HELP).map(group)}</div>
    <//>
  `);
}

export function useShortcuts() {
  useLayoutEffect(() => {
    let previous = null;
    function onKeyDown(event) {
      const isGoing = previous === "g";
      previous = isGoing || isTyping(event) ? null : event.key;
      if (!event.defaultPrevented && handle(event, isGoing)) event.preventDefault();
    }
    addEventListener("keydown", onKeyDown);
    return () => removeEventListener("keydown", onKeyDown);
  }, []);
}

const isTyping = ({ target }) =>
  target.matches("textarea, select, input:not([type=radio], [type=checkbox])");

/** Returns whether the key was handled. */
function handle(event, isGoing) {
  const { key, target } = event;
  const dialog = document.querySelector("dialog");
  // AltGr, which some layouts need for brackets, is reported as Ctrl and Alt together.
  if (event.metaKey || (event.ctrlKey && !event.altKey)) {
    const form = (dialog ?? document).querySelector("form");
    if (key === "k" && !dialog) findJob();
    else if ((key === "Enter" || key === "s") && form) form.requestSubmit();
    else return false;
    return true;
  }
  if (dialog) return false;
  if (target.type === "search" && (key === "ArrowDown" || key === "Enter")) {
    leaveForResults(target);
    return true;
  }
  if (isTyping(event)) return false;
  if (isGoing && Object.hasOwn(PLACES, key)) {
    go(PLACES[key]());
    return true;
  }
  const isOnRow = target.matches("[data-row]");
  if (key === "j" || (isOnRow && key === "ArrowDown")) return moveAmongRows(1);
  if (key === "k" || (isOnRow && key === "ArrowUp")) return moveAmongRows(-1);
  // Caps Lock must not turn a harmless letter into one that starts a job.
  return !event.repeat && press(event.shiftKey ? key : key.toLowerCase(), target.closest("tr"));
}

/** The rows on screen may still be those from before the search, and the next key acts on one. */
function leaveForResults(box) {
  if (document.activeElement !== box) return;
  if (document.querySelector(".rows[aria-busy=true]"))
    requestAnimationFrame(() => leaveForResults(box));
  else moveAmongRows(1);
}

function moveAmongRows(step) {
  const rows = [...document.querySelectorAll("[data-row]")];
  const place = rows.findIndex((link) => link.closest("tr").contains(document.activeElement));
  rows[Math.max(0, place + step)]?.focus();
  return rows.length > 0;
}

/** The control in the focused row, or else one that is in no row. */
function press(key, row) {
  const offered = [...document.querySelectorAll(`[data-key="${CSS.escape(key)}"]`)];
  const control =
    offered.find((one) => row?.contains(one)) ?? offered.find((one) => !one.closest("tr"));
  if (control?.matches("input")) control.select();
  else control?.click();
  return Boolean(control);
}
