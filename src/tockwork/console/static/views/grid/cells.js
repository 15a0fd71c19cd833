// The grid itself. It is one stop for Tab, and the arrow keys move within it.

import { links } from "../../lib/router.js";
import { clockTime, day, hasSeconds } from "../../lib/time.js";
import { html, memo, useMemo } from "../../lib/ui.js";
import { countsInWords, look } from "../../lib/words.js";
import { runsIn } from "./columns.js";

const STEPS = { ArrowLeft: [0, -1], ArrowRight: [0, 1], ArrowUp: [-1, 0], ArrowDown: [1, 0] };

export function Cells({ grid, zone, chosen, onChoose }) {
  const { items } = grid;
  // Handlers, and jobs that have since left the pipeline, come last.
  const jobs = [...new Set([...grid.jobs, ...items.flatMap((one) => Object.keys(one.cells))])];
  const order = useMemo(() => jobs, [jobs.join()]);
  const stop = items.find((one) => one.root === chosen) ?? items[0];
  return html`
    <div
      class="grid"
      role="group"
      aria-label="Slots by jobs. The arrow keys move."
      onKeyDown=${move}
    >
      <div class="grid-jobs">
        <span />${order.map((job) => html`<a class="clip" href=${links.job(job)} title=${job} tabindex="-1">${job}</a>`)}
      </div>
      ${items.map(
        (column, place) => html`
          <${Column}
            key=${column.root}
            column=${column}
            jobs=${order}
            zone=${zone}
            repeatsDay=${place > 0 && dayOf(column, zone) === dayOf(items[place - 1], zone)}
            isChosen=${column.root === chosen}
            isStop=${column === stop}
            onChoose=${onChoose}
          />
        `,
      )}
    </div>
  `;
}

const dayOf = (column, zone) => day(column.scheduledFor, { zone });

const Column = memo(({ column, jobs, zone, repeatsDay, isChosen, isStop, onChoose }) => {
  const time = clockTime(column.scheduledFor, { zone, seconds: hasSeconds(column.scheduledFor) });
  const slot = `${dayOf(column, zone)}, ${time}`;
  const { label, tone } = look(column.status ?? "unread");
  function cell(job) {
    if (!Object.hasOwn(column.cells, job)) return html`<span />`;
    const { run, status, counts } = column.cells[job];
    const isMany = runsIn(counts) > 1;
    const words = isMany ? countsInWords(counts) : look(status).label;
    return html`<a
      class="cell tone-${look(status).tone} ${status}${isMany ? " many" : ""}"
      href=${links.run(run ?? column.root)}
      title="${job}, ${slot}: ${words}"
      tabindex="-1"
    />`;
  }
  return html`
    <div class="grid-column">
      <button
        class="tone-${tone}"
        aria-label="${slot}: ${label}"
        aria-pressed=${isChosen}
        tabindex=${isStop ? 0 : -1}
        onClick=${() => onChoose(column.root)}
      >
        <span>${repeatsDay ? time : slot}</span>
      </button>
      ${jobs.map(cell)}
    </div>
  `;
});

/** Goes on past places where a job has no run. */
function move(event) {
  if (!Object.hasOwn(STEPS, event.key) || event.altKey || event.metaKey) return;
  const [down, across] = STEPS[event.key];
  const columns = [...event.currentTarget.children];
  let column = columns.indexOf(event.target.parentElement);
  if (column < 0) return;
  let row = [...columns[column].children].indexOf(event.target);
  let next;
  do next = columns[(column += across)]?.children[(row += down)];
  while (next?.matches("span"));
  next?.focus();
  event.preventDefault();
}
