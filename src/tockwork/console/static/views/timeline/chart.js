// All runs as one histogram, and below it a lane for each job.

import { go, links } from "../../lib/router.js";
import { clockTime, dayAndTime } from "../../lib/time.js";
import { classes, html, memo, useMemo, useRef, useState } from "../../lib/ui.js";
import { counted } from "../../lib/words.js";
import { Button } from "../../parts/controls.js";
import { showPlanned } from "./planned.js";
import { barsPath, scaleOf, sum } from "./scale.js";

const KINDS = { ran: "Ran", failed: "Failed", skipped: "Skipped", planned: "Planned" };
const THINNEST = 2.5;
// As a share of the chart's width.
const FINGER = 0.06;

const percent = (share) => `${100 * share}%`;

const countsAt = ({ runs, failed, skipped, planned }, bucket) => ({
  ran: runs[bucket] - failed[bucket] - skipped[bucket],
  failed: failed[bucket],
  skipped: skipped[bucket],
  planned: planned[bucket],
});

const tallest = ({ runs, planned }) =>
  Math.max(1, ...runs.map((count, bucket) => count + planned[bucket]));

export function Chart({ timeline }) {
  const scale = useMemo(() => scaleOf(timeline), [timeline]);
  const ticks = useMemo(scale.ticks, [scale]);
  const [pointed, point] = useState(null);
  const isTouch = useRef(false);
  const { total, rows, jobs } = timeline;

  function locate(event) {
    const lane = event.target.closest(".lane-plot");
    if (!lane) return null;
    const { left, width } = lane.getBoundingClientRect();
    const bucket = Math.floor(((event.clientX - left) / width) * scale.size);
    const row = rows.find((one) => one.job === lane.dataset.job) ?? total;
    return { row, bucket: Math.max(0, Math.min(scale.size - 1, bucket)) };
  }
  const filterOf = ({ row, bucket }) => ({
    ...scale.periodOf(bucket),
    ...(row.job ? { job: row.job } : { search: timeline.search }),
  });
  function open(place) {
    if (place.row.runs[place.bucket]) go(links.runs({ ...filterOf(place), by: "due" }));
    else if (place.row.planned[place.bucket]) showPlanned(filterOf(place));
  }
  function onKeyDown(event) {
    const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    const bucket = pointed?.bucket ?? Math.floor(scale.shareOf(timeline.now) * scale.size);
    if (step) point({ row: total, bucket: (bucket + step + scale.size) % scale.size });
    else if (event.key === "Enter" && pointed) open(pointed);
  }
  function onClick(event) {
    const place = locate(event);
    if (!place) return;
    // A finger cannot hover, so its first tap reads a bar and its second opens it.
    const near = isTouch.current ? nearestBar(place, scale.size) : place;
    const isRead = near.row === pointed?.row && near.bucket === pointed.bucket;
    if (isTouch.current && !isRead) point(near);
    else open(near);
  }

  const cut = scale.shareOf(timeline.completeFrom);
  return html`
    <section class="card timeline" aria-label="Runs over time">
      <header>
        <p class="reading clip" aria-live="polite">
          ${pointed ? readingOf(pointed, scale) : html`<span class="faint">Point at a bar for its counts.</span>`}
        </p>
        <div class="actions for-fingers">
          <${Button} disabled=${!pointed?.row.runs[pointed.bucket]} onClick=${() => open(pointed)}
            >Open the runs<//
          >
          <${Button}
            disabled=${!pointed?.row.planned[pointed.bucket]}
            onClick=${() => showPlanned(filterOf(pointed))}
            >Open the planned<//
          >
        </div>
        <ul class="legend">
          ${Object.entries(KINDS).map(([kind, name]) => html`<li class=${kind}>${name}</li>`)}
        </ul>
      </header>
      <div
        class="lanes"
        onPointerDown=${(event) => (isTouch.current = event.pointerType === "touch")}
        onPointerMove=${(event) => event.pointerType === "touch" || point(locate(event))}
        onPointerLeave=${(event) => event.pointerType === "touch" || point(null)}
        onClick=${onClick}
      >
        <div class="lanes-grid" aria-hidden="true">
          ${cut > 0 && html`<div class="uncounted" style=${{ width: percent(cut) }} />`}
          ${ticks.map(
            ({ share, label, isDay, isMajor }) => html`
              <div
                class=${classes("tick", isDay && "day", !isMajor && "minor")}
                style=${{ left: percent(share) }}
              >
                <span>${label}</span>
              </div>
            `,
          )}
          ${
            pointed &&
            html`
              <div
                class="pointer"
                style=${{ left: percent(pointed.bucket / scale.size), width: percent(1 / scale.size) }}
              />
            `
          }
          <div class="now" style=${{ left: percent(scale.shareOf(timeline.now)) }}>
            <span>Now</span>
          </div>
        </div>
        <div class="lane total">
          <div class="lane-name">
            <strong>All jobs</strong
            ><span class="faint">up to ${tallest(total).toLocaleString()} in a bar</span>
          </div>
          <div
            class="lane-plot"
            tabindex="0"
            role="group"
            aria-label="All jobs. The arrow keys read each bar, and Enter opens it."
            onKeyDown=${onKeyDown}
          >
            <${Histogram} counts=${total} />
          </div>
        </div>
        ${rows.map((row) => html`<${Lane} key=${row.job} row=${row} />`)}
      </div>
      ${
        jobs > rows.length &&
        html`
          <p class="card-note">
            These are the ${rows.length} with the most failures or runs, of ${counted(jobs, "job")}.
            Search for the others.
          </p>
        `
      }
    </section>
  `;
}

