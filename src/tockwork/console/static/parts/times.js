// Times that keep themselves up to date.

import * as time from "../lib/time.js";
import { html } from "../lib/ui.js";

const explain = (at) => (event) => (event.currentTarget.title = time.exactTime(at));

export const Relative = ({ at }) => html`
  <time datetime=${at} onPointerEnter=${explain(at)}>${time.relative(at, time.now.use())}</time>
`;

export const Moment = ({ at, zone }) => html`
  <time datetime=${at} onPointerEnter=${explain(at)}>${time.slotTime(at, zone)}</time>
`;

const Elapsed = ({ run }) => {
  const length = time.lengthOf(run, time.now.use());
  return length < time.SECOND ? "0 s" : time.duration(length - (length % time.SECOND));
};

export function Length({ run }) {
  if (!run.startedAt) return html`<span class="faint">–</span>`;
  return run.finishedAt ? time.duration(time.lengthOf(run)) : html`<${Elapsed} run=${run} />`;
}

/** Coming runs in the job's zone, and in the viewer's where that reads differently. */
export function NextRuns({ times, zone }) {
  const seconds = times.some(time.hasSeconds);
  const own = time.knownZone(zone);
  const there = (at) => time.dayAndTime(at, { zone: own, seconds });
  const here = (at) => time.dayAndTime(at, { seconds });
  const differs = times.some((at) => there(at) !== here(at));
  const row = (at) => html`
    <tr>
      <td>${there(at)}</td>
      <td class="faint">${differs ? here(at) : html`<${Relative} at=${at} />`}</td>
    </tr>
  `;
  return html`
    <table class="next-runs" aria-label="Next runs">
      <thead>
        <tr>
          <th>${own}${!differs && html`<span class="faint"> · your time</span>`}</th>
          <th title=${differs ? time.viewerZone : undefined}>
            ${differs ? "Your time" : "Starts"}
          </th>
        </tr>
      </thead>
      <tbody>
        ${times.map(row)}
      </tbody>
    </table>
  `;
}
