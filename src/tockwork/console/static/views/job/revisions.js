// How a job has been changed, and going back to an earlier definition.

import { get, getPage, jobPath, post } from "../../lib/api.js";
import { fateOfEdits } from "../../lib/definition.js";
import { announceChange, SLOW_POLL, useLoad } from "../../lib/loading.js";
import { go, links } from "../../lib/router.js";
import { html, useTitle } from "../../lib/ui.js";
import { capitalised } from "../../lib/words.js";
import { Button, RoleButton } from "../../parts/controls.js";
import { Dialog, FormDialog, openDialog } from "../../parts/dialog.js";
import { Difference } from "../../parts/difference.js";
import { Callout, Heading, Page, Pending } from "../../parts/surfaces.js";
import { Pager, usePaging } from "../../parts/table.js";
import { Moment } from "../../parts/times.js";
import { toast } from "../../parts/toasts.js";

const PAGE = 20;

const WAYS = { console: "the console", cli: "the command line", python: "Python", api: "the API" };

const orNull = (error) => (error.status === 404 ? null : Promise.reject(error));
const yamlAt = async (name, revision) => (await get(jobPath(name, `/revisions/${revision}`))).yaml;

export default function Revisions({ name }) {
  useTitle(`Revisions of ${name}`);
  const paging = usePaging(name);
  const load = () => getPage(jobPath(name, "/revisions"), { limit: PAGE, after: paging.after });
  const page = useLoad(load, [paging.after], 5 * SLOW_POLL);
  return html`
    <${Page}>
      <${Heading}
        title="Revisions"
        trail=${[
          ["Jobs", links.jobs()],
          [name, links.job(name)],
        ]}
      />
      <div class="card">
        ${
          page.data
            ? html`
                <ol class="entries">
                  ${page.data.items.map((entry) => html`<${Entry} key=${entry.revision + entry.at + entry.change} name=${name} entry=${entry} />`)}
                </ol>
                <${Pager} paging=${paging} page=${page} />
              `
            : html`<${Pending} of=${page} />`
        }
      </div>
    <//>
  `;
}

function Entry({ name, entry }) {
  const { revision, change, by, via, file, rolledBackTo, current, keys } = entry;
  const isSave = change === "created" || change === "updated";
  const what = rolledBackTo
    ? `Rolled back to revision ${rolledBackTo}`
    : change === "updated" && keys.length
      ? `Changed ${keys.map((one) => one.key).join(", ")}`
      : capitalised(change);
  const who = [
    by && `by ${by}`,
    `through ${WAYS[via] ?? `tockwork ${via}`}`,
    file && `from ${file}`,
  ];
  const open = (dialog) => () => openDialog(html`<${dialog} name=${name} entry=${entry} />`);
  return html`
    <li>
      <div>
        <p>
          ${isSave && html`<strong>Revision ${revision}</strong>`}<span>${what}</span>${current && html`<span class="tag">current</span>`}
        </p>
        <p class="faint">
          <${Moment} at=${entry.at} /><span>${who.filter(Boolean).join(", ")}</span>
        </p>
      </div>
      ${
        isSave &&
        html`
          <div class="actions">
            ${!current && html`<${RoleButton} icon="history" label="Roll back to revision ${revision}" onClick=${open(Rollback)}>Roll back…<//>`}
            <${Button} label="Differences in revision ${revision}" onClick=${open(Changes)}
              >Differences<//
            >
          </div>
        `
      }
    </li>
  `;
}

function Changes({ name, entry: { revision, change } }) {
  const earlier = () => (change === "created" ? "" : yamlAt(name, revision - 1).catch(orNull));
  const loaded = useLoad(() => Promise.all([earlier(), yamlAt(name, revision)]), []);
  const [before, after] = loaded.data ?? [];
  return html`
    <${Dialog} title="Revision ${revision} of ${name}" kind="wide">
      <div class="stack">
        ${before === null && html`<${Callout}>The definition before this one was not kept.<//>`}
        ${loaded.data ? html`<${Difference} before=${before ?? ""} after=${after} />` : html`<${Pending} of=${loaded} rows=${3} />`}
      </div>
    <//>
  `;
}

/** It is refused if the job is no longer the one that the differences were shown against. */
function Rollback({ name, entry: { revision } }) {
  const loaded = useLoad(
    () => Promise.all([get(jobPath(name)).catch(orNull), yamlAt(name, revision)]),
    [],
  );
  const [job, wanted] = loaded.data ?? [];
  async function rollBack() {
    await post(jobPath(name, "/rollback"), { to: revision, revision: job?.revision ?? 0 }).catch(
      (error) => {
        loaded.reload();
        throw error;
      },
    );
    toast(`Rolled ${name} back to revision ${revision}.`);
    announceChange();
    go(links.job(name));
  }
  return html`
    <${FormDialog}
      title="Roll back to revision ${revision}?"
      verb="Roll back"
      ready=${Boolean(loaded.data) && !loaded.stale}
      onSubmit=${rollBack}
    >
      <p class="soft">That definition is saved as a new revision. Its code is not rolled back.</p>
      ${loaded.data ? html`<${Difference} before=${job?.yaml ?? ""} after=${wanted} />` : html`<${Pending} of=${loaded} rows=${3} />`}
      ${job?.origin && html`<${Callout} icon="file">${fateOfEdits(job.origin)}<//>`}
    <//>
  `;
}
