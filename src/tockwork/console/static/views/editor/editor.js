// Creating or changing a job: its schedule as a form, and all else as YAML.

import { get, jobPath } from "../../lib/api.js";
import { fateOfEdits } from "../../lib/definition.js";
import { useLoad } from "../../lib/loading.js";
import { leaveFor, links, useLeaveGuard } from "../../lib/router.js";
import { html, useEffect, useLayoutEffect, useTitle } from "../../lib/ui.js";
import { sentence } from "../../lib/words.js";
import { Button, CopyButton, Field } from "../../parts/controls.js";
import { Callout, Card, Heading, Page, Pending } from "../../parts/surfaces.js";
import { toast } from "../../parts/toasts.js";
import { NAME_RULE, useDraft, yamlOfRest } from "./draft.js";
import { Preview } from "./preview.js";
import { ScheduleForm } from "./schedule.js";
import { YamlBox } from "./yaml.js";

const STARTER = {
  description: "",
  schedule: { kind: "interval", every: "15m" },
  action: { kind: "shell", command: "echo Hello from Tockwork" },
};

/** Without `name` it makes a new job, which may start `like` another. */
export default function Editor({ name, query: { like } }) {
  useTitle(name ? `Edit ${name}` : "New job");
  async function load() {
    const model = (name ?? like) ? await get(jobPath(name ?? like)) : null;
    const definition = model?.definition ?? STARTER;
    return { job: name ? model : null, definition, yaml: await yamlOfRest(definition) };
  }
  const loaded = useLoad(load, [like]);
  if (!loaded.data || loaded.error) return html`<${Page}><${Pending} of=${loaded} /><//>`;
  return html`<${Form} key=${loaded.data} start=${loaded.data} onReload=${loaded.reload} />`;
}

function showSaved({ name, warnings }) {
  toast(`Saved ${name}.`);
  for (const { message } of warnings) toast(sentence(message), { tone: "warn" });
  leaveFor(links.job(name));
}

function showFirstProblem() {
  const first = document.querySelector(".editor :is([aria-invalid=true], .save-error)");
  first?.focus();
  if (first?.closest(".yaml"))
    document.querySelector(".yaml-problems").scrollIntoView({ block: "nearest" });
}

function Form({ start, onReload }) {
  const { job } = start;
  const draft = useDraft(start, showSaved);
  const { change, hasTrigger, problemsIn, saving } = draft;
  const isSavable = !job || draft.isChanged;
  const back = job ? links.job(job.name) : links.jobs();
  useLeaveGuard(draft.isChanged);
  useEffect(showFirstProblem, [draft.refused]);

  function submit(event) {
    event.preventDefault();
    if (isSavable) saving.start();
  }
  return html`
    <form class="page editor" novalidate onSubmit=${submit}>
      <${Heading}
        title=${job ? `Edit ${job.name}` : "New job"}
        trail=${[["Jobs", links.jobs()], ...(job ? [[job.name, back]] : [])]}
      />
      <div class="columns">
        <div class="stack">
          ${job ? html`<${Origin} origin=${job.origin} />` : html`<${Name} draft=${draft} />`}
          <${ScheduleForm}
            plan=${draft.plan}
            problems=${problemsIn("plan")}
            hasTrigger=${hasTrigger}
            onChange=${change("plan")}
          />
          <${Card} title="Action and everything else" note="as in a job file" flush>
            <${YamlBox}
              text=${draft.text}
              problems=${problemsIn("text")}
              onInput=${change("text")}
              onBlur=${draft.liftSchedule}
            />
          <//>
        </div>
        <aside class="stack">
          <${Preview} preview=${draft.preview} hasTrigger=${hasTrigger} />
          <div class="actions saving">
            <${Button} href=${back}>Cancel<//>
            <${Button} type="submit" kind="primary" busy=${saving.busy} disabled=${!isSavable}>
              ${job ? "Save changes" : "Create job"}
            <//>
          </div>
          <${draft.refused?.isStale ? Stale : NotSaved} draft=${draft} onReload=${onReload} />
        </aside>
      </div>
    </form>
  `;
}

function Origin({ origin }) {
  if (!origin) return null;
  const title = html`This job comes from <code>${origin.file}</code>`;
  return html`<${Callout} icon="file" title=${title}>${fateOfEdits(origin)}<//>`;
}

function Name({ draft }) {
  const [problem] = draft.problemsIn("name");
  useLayoutEffect(() => document.querySelector(".editor input").focus(), []);
  return html`
    <div class="card card-body">
      <${Field}
        label="Name"
        placeholder="nightly-report"
        hint=${NAME_RULE}
        error=${problem && sentence(problem.message)}
        value=${draft.name}
        onInput=${draft.change("name")}
      />
    </div>
  `;
}

function NotSaved({ draft }) {
  const reasons = draft.problemsIn(null).map(({ message }) => html`<p>${sentence(message)}</p>`);
  if (!reasons.length) return null;
  return html`<div class="save-error" tabindex="-1">
    <${Callout} tone="bad" title="Not saved">${reasons}<//>
  </div>`;
}

const Stale = ({ draft, onReload }) => html`
  <div class="save-error" tabindex="-1">
    <${Callout} tone="bad" title="Not saved: this job has changed">
      <p>It was changed or deleted after you opened it. Loading it again discards your edits.</p>
      <div class="actions">
        <${Button} onClick=${onReload}>Load the new version<//>
        <${CopyButton} text=${draft.text} what="your YAML" />
      </div>
    <//>
  </div>
`;
