// Past and planned runs across jobs, so that pile-ups show.

import { get } from "../../lib/api.js";
import { useLoad, useSettled } from "../../lib/loading.js";
import { links, setQuery } from "../../lib/router.js";
import { clockTime, dayAndTime, millis } from "../../lib/time.js";
import { html, useTitle } from "../../lib/ui.js";
import { counted } from "../../lib/words.js";
import { Button, Choice, SearchBox } from "../../parts/controls.js";
import { Callout, Empty, Heading, Page, Pending } from "../../parts/surfaces.js";
import { Chart } from "./chart.js";
import { showPlanned } from "./planned.js";
import { scaleOf, sum } from "./scale.js";

/** For each time span in hours, the minutes in a bucket. */
const BUCKETS = { 1: 1, 6: 5, 24: 15 };
const REACHES = Object.keys(BUCKETS).map((hours) => [hours, `±${hours} h`]);
const ROWS = 50;

export default function Timeline({ query }) {
  useTitle("Timeline");
  const { search = "" } = query;
  const hours = Object.hasOwn(BUCKETS, query.hours) ? query.hours : "24";
  const sought = useSettled(search.trim(), 300);
  // Counting reads every run of the period and every schedule, so no timer repeats it.
  const load = async () => {
    const query = { hours, bucketMinutes: BUCKETS[hours], search: sought, rows: ROWS };
    return { ...(await get("timeline", query)), search: sought };
  };
  const loaded = useLoad(load, [hours, sought]);
  const { data } = loaded;

  return html`
    <${Page}>
      <${Heading}
        title="Timeline"
        beside=${data && html`<span class="count">as of ${clockTime(data.now)}</span>`}
      >
        <${SearchBox}
          label="Search jobs"
          value=${search}
          onInput=${(text) => setQuery({ search: text })}
        />
        <${Choice}
          label="Hours back and ahead"
          options=${REACHES}
          value=${hours}
          onChange=${(chosen) => setQuery({ hours: chosen })}
        />
        <${Button} icon="again" label="Count again" busy=${loaded.stale} onClick=${loaded.reload} />
      <//>
      ${
        !data
          ? html`<div class="card"><${Pending} of=${loaded} rows=${8} /></div>`
          : data.jobs
            ? html`
                <div class="stack" aria-busy=${loaded.stale}>
                  <${Figures} timeline=${data} />
                  <${Gaps} timeline=${data} />
                  <${Chart} key=${[data.now, data.start, data.search].join()} timeline=${data} />
                </div>
              `
            : html`<div class="card"><${Nothing} isFiltered=${Boolean(sought)} /></div>`
      }
    <//>
  `;
}

function Figures({ timeline }) {
  const { runs, failed, planned } = timeline.total;
  const most = Math.max(...planned);
  const { periodOf, size } = scaleOf(timeline);
  const { search } = timeline;
  const peak = { ...periodOf(planned.indexOf(most)), search };
  const figure = (name, value, note) =>
    html`<div>
      <dt>${name}</dt>
      <dd>${value}${note && html`<span class="faint">${note}</span>`}</dd>
    </div>`;
  const failures = html`
    <a href=${links.runs({ status: "failed", search, by: "due", ...periodOf(0, size - 1) })}
      >${sum(failed).toLocaleString()}</a
    >
  `;
  return html`
    <dl class="card figures">
      ${figure("Runs so far", sum(runs).toLocaleString())}
      ${figure("Failed", sum(failed) ? failures : "0")}
      ${figure("Planned", sum(planned).toLocaleString())}
      ${figure(
        `Busiest ${timeline.bucketSeconds > 60 ? `${timeline.bucketSeconds / 60} minutes` : "minute"} ahead`,
        most
          ? html`<button class="link" onClick=${() => showPlanned(peak)}>
              ${counted(most, "run")}
            </button>`
          : "–",
        most > 0 && dayAndTime(peak.since),
      )}
    </dl>
  `;
}

function Gaps({ timeline: { start, completeFrom, plannedComplete } }) {
  const gaps = [
    millis(completeFrom) > millis(start) &&
      `Runs before ${dayAndTime(completeFrom)} were too many to count.`,
    !plannedComplete && "There are too many different schedules to count every planned run.",
  ].filter(Boolean);
  return gaps.length > 0 && html`<${Callout}>${gaps.join(" ")}<//>`;
}

const Nothing = ({ isFiltered }) => html`
  <${Empty} icon="bars" title=${isFiltered ? "No jobs match" : "Nothing in this period"}>
    ${
      isFiltered
        ? "No job with that in its name has run or is planned in this period."
        : "Runs and planned runs of every job appear here, so that you can see where they pile up."
    }
  <//>
`;