/** On a phone a bar is a pixel or two wide, so a tap near one counts. */
function nearestBar({ row, bucket }, size) {
  for (let distance = 0; distance <= size * FINGER; distance++) {
    const found = [bucket - distance, bucket + distance].find(
      (one) => row.runs[one] || row.planned[one],
    );
    if (found !== undefined) return { row, bucket: found };
  }
  return { row, bucket };
}

function readingOf({ row, bucket }, scale) {
  const counts = Object.entries(countsAt(row, bucket)).filter(([, count]) => count);
  const period = `${dayAndTime(scale.startOf(bucket))} to ${clockTime(scale.startOf(bucket + 1))}`;
  const words = counts.map(([kind, count]) => `${count.toLocaleString()} ${kind}`).join(", ");
  return html`<strong>${words || "Nothing"}</strong> · ${row.job ?? "all jobs"} · ${period}`;
}

const Plot = ({ size, extentOf, label }) => html`
  <svg viewBox="0 0 ${size} 100" preserveAspectRatio="none" role="img" aria-label=${label}>
    ${Object.keys(KINDS).map((kind) => html`<path class=${kind} d=${barsPath(size, (bucket) => extentOf(kind, bucket))} />`)}
  </svg>
`;

const summaryOf = ({ runs, failed, planned }) =>
  `${counted(sum(runs), "run")}, ${sum(failed)} failed, ${sum(planned)} planned`;

/** Stacked, with the failures at the bottom. A single run stays visible beside thousands. */
const Histogram = memo(({ counts }) => {
  const unit = 96 / tallest(counts);
  const order = ["failed", "ran", "skipped", "planned"];
  function extentOf(kind, bucket) {
    const own = countsAt(counts, bucket);
    const heightOf = (one) => own[one] && Math.max(THINNEST, own[one] * unit);
    const bottom = sum(order.slice(0, order.indexOf(kind)).map(heightOf));
    return [bottom, bottom + heightOf(kind)];
  }
  return html`<${Plot}
    size=${counts.runs.length}
    extentOf=${extentOf}
    label=${summaryOf(counts)}
  />`;
});

// A failure is the tallest mark and a skip the lowest, so colour is not needed to tell them.
const MARKS = { failed: [12, 88], ran: [32, 68], planned: [32, 68], skipped: [45, 55] };

const Lane = memo(({ row }) => {
  function extentOf(kind, bucket) {
    const own = countsAt(row, bucket);
    return kind === Object.keys(MARKS).find((one) => own[one]) ? MARKS[kind] : [0, 0];
  }
  return html`
    <div class="lane">
      <a class="lane-name clip" href=${links.job(row.job)} title=${row.job}>${row.job}</a>
      <div class="lane-plot" data-job=${row.job}>
        <${Plot} size=${row.runs.length} extentOf=${extentOf} label=${summaryOf(row)} />
      </div>
    </div>
  `;
});
