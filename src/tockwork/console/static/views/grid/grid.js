// A job's pipeline runs side by side: slots across, jobs down.

import { useLoad } from "../../lib/loading.js";
import { links, setQuery } from "../../lib/router.js";
import { dayAndTime, hasSeconds, knownZone } from "../../lib/time.js";
import { html, useTitle } from "../../lib/ui.js";
import { leadsBackfill, triggerInWords } from "../../lib/words.js";
import { Button } from "../../parts/controls.js";
import { PipelineButtons } from "../../parts/pipeline-actions.js";
import { State } from "../../parts/state.js";
import { Empty, Heading, Page, Pending } from "../../parts/surfaces.js";
import { Pager, usePaging } from "../../parts/table.js";
import { Backfills } from "../job/backfills.js";
import { Cells } from "./cells.js";
import { loadColumns, paceOf } from "./columns.js";

export default function Grid({ name, query: { run } }) {
  useTitle(`Pipeline runs of ${name}`);
  const paging = usePaging(name);
  const load = (previous) => loadColumns(name, paging.after, run, previous);
  const loaded = useLoad(load, [paging.after], paceOf);
  const grid = loaded.error?.status === 404 ? null : loaded.data;
  const zone = grid && knownZone(grid.timezone);
  const chosen = grid?.items.find((one) => one.root === run);
  const backfilled = grid?.items.map((one) => (one.trigger === "backfill" ? one.status : "")).join("");

  return html`
    <${Page}>
      <${Heading}
        title="Pipeline runs"
        trail=${[
          ["Jobs", links.jobs()],
          [name, links.job(name)],
        ]}
        beside=${grid && html`<span class="count">in ${zone}</span>`}
      >
        <${Button}
          icon="again"
          label="Read all again"
          busy=${loaded.stale}
          onClick=${loaded.reload}
        />
      <//>
      <div class="stack">
        <section class="card pipelines" aria-label="Pipeline runs">
          ${
            !grid
              ? html`<${Pending} of=${loaded} rows=${8} />`
              : grid.items.length || paging.number > 1
                ? html`
                    <${Chosen} job=${name} column=${chosen} zone=${zone} />
                    <${Cells} grid=${grid} zone=${zone} chosen=${run} onChoose=${choose} />
                    <${Pager} paging=${paging} page=${loaded} />
                  `
                : html`<${Empty} icon="grid" title="No pipeline runs yet"
                    >Each run that ${name} starts by itself gets a column here.<//
                  >`
          }
        </section>
        ${grid && html`<${Backfills} job=${name} zone=${zone} news=${backfilled} />`}
      </div>
    <//>
  `;
}

const choose = (root) => setQuery({ run: root });

function Chosen({ job, column, zone }) {
  if (!column) {
    return html`<header>
      <span class="faint">Choose a slot to repair it, or a cell to open its run.</span>
    </header>`;
  }
  const { root, status, cells } = column;
  const first = cells[job].status;
  return html`
    <header>
      <h2>
        ${dayAndTime(column.scheduledFor, { zone, seconds: hasSeconds(column.scheduledFor) })}
      </h2>
      <${State} state=${status ?? "unread"} form="badge" />
      <span class="faint">${triggerInWords(column.trigger)}</span>
      <div class="actions" key=${root}>
        <${PipelineButtons}
          stopsBackfill=${leadsBackfill({ ...column, status: first === "waiting" ? "running" : first })}
          run=${root}
          status=${status}
          counts=${Object.values(cells).map((cell) => cell.counts)}
        />
        <${Button} kind="plain" icon="graph" href=${links.graph({ job, run: root })}>Show graph<//>
      </div>
    </header>
  `;
}
