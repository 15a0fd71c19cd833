// A job's trigger: a webhook's URL, or a watcher's state.

import { jobPath, post } from "../../lib/api.js";
import { useLoad, useTask } from "../../lib/loading.js";
import { MINUTE } from "../../lib/time.js";
import { html, useState } from "../../lib/ui.js";
import { counted } from "../../lib/words.js";
import { Code, jsonText } from "../../parts/code.js";
import { Button, CopyButton, RoleButton } from "../../parts/controls.js";
import { Dialog, FormDialog, openDialog } from "../../parts/dialog.js";
import { Callout, Card, ErrorMessage, Facts, Pending } from "../../parts/surfaces.js";
import { Relative } from "../../parts/times.js";

const POLL_TIMEOUT = 5 * MINUTE;

export const TriggerCard = ({ job }) => html`<${job.watcher ? Watcher : Webhook} job=${job} />`;

/** The URL starts runs, so it is fetched and shown only when asked for. */
function Webhook({ job }) {
  const [hook, setHook] = useState(null);
  const fetchHook = async (rotate) => setHook(await post(jobPath(job.name, "/hook"), { rotate }));
  const showing = useTask(() => fetchHook(false));
  const rotate = () =>
    openDialog(html`
      <${FormDialog}
        title="Replace the token?"
        verb="Replace"
        kind="danger"
        onSubmit=${() => fetchHook(true)}
      >
        <p class="soft">The present URL stops working at once, so its callers need the new one.</p>
      <//>
    `);
  const tools =
    hook &&
    html`
      ${hook.verify === "token" && html`<${Button} kind="plain" icon="again" label="Replace the token" onClick=${rotate} />`}
      <${CopyButton} text=${hook.url} what="the URL" />
    `;
  return html`
    <${Card} title="Webhook" tools=${tools}>
      <p class="soft">Each POST to this job's URL starts a run.</p>
      ${
        hook
          ? html`<code class="address">${hook.url}</code
              ><${Facts} facts=${[["Verified by", hook.verify]]} />`
          : html`<${RoleButton} busy=${showing.busy} onClick=${showing.start}>Show the URL<//>`
      }
      <${ErrorMessage} error=${showing.error} />
    <//>
  `;
}

function Watcher({ job }) {
  const { polledAt, nextPollAt, hasBaseline, failures, error, note } = job.watcher ?? {};
  const test = () => openDialog(html`<${TestPoll} job=${job} />`);
  return html`
    <${Card}
      title="Watcher"
      tools=${html`<${RoleButton} kind="plain" onClick=${test}>Test a poll<//>`}
    >
      <p class="sentence">${job.schedule}</p>
      ${error && html`<${Callout} tone="bad" title="${counted(failures, "poll")} failed in a row">${error}<//>`}
      ${note && html`<${Callout}>${note}<//>`}
      <${Facts}
        facts=${[
          ["Last poll", polledAt ? html`<${Relative} at=${polledAt} />` : "None yet"],
          ["Next poll", nextPollAt ? html`<${Relative} at=${nextPollAt} />` : "–"],
          ["Baseline", hasBaseline ? "Taken" : "Not taken yet"],
        ]}
      />
    <//>
  `;
}

function TestPoll({ job }) {
  const poll = useLoad(() => post(jobPath(job.name, "/test-trigger"), {}, POLL_TIMEOUT), []);
  const { events = [], baseline, more, note, error } = poll.data ?? {};
  const verdict = baseline
    ? "The next poll takes a baseline, and starts nothing."
    : `The next poll would deliver ${counted(events.length, "event")}${more ? " and more" : ""}.`;
  return html`
    <${Dialog} title="Test poll" kind="wide">
      <div class="stack">
        ${!poll.data && html`<${Pending} of=${poll} rows=${2} />`}
        ${error && html`<${Callout} tone="bad" title="The poll failed">${error}<//>`}
        ${poll.data && !error && html`<p>${verdict} This test moved nothing.</p>`}
        ${note && html`<${Callout}>${note}<//>`}
        ${events.length > 0 && html`<div class="card"><${Code} text=${jsonText(events)} label="Events" isJson /></div>`}
      </div>
    <//>
  `;
}
