// Why a save did not go through, and what can be done about it.

import { useLoad, useSettled } from "../../lib/loading.js";
import { routeInWords } from "../../lib/second-routes.js";
import { html } from "../../lib/ui.js";
import { sentence } from "../../lib/words.js";
import { CopyButton, GuardedButton } from "../../parts/controls.js";
import { Difference } from "../../parts/difference.js";
import { Callout } from "../../parts/surfaces.js";
import { yamlOf } from "./body.js";

const Box = ({ tone = "bad", title, children }) => html`
  <div class="save-error" tabindex="-1">
    <${Callout} tone=${tone} title=${title}>${children}<//>
  </div>
`;

export function Refusal({ draft, onReload }) {
  const { conflict, unanswered, routes, problems = [] } = draft.refused ?? {};
  if (conflict) return html`<${Conflict} draft=${draft} ...${conflict} onReload=${onReload} />`;
  if (routes && draft.refused.draft.plan === draft.plan) {
    return html`<${Box} tone="warn" title="Not saved: ${routes[0].job} would run twice">
      ${routes.map((route) => html`<p>${routeInWords(route)}</p>`)}
      <p>To run it once, replace those points with one “After several jobs”.</p>
      <div class="actions">
        <${GuardedButton} onClick=${() => draft.saveDespite(routes)}>Let it run twice<//>
      </div>
    <//>`;
  }
  if (unanswered) {
    return html`<${Box} tone="warn" title="This may not have been saved">
      <p>${sentence(unanswered.message)} It is safe to save again.</p>
    <//>`;
  }
  const standing = problems.filter((problem) => draft.problemsIn(problem.part).includes(problem));
  const reason = ({ field, message }) =>
    html`<p>${field ? [html`<code>${field}</code>`, `: ${message}`] : sentence(message)}</p>`;
  return standing.length > 0 && html`<${Box} title="Not saved">${standing.map(reason)}<//>`;
}

function Conflict({ draft, theirs, onReload }) {
  const edited = useSettled(JSON.stringify(draft.definition));
  const mine = useLoad(() => yamlOf(draft.definition), [edited]).data;
  const comparison = html`
    <p>Someone saved it after you opened it. Yours would remove (−) and add (+) these lines.</p>
    ${mine && theirs && html`<${Difference} before=${theirs.yaml} after=${mine} />`}
  `;
  return html`
    <${Box} title="Not saved: this job has ${theirs ? "changed" : "been deleted"}">
      ${theirs ? comparison : html`<p>Saving anyway creates it again.</p>`}
      <div class="actions">
        <${GuardedButton} onClick=${() => draft.saving.start(theirs?.revision ?? 0)}>Save anyway<//>
        ${theirs && html`<${GuardedButton} onClick=${onReload}>Load the new version<//>`}
        ${mine && html`<${CopyButton} text=${mine} what="your version" />`}
      </div>
    <//>
  `;
}
