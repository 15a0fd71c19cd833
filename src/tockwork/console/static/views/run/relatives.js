// The other runs that a run is tied to.

import { get, runPath } from "../../lib/api.js";
import { SLOW_POLL, useLoad } from "../../lib/loading.js";
import { links } from "../../lib/router.js";
import { html } from "../../lib/ui.js";
import { isUnfinished, jobOfRun, stateOfRun } from "../../lib/words.js";
import { Icon } from "../../parts/icon.js";
import { State } from "../../parts/state.js";
import { Card } from "../../parts/surfaces.js";
import { Length } from "../../parts/times.js";

/** A run that has ended is not read again. One that is past its retention is null. */
async function read(id, known) {
  const seen = known?.find((run) => run?.id === id);
  if (seen && !isUnfinished(seen)) return seen;
  return get(runPath(id)).catch((error) => (error.status === 404 ? null : Promise.reject(error)));
}

const pace = (runs) => (runs.some((run) => run && isUnfinished(run)) ? SLOW_POLL : null);

const Line = ({ run, isCurrent, children }) => html`
  <li aria-current=${isCurrent || undefined}>
    <${State} state=${stateOfRun(run)} form="mark" />
    <a class="clip" href=${links.run(run.id)}>${children}</a>
    <span class="faint"> ${run.startedAt ? html`<${Length} run=${run} />` : run.status} </span>
  </li>
`;

export function Attempts({ run }) {
  async function load(known) {
    const attempts = [(run.firstAttempt && (await read(run.firstAttempt, known))) || run];
    for (let id; (id = attempts.at(-1)?.nextAttempt);) {
      attempts.push(id === run.id ? run : await read(id, known));
    }
    return attempts;
  }
  // A retry is named before its record is stored.
  const every = (found) => (found.at(-1) ? pace(found) : SLOW_POLL);
  const attempts = useLoad(load, [run.status, run.nextAttempt], every).data?.filter(Boolean) ?? [];
  const line = (one) =>
    html`<${Line} run=${one} isCurrent=${one.id === run.id}>Attempt ${one.attempt}<//>`;
  return (
    attempts.length > 1 &&
    html`<${Card} title="Attempts"
      ><ol class="lines">
        ${attempts.map(line)}
      </ol><//
    >`
  );
}

export const Relatives = ({ run }) => html`
  <${Group} title="Rerun of" ids=${run.rerunOf ? [run.rerunOf] : []} />
  <${Group} title="Parent" ids=${run.parentRun ? [run.parentRun] : []} />
  <${Group} title="Children" ids=${run.children} />
`;

function Group({ title, ids }) {
  const runs = useLoad(
    (known) => Promise.all(ids.map((id) => read(id, known))),
    [ids.join()],
    pace,
  ).data;
  const line = (id, index) =>
    runs?.[index]
      ? html`<${Line} run=${runs[index]}>${jobOfRun(id)}<//>`
      : html`<li>
          <${Icon} name="dashed" /><a class="clip" href=${links.run(id)}>${jobOfRun(id)}</a>
        </li>`;
  return (
    ids.length > 0 &&
    html`<${Card} title=${title}
      ><ul class="lines">
        ${ids.map(line)}
      </ul><//
    >`
  );
}
