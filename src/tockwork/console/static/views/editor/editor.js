// Creating or changing a job, in forms and as YAML.

import { get, jobPath } from "../../lib/api.js";
import { fateOfEdits } from "../../lib/definition.js";
import { useLoad } from "../../lib/loading.js";
import { leaveFor, links, useLeaveGuard } from "../../lib/router.js";
import { useRole } from "../../lib/session.js";
import { html, useEffect, useLayoutEffect, useTitle } from "../../lib/ui.js";
import { sentence } from "../../lib/words.js";
import { Button, Field, GuardedButton } from "../../parts/controls.js";
import { Callout, Card, Empty, Heading, Page, Pending } from "../../parts/surfaces.js";
import { toast } from "../../parts/toasts.js";
import { bodyOf } from "./body.js";
import { NAME_RULE, useDraft } from "./draft.js";
import { Forms } from "./forms.js";
import { Preview } from "./preview.js";
import { Refusal } from "./refusal.js";
import { ScheduleForm } from "./schedule.js";
import { YamlBox } from "./yaml.js";

// Without a schedule, so that nothing runs by the clock unless someone chose that.
const STARTER = { action: { kind: "shell", command: "echo Hello from Tockwork" } };

/** Without `name` it makes a new job, which may start `like` another. */
export default function Editor({ name, query: { like } }) {
  useTitle(name ? `Edit ${name}` : "New job");
  const mayEdit = useRole("admin");
  async function load() {
    const model = (name ?? like) ? await get(jobPath(name ?? like)) : null;
    const definition = { ...(model?.definition ?? STARTER) };
    // A copy has no claim to the history of the job that its original was renamed from.
    if (!name) delete definition.renamedFrom;
    const [body, schema] = await Promise.all([bodyOf(definition), get("schema")]);
    return { [name ? "job" : "like"]: model, definition, body, schema };
  }
  const loaded = useLoad(load, [like]);
  if (!mayEdit) return html`<${Page}><${ReadOnly} name=${name} /><//>`;
  if (!loaded.data || loaded.error) return html`<${Page}><${Pending} of=${loaded} /><//>`;
  return html`<${Form} key=${loaded.data} start=${loaded.data} onReload=${loaded.reload} />`;
}

const backFrom = (name) => (name ? links.job(name) : links.jobs());

const ReadOnly = ({ name }) => html`
  <${Empty}
    icon="edit"
    title="Your token cannot change jobs"
    action=${html`<${Button} href=${backFrom(name)}>Go to ${name ?? "the jobs"}<//>`}
  >
    Sign in with an admin's token to create or edit one.
  <//>
`;

function showSaved({ name, warnings }, { isDone, comments }) {
  toast(isDone ? `Saved ${name}.` : `Saved ${name}, without anything that you changed since.`);
  for (const { message } of warnings) toast(sentence(message), { tone: "warn" });
  if (comments.length) toast("The comments in the YAML were not saved.", { tone: "warn" });
  if (isDone) leaveFor(links.job(name));
}

function showFirstProblem() {
  const first = document.querySelector(".editor :is([aria-invalid=true]:enabled, .save-error)");
  first?.focus();
  if (first?.closest(".yaml"))
    document.querySelector(".yaml-problems").scrollIntoView({ block: "nearest" });
}

/** Enter in a field would save a job that is half made. Ctrl Enter still saves. */
function ignoreEnter(event) {
  const isPlain = event.key === "Enter" && !event.ctrlKey && !event.metaKey;
  if (isPlain && event.target.matches("input, select")) event.preventDefault();
}

function Form({ start, onReload }) {
  const draft = useDraft(start, showSaved);
  const { job, body, change, problemsIn, saving } = draft;
  const isSavable = !job || draft.isChanged || Boolean(draft.refused?.unanswered);
  const hasTrigger = "trigger" in body.keys;
  useLeaveGuard(draft.isChanged);
  useEffect(() => void (draft.refused && showFirstProblem()), [draft.refused]);

  function submit(event) {
    event.preventDefault();
    if (isSavable) saving.start();
  }
  return html`
    <form class="page editor" novalidate onSubmit=${submit} onKeyDown=${ignoreEnter}>
      <${Heading}
        title=${job ? `Edit ${job.name}` : "New job"}
        trail=${[["Jobs", links.jobs()], ...(job ? [[job.name, links.job(job.name)]] : [])]}
      />
      <div class="columns">
        <div class="stack">
          ${job ? html`<${Origin} origin=${job.origin} />` : html`<${Name} draft=${draft} like=${start.like} />`}
          <${ScheduleForm}
            plan=${draft.plan}
            problems=${problemsIn("plan")}
            hasTrigger=${hasTrigger}
            onChange=${change("plan")}
          />
          <${Forms}
            schema=${start.schema}
            body=${body}
            unreadable=${draft.unreadable}
            problems=${problemsIn("body")}
            onChange=${change("body")}
          />
          <${Card} title="As in a job file" note="the forms above, and any other keys" flush>
            <${YamlBox} body=${body} problems=${problemsIn("body")} onChange=${change("body")} />
          <//>
        </div>
        <aside class="stack">
          <${Preview} preview=${draft.preview} hasTrigger=${hasTrigger} />
          ${body.comments.length > 0 && html`<${Comments} />`}
          <div class="actions saving">
            <${Button} href=${backFrom(job?.name)}>Cancel<//>
            <${GuardedButton}
              type="submit"
              kind="primary"
              busy=${saving.busy}
              disabled=${!isSavable}
            >
              ${job ? "Save changes" : "Create job"}
            <//>
          </div>
          <${Refusal} draft=${draft} onReload=${onReload} />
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

const Comments = () => html`
  <${Callout} tone="warn" title="The comments in the YAML will not be saved">
    <p>Move what you want to keep into the description.</p>
  <//>
`;

function Name({ draft, like }) {
  const [problem] = draft.problemsIn("name");
  useLayoutEffect(() => document.querySelector(".editor input").focus(), []);
  return html`
    <div class="card card-body">
      <${Field}
        label="Name"
        placeholder="nightly-report"
        hint=${NAME_RULE}
        error=${problem && sentence(problem.message)}
        readonly=${draft.saving.busy}
        value=${draft.name}
        onInput=${draft.change("name")}
      />
      ${like?.paused && html`<${Callout} icon="paused">It starts paused, as ${like.name} is.<//>`}
    </div>
  `;
}
