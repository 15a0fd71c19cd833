// The limits that jobs share: what takes each up, and who waits for it.

import { get } from "../../lib/api.js";
import { SLOW_POLL, useLoad } from "../../lib/loading.js";
import { links } from "../../lib/router.js";
import { html, useTitle } from "../../lib/ui.js";
import { counted, jobOfRun } from "../../lib/words.js";
import { State } from "../../parts/state.js";
import { Card, Empty, Heading, Page, Pending } from "../../parts/surfaces.js";

const RUNS_PER_POLL = 200;

const waitingFor = (limit) => limit.waiting.reduce((sum, { count }) => sum + count, 0);

/** The server counts the waiting runs one by one, so long queues are asked for less often. */
function pace({ items }) {
  const waiting = items.reduce((sum, limit) => sum + waitingFor(limit), 0);
  return SLOW_POLL * Math.max(1, waiting / RUNS_PER_POLL);
}

export default function Limits() {
  useTitle("Limits");
  const loaded = useLoad(() => get("limits"), [], pace);
  const limits = loaded.data?.items;
  return html`
    <${Page}>
      <${Heading} title="Limits" />
      <div class="stack">
        ${!limits && html`<div class="card"><${Pending} of=${loaded} /></div>`}
        ${
          limits?.length === 0 &&
          html`<div class="card">
            <${Empty} icon="hourglass" title="No shared limits"
              >Jobs that call the same service can share a rate or a number of places. Name those
              under <code>settings.limits</code> in a job file.<//
            >
          </div>`
        }
        ${limits?.map((limit) => html`<${Limit} key=${limit.name} limit=${limit} />`)}
      </div>
    <//>
  `;
}

function Limit({ limit }) {
  const { name, rate, concurrency, running, waiting, truncated } = limit;
  const summary = [
    rate && `at most ${rate}`,
    concurrency && `${running.length} of ${counted(concurrency, "place")} taken`,
    `${waitingFor(limit).toLocaleString()}${truncated ? "+" : ""} waiting`,
  ];
  const line = (status, job, runs, count) => html`
    <li>
      <${State} state=${status} form="mark" />
      <a class="clip" href=${links.job(job)}>${job}</a>
      <a class="faint link" href=${count === 1 ? links.run(runs[0]) : links.runs({ job, status })}
        >${count.toLocaleString()} ${status === "queued" ? "waiting" : status}</a
      >
    </li>
  `;
  return html`
    <${Card} title=${name}>
      <p class="soft">${summary.filter(Boolean).join(" · ")}</p>
      <ul class="lines">
        ${[...Map.groupBy(running, jobOfRun)].map(([job, runs]) => line("running", job, runs, runs.length))}
        ${waiting.map(({ job, runs, count }) => line("queued", job, runs, count))}
      </ul>
    <//>
  `;
}
