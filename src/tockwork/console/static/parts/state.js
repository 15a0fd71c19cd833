// Showing the state of a job or a run.

import { links } from "../lib/router.js";
import { dayAndTime, duration, lengthOf } from "../lib/time.js";
import { classes, html } from "../lib/ui.js";
import { look, reasonInBrief } from "../lib/words.js";
import { Icon } from "./icon.js";

/** `form` is "badge", or "mark" for the icon alone. */
export function State({ state, form }) {
  const { label, icon, tone } = look(state);
  const isMark = form === "mark";
  return html`
    <span class=${classes("state", `tone-${tone}`, form)} title=${isMark ? label : undefined}>
      <${Icon} name=${icon} /><span class=${isMark ? "unseen" : undefined}>${label}</span>
    </span>
  `;
}

export function runInBrief(run) {
  const length = run.finishedAt && lengthOf(run);
  return [
    look(run.status).label,
    run.reason && reasonInBrief(run),
    dayAndTime(run.at, { seconds: true }),
    length !== null && duration(length),
  ]
    .filter(Boolean)
    .join(" · ");
}

/** The latest outcomes, oldest first. Failures stand taller, so colour is not needed. */
export function Strip({ runs, places }) {
  const tally = Map.groupBy(runs, (run) => look(run.status).label.toLowerCase());
  const summary = [...tally].map(([label, some]) => `${some.length} ${label}`).join(", ");
  const bar = (run) => html`
    <span
      class="outcome tone-${look(run.status).tone}"
      data-link=${links.run(run.id)}
      onPointerEnter=${(event) => (event.target.title = runInBrief(run))}
    />
  `;
  return html`
    <span class="strip" role="img" aria-label=${summary || "No runs yet"}>
      ${Array.from({ length: places - runs.length }, () => html`<span class="outcome" />`)}
      ${runs.toReversed().map(bar)}
    </span>
  `;
}

export const Tags = ({ tags }) =>
  tags.map((tag) => html`<a class="tag" href=${links.jobs({ tag })} tabindex="-1">${tag}</a>`);
