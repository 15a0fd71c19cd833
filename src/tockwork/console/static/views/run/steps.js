// The steps that a run started with, and how far it has come.

import { get, runPath } from "../../lib/api.js";
import { FAST_POLL, useLoad } from "../../lib/loading.js";
import { html } from "../../lib/ui.js";
import { State } from "../../parts/state.js";
import { Card } from "../../parts/surfaces.js";

export function Steps({ run }) {
  const isLive = run.status === "running" && !run.answerBy;
  const pace = ({ items }) => (isLive && items.length > 1 ? 2 * FAST_POLL : null);
  const load = () => get(runPath(run.id, "/steps"));
  const steps = useLoad(load, [run.status, isLive], pace).data?.items ?? [];
  const line = ({ name, kind, status }, index) => html`
    <li>
      <${State} state=${status ?? "unknown"} form="mark" />
      <span class="clip">${name ?? `Step ${index + 1}`}</span>
      <span class="faint">${kind}</span>
    </li>
  `;
  return (
    steps.length > 1 &&
    html`<${Card} title="Steps"
      ><ol class="lines">
        ${steps.map(line)}
      </ol><//
    >`
  );
}
