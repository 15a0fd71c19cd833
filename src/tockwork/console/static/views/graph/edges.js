// Adding, changing and removing an edge, which is an `afterParent` point of the job it leads to.

import { ApiError, get, jobPath } from "../../lib/api.js";
import {
  entriesOf,
  fateOfEdits,
  findJob,
  isSame,
  isUnanswered,
  isWord,
  OUTCOMES,
  saveDefinition,
} from "../../lib/definition.js";
import { links } from "../../lib/router.js";
import { joined, routeInWords, secondRoutes } from "../../lib/second-routes.js";
import { useRole } from "../../lib/session.js";
import { html, useState } from "../../lib/ui.js";
import { Field, GuardedButton, RoleButton } from "../../parts/controls.js";
import { closeDialog, Dialog, FormDialog, openDialog } from "../../parts/dialog.js";
import { toast, toastError } from "../../parts/toasts.js";

/** A job, and all that lead to it. An edge from the job to any of them would close a cycle. */
export function upstreamOf(name, edges) {
  const into = Map.groupBy(edges, (edge) => edge.target);
  const found = new Set([name]);
  for (const one of found) for (const edge of into.get(one) ?? []) found.add(edge.source);
  return found;
}

// The server gives an expression without the braces that it may be written in.
const bare = (expression) =>
  String(expression ?? "")
    .replace(/^\s*\{\{|\}\}\s*$/g, "")
    .trim();
const isSameExpression = (one, other) => bare(one) === bare(other);

const isPointOf = (edge) => (entry) =>
  isWord(entry?.kind, "afterParent") &&
  String(entry.parent) === edge.source &&
  isWord(entry.on ?? "succeeded", edge.on) &&
  String(entry.branch ?? "") === (edge.branch ?? "") &&
  isSameExpression(entry.forEach, edge.forEach);

async function rewrite(job, definition, query) {
  try {
    await saveDefinition(job.name, definition, job.revision, query);
  } catch (error) {
    const now = isUnanswered(error) && (await findJob(job.name).catch(() => null));
    if (now && isSame(now.definition, definition)) return;
    const outcome = isUnanswered(error) ? "may not have been changed" : "was not changed";
    const reasons = error.problems.map((problem) => problem.message).join("; ");
    throw new ApiError(error.status, { message: `${job.name} ${outcome}: ${reasons}` });
  }
}

/** Saves the job with other entries in its schedule. It asks first if a job would run twice. */
async function reschedule(name, revise, message, onSaved) {
  const job = await get(jobPath(name));
  const definition = { ...job.definition, schedule: revise(entriesOf(job.definition)) };
  const routes = await secondRoutes(name, definition, job.definition);
  if (!routes.length) return saveEdit(job, definition, message, onSaved);
  const join = joined(name, definition, routes);
  const saveTwice = () => saveEdit(job, definition, message, onSaved);
  const saveJoin = () => saveEdit(job, join, `${name} now waits for all those parents.`, onSaved);
  closeDialog();
  openDialog(html`<${SecondRoutes} routes=${routes} onTwice=${saveTwice} onJoin=${join && saveJoin} />`);
}

function SecondRoutes({ routes, onTwice, onJoin }) {
  const [{ job }] = routes;
  const twice = "Let it run twice";
  function chooseTwice() {
    closeDialog();
    onTwice().catch(toastError);
  }
  return html`
    <${FormDialog}
      title="${job} would run twice"
      verb=${onJoin ? "Wait for all, and run once" : twice}
      kind=${onJoin ? "primary" : "danger"}
      onSubmit=${onJoin ?? onTwice}
    >
      ${routes.map((route) => html`<p>${routeInWords(route)}</p>`)}
      <p class="soft">
        With one afterAll point in place of those edges, it waits for all of them, runs once, and
        reads their outputs from <code>$parents</code>.
      </p>
      ${onJoin && html`<${GuardedButton} onClick=${chooseTwice}>${twice}<//>`}
    <//>
  `;
}

/** Gives `onSaved` what undoes it. */
async function saveEdit(job, definition, message, onSaved) {
  const { name } = job;
  await rewrite(job, definition, { once: true });
  async function undo() {
    const now = await get(jobPath(name));
    if (!isSame(now.definition, definition) && !isSame(now.definition, job.definition)) {
      throw new Error(`${name} has been changed since, so this cannot be undone.`);
    }
    await rewrite(now, job.definition);
    toast(`${name} is as it was.`);
  }
  toast(message + (job.origin ? ` It comes from a file. ${fateOfEdits(job.origin)}` : ""));
  onSaved(undo);
}

export function connect(source, target, onSaved) {
  const add = (entries) => [...entries, { kind: "afterParent", parent: source }];
  const message = `${target} now runs after ${source} succeeds.`;
  return reschedule(target, add, message, onSaved).catch(toastError);
}

export function EdgeDialog({ edge, onSaved }) {
  const { source, target } = edge;
  const [on, setOn] = useState(edge.on);
  const [branch, setBranch] = useState(edge.branch ?? "");
  const title = `${source} → ${target}`;
  const mayEdit = useRole("admin");
  if (edge.kind !== "afterParent" || !mayEdit)
    return html`<${OtherEdge} edge=${edge} title=${title} />`;

  const replace = (replacement) => (entries) => {
    const index = entries.findIndex(isPointOf(edge));
    if (index < 0) throw new Error(`${target} has changed, and no longer has this point.`);
    return entries.toSpliced(index, 1, ...replacement(entries[index]));
  };
  function save() {
    const changed = replace((point) => [{ ...point, on, branch: branch.trim() || undefined }]);
    return reschedule(target, changed, `Saved ${target}.`, onSaved);
  }
  function removeEdge() {
    closeDialog();
    reschedule(
      target,
      replace(() => []),
      `${target} no longer runs after ${source}.`,
      onSaved,
    ).catch(toastError);
  }
  return html`
    <${FormDialog} title=${title} verb="Save" onSubmit=${save}>
      <div class="fields">
        <${Field} label="When ${source}" options=${OUTCOMES} value=${on} onInput=${setOn} />
        <${Field} label="On branch" placeholder="Any" value=${branch} onInput=${setBranch} />
      </div>
      ${edge.forEach && html`<p class="soft">It runs once for each of <code>${edge.forEach}</code>.</p>`}
      <${GuardedButton} icon="trash" onClick=${removeEdge}>Remove this edge<//>
    <//>
  `;
}

function OtherEdge({ edge: { kind, source, target, on, branch }, title }) {
  const ended = on === "completed" ? "finished" : on;
  const owner = kind === "handler" ? source : target;
  const meaning = {
    handler: `${target} runs when ${source} has failed for good. That is ${source}'s onFailure.`,
    afterAll: `${target} runs once ${source} and its other parents have all ${ended}.`,
    afterParent: `${target} runs when ${source} has ${ended}${branch ? ` on branch ${branch}` : ""}.`,
  }[kind];
  return html`
    <${Dialog} title=${title}>
      <div class="stack">
        <p class="soft">${meaning}</p>
        <${RoleButton} icon="edit" href=${links.edit(owner)}>Edit ${owner}<//>
      </div>
    <//>
  `;
}
