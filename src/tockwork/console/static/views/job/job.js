// One job: how it has been doing, what comes next, and all that can be done to it.

import { get, jobPath } from "../../lib/api.js";
import { entriesOf, isAfterJobs } from "../../lib/definition.js";
import { FAST_POLL, SLOW_POLL, useLoad } from "../../lib/loading.js";
import { links, setQuery } from "../../lib/router.js";
import { knownZone } from "../../lib/time.js";
import { html, useTitle } from "../../lib/ui.js";
import { jobOfRun, sentence, statesOfJob } from "../../lib/words.js";
import { Code } from "../../parts/code.js";
import { Button, CopyButton, RoleButton } from "../../parts/controls.js";
import { openDialog } from "../../parts/dialog.js";
import { PauseButton, RunNowButton } from "../../parts/job-actions.js";
import { isUnderWay, RunList, StatusChoice, untilNow } from "../../parts/run-list.js";
import { State, Tags } from "../../parts/state.js";
import { Callout, Card, Facts, Heading, Page, Pending } from "../../parts/surfaces.js";
import { Moment, NextRuns, Relative } from "../../parts/times.js";
import { Backfills } from "./backfills.js";
import { BulkDialog } from "./bulk.js";
import { DurationChart, MOST_BARS } from "./chart.js";
import { BackfillDialog, DeleteDialog, RunDialog } from "./dialogs.js";
import { TriggerCard } from "./trigger.js";

const PAGE = 20;

export default function Job({ name, query: { status = "" } }) {
  useTitle(name);
  async function load() {
    const [job, { items }] = await Promise.all([
      get(jobPath(name)),
      get("runs", { job: name, limit: MOST_BARS, ...untilNow() }),
    ]);
    return { job, runs: items };
  }
  const loaded = useLoad(load, [], ({ runs }) =>
    runs.some(isUnderWay) ? 2 * FAST_POLL : SLOW_POLL,
  );
  if (!loaded.data || loaded.error?.status === 404)
    return html`<${Page}><${Pending} of=${loaded} /><//>`;

  const { job, runs } = loaded.data;
  const open = (dialog) => () => openDialog(html`<${dialog} job=${job} status=${status} />`);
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
        <${RoleButton} icon="edit" shortcut="e" href=${links.edit(name)}>Edit<//>
        <${RoleButton} needs="run" shortcut="i" onClick=${open(RunDialog)}>Run with input…<//>
        <${RunNowButton} job=${job} />
      <//>
      <div class="columns">
        <div class="stack">
          <${HealthWarnings} job=${job} />
          <${Backfills}
            job=${name}
            zone=${knownZone(job.timezone)}
            news=${runs.flatMap((run) => (run.backfill ? [run.id, run.status] : [])).join()}
          />
          <${DurationChart} runs=${runs} />
          <${Card}
            title="History"
            note=${html`<${RoleButton} kind="plain" onClick=${open(BulkDialog)}>Rerun or cancel…<//>`}
            tools=${html`<${StatusChoice} value=${status} onChange=${(chosen) => setQuery({ status: chosen })} />`}
            flush
          >
            <${RunList} job=${name} status=${status} limit=${PAGE} zone=${job.timezone} />
          <//>
        </div>
        <aside class="stack">
          ${
            job.trigger
              ? html`<${TriggerCard} job=${job} />`
              : html`<${Schedule} job=${job} onBackfill=${open(BackfillDialog)} />`
          }
          <${Pipeline} job=${job} runs=${runs} />
          <${Definition} job=${job} onDelete=${open(DeleteDialog)} />
        </aside>
      </div>
    <//>
  `;
}

function HealthWarnings({ job }) {
  const failure = job.lastFailure;
  const edit = html`<${RoleButton} href=${links.edit(job.name)}>Edit the job<//>`;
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
  const keyed = useLoad(() => get(jobPath(job.name, "/schedules"), { limit: 1 }), []).data;
  const isHeld = job.paused || !job.enabled;
  const isClocked = entriesOf(job.definition).some((entry) => !isAfterJobs(entry));
  const backfill = html`<${RoleButton} kind="plain" icon="history" onClick=${onBackfill}
    >Backfill…<//
  >`;
  return html`
    <${Card} title="Schedule" tools=${isClocked && backfill}>
      <p class="sentence">${job.schedule}</p>
      ${keyed?.items.length > 0 && html`<p class="soft">It also runs on schedules by key, such as that of ${keyed.items[0].key}.</p>`}
      ${job.nextRuns.length > 0 && html`<${NextRuns} times=${job.nextRuns} zone=${job.timezone} />`}
      ${
        isHeld &&
        html`
          <p class="faint">
            While the job is ${job.enabled ? "paused" : "disabled"}, only Run now starts it.
          </p>
        `
      }
      <a class="link" href=${links.schedules(job.name)}>Schedules by key</a>
    <//>
  `;
}

function Pipeline({ job: { name, parents, children, definition }, runs }) {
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
  const first = parents.length && runs.length ? jobOfRun(runs[0].root) : name;
  const tools = html`
    <${Button} kind="plain" icon="grid" href=${links.grid(first)}>Show runs<//>
    <${Button} kind="plain" icon="graph" href=${links.graph({ job: name })}>Show graph<//>
  `;
  return (
    facts.some(([, value]) => value) &&
    html`<${Card} title="Pipeline" tools=${tools}><${Facts} facts=${facts} /><//>`
  );
}

function Definition({ job, onDelete }) {
  const { name, origin } = job;
  const tools = html`
    <${CopyButton} text=${job.yaml} what="the definition" />
    <${RoleButton}
      kind="plain"
      icon="plus"
      label="New job like this one"
      href=${links.create({ like: job.name })}
    />
    <${RoleButton} kind="plain" icon="trash" label="Delete the job" onClick=${onDelete} />
  `;
  return html`
    <${Card}
      title="Definition"
      note=${html`<a class="link" href=${links.revisions(name)}>revision ${job.revision}</a>`}
      tools=${tools}
      flush
    >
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
