// A job's run-time schedules, such as one for each customer.

import { get, getPage, jobPath, parseJson, put, readInput, remove } from "../../lib/api.js";
import { announceChange, SLOW_POLL, useLoad, useSettled } from "../../lib/loading.js";
import { links, setQuery } from "../../lib/router.js";
import { html, useState, useTitle } from "../../lib/ui.js";
import { jsonText } from "../../parts/code.js";
import { Button, Field, RoleButton, SearchBox } from "../../parts/controls.js";
import { FormDialog, openDialog } from "../../parts/dialog.js";
import { Empty, Heading, Page, Pending } from "../../parts/surfaces.js";
import { Pager, usePaging } from "../../parts/table.js";
import { Relative } from "../../parts/times.js";
import { toast } from "../../parts/toasts.js";

const PAGE = 50;

const pathOf = (job, key) => jobPath(job, `/schedules/-?key=${encodeURIComponent(key)}`);
const find = (job, key) =>
  get(pathOf(job, key)).catch((error) => (error.status === 404 ? null : Promise.reject(error)));

export default function Schedules({ name, query: { key = "" } }) {
  useTitle(`Schedules of ${name}`);
  const sought = useSettled(key, 300);
  const paging = usePaging(sought);
  const load = async () =>
    sought
      ? { items: [await find(name, sought)].filter(Boolean), next: null }
      : getPage(jobPath(name, "/schedules"), { limit: PAGE, after: paging.after });
  const page = useLoad(load, [sought, paging.after], 5 * SLOW_POLL);
  const add = () => openDialog(html`<${ScheduleDialog} job=${name} />`);
  return html`
    <${Page}>
      <${Heading}
        title="Schedules by key"
        trail=${[
          ["Jobs", links.jobs()],
          [name, links.job(name)],
        ]}
      >
        <${SearchBox}
          label="Find a whole key"
          value=${key}
          onInput=${(text) => setQuery({ key: text })}
        />
        <${RoleButton} needs="run" kind="primary" icon="plus" shortcut="n" onClick=${add}
          >New schedule<//
        >
      <//>
      <div class="card">
        ${
          !page.data
            ? html`<${Pending} of=${page} />`
            : page.data.items.length || paging.number > 1
              ? html`
                  <ul class="entries">
                    ${page.data.items.map((one) => html`<${Entry} key=${one.key} entry=${one} />`)}
                  </ul>
                  <${Pager} paging=${paging} page=${page} />
                `
              : sought
                ? html`<${Empty} icon="search" title="No schedule has that key"
                    >Type the whole key.<//
                  >`
                : html`<${Empty} icon="clock" title="No schedules by key"
                    >Each has its own times, zone and input, such as one customer's.<//
                  >`
        }
      </div>
    <//>
  `;
}

function Entry({ entry }) {
  const { job, key, description, nextRuns } = entry;
  const open = (dialog) => () => openDialog(html`<${dialog} job=${job} entry=${entry} />`);
  return html`
    <li>
      <div>
        <p><strong>${key}</strong></p>
        <p class="soft">
          <span>${description}</span
          >${nextRuns.length > 0 && html`<span class="faint">next <${Relative} at=${nextRuns[0]} /></span>`}
        </p>
      </div>
      <div class="actions">
        <${Button}
          kind="plain"
          icon="history"
          label="Runs of ${key}"
          href=${links.runs({ job, key })}
        />
        <${RoleButton}
          needs="run"
          kind="plain"
          icon="edit"
          label="Edit ${key}"
          onClick=${open(ScheduleDialog)}
        />
        <${RoleButton}
          needs="run"
          kind="plain"
          icon="trash"
          label="Delete ${key}"
          onClick=${open(DeleteDialog)}
        />
      </div>
    </li>
  `;
}

const textOf = (schedule) => (typeof schedule === "string" ? schedule : jsonText(schedule));

/** Without `entry`, it makes a new one. */
function ScheduleDialog({ job, entry }) {
  const [form, setForm] = useState({
    key: entry?.key ?? "",
    schedule: entry ? textOf(entry.schedule) : "",
    timezone: entry?.timezone ?? "",
    input: (entry?.input ?? null) === null ? "" : jsonText(entry.input),
  });
  const bound = (name) => ({
    value: form[name],
    onInput: (text) => setForm({ ...form, [name]: text }),
  });
  const { input, problem } = readInput(form.input);
  const isResting = useSettled(form.input, 600) === form.input;
  async function save() {
    const { key, timezone } = form;
    if (!entry && (await find(job, key)))
      throw new Error("There is already a schedule with that key.");
    const schedule = /^\s*[[{]/.test(form.schedule) ? parseJson(form.schedule) : form.schedule;
    await put(pathOf(job, key), { schedule, timezone: timezone || null, input });
    toast(`Saved the schedule of ${key}.`);
    announceChange();
  }
  return html`
    <${FormDialog}
      title=${entry ? `Schedule of ${entry.key}` : "New schedule"}
      verb="Save"
      needs="run"
      ready=${!problem}
      onSubmit=${save}
    >
      ${!entry && html`<${Field} label="Key" required placeholder="customer-42" ...${bound("key")} />`}
      <${Field}
        label="Schedule"
        class="mono"
        rows="2"
        required
        placeholder="0 9 * * Mon-Fri"
        hint="Cron lines, or points as JSON."
        ...${bound("schedule")}
      />
      <${Field} label="Time zone" placeholder="The job's" ...${bound("timezone")} />
      <${Field}
        label="Input"
        class="mono"
        rows="3"
        hint="Optional JSON. The job reads it as $input."
        error=${isResting && problem}
        ...${bound("input")}
      />
    <//>
  `;
}

function DeleteDialog({ job, entry: { key } }) {
  const deleteIt = () => remove(pathOf(job, key)).then(announceChange);
  return html`
    <${FormDialog}
      title="Delete the schedule of ${key}?"
      verb="Delete"
      kind="danger"
      needs="run"
      onSubmit=${deleteIt}
    >
      <p class="soft">Its runs that are already due go on. This cannot be undone.</p>
    <//>
  `;
}
