// Adding, changing and removing an edge, which is an `afterParent` point of the job it leads to.

import { ApiError, get, jobPath, saveJob } from "../../lib/api.js";
import { entriesOf, fateOfEdits, isWord, OUTCOMES } from "../../lib/definition.js";
import { links } from "../../lib/router.js";
import { html, useState } from "../../lib/ui.js";
import { Button, Field } from "../../parts/controls.js";
import { closeDialog, Dialog, FormDialog } from "../../parts/dialog.js";
import { toast, toastError } from "../../parts/toasts.js";

/** A job, and all that lead to it. An edge from the job to any of them would close a cycle. */
export function upstreamOf(name, edges) {
  const into = Map.groupBy(edges, (edge) => edge.target);
  const found = new Set([name]);
  for (const one of found) for (const edge of into.get(one) ?? []) found.add(edge.source);
  return found;
}

const isPointOf = (edge) => (entry) =>
  isWord(entry?.kind, "afterParent") &&
  String(entry.parent) === edge.source &&
  isWord(entry.on ?? "succeeded", edge.on) &&
  String(entry.branch ?? "") === (edge.branch ?? "") &&
  Boolean(entry.forEach) === Boolean(edge.forEach);

/** Saves the job with other entries in its schedule, and offers to undo that. */
async function reschedule(name, revise, message, onSaved) {
  const job = await get(jobPath(name));
  const definition = { ...job.definition, schedule: revise(entriesOf(job.definition)) };
  const saved = await saveJob(name, definition, job.revision).catch((error) => {
    const reasons = error.problems.map((problem) => problem.message).join("; ");
    throw new ApiError(error.status, { message: `${name} was not changed: ${reasons}` });
  });
  const undo = () => saveJob(name, job.definition, saved.revision).then(onSaved, toastError);
  const fate = job.origin ? ` It comes from a file. ${fateOfEdits(job.origin)}` : "";
  toast(message + fate, { action: { children: "Undo", onClick: undo } });
  onSaved();
}

export function connect(source, target, onSaved) {
  function add(entries) {
    // A second, equal point would run the job twice.
    if (entries.some(isPointOf({ source, on: "succeeded" }))) {
      throw new Error(`${target} already runs after ${source} succeeds.`);
    }
    return [...entries, { kind: "afterParent", parent: source }];
  }
  return reschedule(target, add, `${target} now runs after ${source} succeeds.`, onSaved).catch(
    toastError,
  );
}

export function EdgeDialog({ edge, onSaved }) {
  const { source, target } = edge;
  const [on, setOn] = useState(edge.on);
  const [branch, setBranch] = useState(edge.branch ?? "");
  const title = `${source} → ${target}`;
  if (edge.kind !== "afterParent") return html`<${OtherEdge} edge=${edge} title=${title} />`;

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
      <${Button} icon="trash" onClick=${removeEdge}>Remove this edge<//>
    <//>
  `;
}

function OtherEdge({ edge: { kind, source, target, on }, title }) {
  const ended = on === "completed" ? "finished" : "succeeded";
  const [owner, meaning] =
    kind === "handler"
      ? [
          source,
          `${target} runs when ${source} has failed for good. That is ${source}'s onFailure.`,
        ]
      : [target, `${target} runs once ${source} and its other parents have all ${ended}.`];
  return html`
    <${Dialog} title=${title}>
      <div class="stack">
        <p class="soft">${meaning}</p>
        <${Button} icon="edit" href=${links.edit(owner)}>Edit ${owner}<//>
      </div>
    <//>
  `;
}
