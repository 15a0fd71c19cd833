// One job: how it has been doing, what comes next, and all that can be done to it.

import { get, jobPath } from "../../lib/api.js";
import { entriesOf, isAfterJobs } from "../../lib/definition.js";
import { FAST_POLL, SLOW_POLL, useLoad } from "../../lib/loading.js";
import { links, setQuery } from "../../lib/router.js";
import { html, useTitle } from "../../lib/ui.js";
import { hasFailed, sentence, statesOfJob } from "../../lib/words.js";
import { Code } from "../../parts/code.js";
import { Button, CopyButton } from "../../parts/controls.js";
import { openDialog } from "../../parts/dialog.js";
import { PauseButton, RunNowButton } from "../../parts/job-actions.js";
import { isUnderWay, RunList, StatusChoice } from "../../parts/run-list.js";
import { State, Tags } from "../../parts/state.js";
import { Callout, Card, Facts, Heading, Page, Pending } from "../../parts/surfaces.js";
import { Moment, NextRuns, Relative } from "../../parts/times.js";
import { Backfills } from "./backfills.js";
import { DurationChart, MOST_BARS } from "./chart.js";
import { BackfillDialog, DeleteDialog, RunDialog } from "./dialogs.js";
import { TriggerCard } from "./trigger.js";

const PAGE = 20;

export default function Job({ name, query: { status = "" } }) {
  useTitle(name);
  async function load() {
    const [job, { items }] = await Promise.all([
      get(jobPath(name)),
      get("runs", { job: name, limit: MOST_BARS }),
    ]);
    return { job, runs: items };
  }
  const loaded = useLoad(load, [], ({ runs }) =>
    runs.some(isUnderWay) ? 2 * FAST_POLL : SLOW_POLL,
  );
  if (!loaded.data || loaded.error?.status === 404)
    return html`<${Page}><${Pending} of=${loaded} /><//>`;

  const { job, runs } = loaded.data;
  const open = (dialog) => () => openDialog(html`<${dialog} job=${job} />`);
  return html`
    <${Page} kind="job-page">
      <${Heading}
        title=${name}
        trail=${[["Jobs", links.jobs()]]}
        beside=${statesOfJob(job).map((state) => html`<${State} state=${state} form="badge" />`)}
        below=${
          (job.description || job.tags.length > 0) &&
          html`
            <p class="description">
              ${job.description && html`<span>${job.description}</span>`}<${Tags}
                tags=${job.tags}
              />
            </p>
          `
        }
      >
        <${PauseButton} job=${job} />
        <${Button} icon="edit" shortcut="e" href=${links.edit(name)}>Edit<//>
        <${Button} shortcut="i" onClick=${open(RunDialog)}>Run with input…<//>
        <${RunNowButton} job=${job} />
      <//>
      <div class="columns">
        <div class="stack">
          <${HealthWarnings} job=${job} runs=${runs} />
          <${Backfills} job=${job} runs=${runs} />
          <${DurationChart} runs=${runs} />
          <${Card}
            title="History"
            tools=${html`<${StatusChoice} value=${status} onChange=${(chosen) => setQuery({ status: chosen })} />`}
            flush
          >
            <${RunList} job=${name} status=${status} limit=${PAGE} />
          <//>
        </div>
        <aside class="stack">
          ${
            job.trigger
              ? html`<${TriggerCard} job=${job} />`
              : html`<${Schedule} job=${job} onBackfill=${open(BackfillDialog)} />`
          }
          <${Pipeline} job=${job} />
          <${Definition} job=${job} onDelete=${open(DeleteDialog)} />
        </aside>
      </div>
    <//>
  `;
}

function HealthWarnings({ job, runs }) {
  const failure = job.trouble.includes("failing") && runs.find(hasFailed);
  const edit = html`<${Button} href=${links.edit(job.name)}>Edit the job<//>`;
  const warning = ({ message }) => html`
    <${Callout} tone="warn" title="Check its definition" action=${edit}>${sentence(message)}<//>
  `;
  const notice = ({ to, error, retryAt }) => html`
    <${Callout} tone="warn" title="A notice did not reach ${to}">
      ${error}${retryAt && html` Next try <${Relative} at=${retryAt} />.`}
    <//>
  `;
  return html`
    ${
      failure &&
      html`
        <${Callout}
          tone="bad"
          title=${html`Last failed <${Relative} at=${failure.finishedAt} />`}
          action=${html`<${Button} href=${links.run(failure.id)}>View run<//>`}
        >
          <pre class="brief">${failure.error}</pre>
        <//>
      `
    }
    ${
      job.trouble.includes("overdue") &&
      html`
        <${Callout} tone="warn" title="Overdue">
          A success is expected every ${job.definition.expectSuccessEvery}, and none has come.
        <//>
      `
    }
    ${job.warnings.map(warning)} ${job.unsentNotices.slice(0, 3).map(notice)}
  `;
}

function Schedule({ job, onBackfill }) {
  const isHeld = job.paused || !job.enabled;
  const isClocked = entriesOf(job.definition).some((entry) => !isAfterJobs(entry));
  const backfill = html`<${Button} kind="plain" icon="history" onClick=${onBackfill}>Backfill…<//>`;
  return html`
    <${Card} title="Schedule" tools=${isClocked && backfill}>
      <p class="sentence">${job.schedule}</p>
      ${job.nextRuns.length > 0 && html`<${NextRuns} times=${job.nextRuns} zone=${job.timezone} />`}
      ${
        isHeld &&
        html`
          <p class="faint">
            While the job is ${job.enabled ? "paused" : "disabled"}, only Run now starts it.
          </p>
        `
      }
    <//>
  `;
}

function Pipeline({ job: { name, parents, children, definition } }) {
  const list = (names) =>
    names.length > 0 &&
    html`<span class="names"
      >${names.map((one) => html`<a href=${links.job(one)}>${one}</a>`)}</span
    >`;
  const facts = [
    ["Runs after", list(parents)],
    ["Starts", list(children)],
    ["On failure", list(definition.onFailure ? [definition.onFailure] : [])],
  ];
  const graph = html`<${Button} kind="plain" icon="graph" href=${links.graph({ job: name })}
    >Show graph<//
  >`;
  return (
    facts.some(([, value]) => value) &&
    html`<${Card} title="Pipeline" tools=${graph}><${Facts} facts=${facts} /><//>`
  );
}

function Definition({ job, onDelete }) {
  const { origin } = job;
  const tools = html`
    <${CopyButton} text=${job.yaml} what="the definition" />
    <${Button}
      kind="plain"
      icon="plus"
      label="New job like this one"
      href=${links.create({ like: job.name })}
    />
    <${Button} kind="plain" icon="trash" label="Delete the job" onClick=${onDelete} />
  `;
  return html`
    <${Card} title="Definition" note="revision ${job.revision}" tools=${tools} flush>
      <${Code} text=${job.yaml} label="The definition as YAML" />
      <div class="card-body">
        <${Facts}
          facts=${[
            [
              "From",
              origin
                ? html`<code title=${origin.file}>${origin.file.split("/").at(-1)}</code
                    >${origin.edited && ", edited since"}`
                : "The console or the API",
            ],
            ["Changed", html`<${Moment} at=${job.updatedAt} />`],
          ]}
        />
      </div>
    <//>
  `;
}
