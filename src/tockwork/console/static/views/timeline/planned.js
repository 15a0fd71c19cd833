// Which jobs make up a pile of planned runs.

import { get } from "../../lib/api.js";
import { useLoad } from "../../lib/loading.js";
import { links } from "../../lib/router.js";
import { periodInWords } from "../../lib/time.js";
import { html } from "../../lib/ui.js";
import { counted } from "../../lib/words.js";
import { Dialog, openDialog } from "../../parts/dialog.js";
import { Pending } from "../../parts/surfaces.js";

export const showPlanned = (period) => openDialog(html`<${Planned} ...${period} />`);

function Planned({ since, until, search, job }) {
  const loaded = useLoad(
    () => get("timeline/planned", { since, until, search: job ?? search }),
    [],
  );
  const all = Object.entries(loaded.data?.counts ?? {});
  const shown = all.filter(([name]) => !job || name === job);
  const others = job ? 0 : loaded.data?.jobs - all.length;
  const line = ([name, count]) => html`
    <li>
      <a class="clip link" href=${links.job(name)}>${name}</a>
      <span class="faint">${counted(count, "run")}</span>
    </li>
  `;
  return html`
    <${Dialog} title="Planned for ${periodInWords(since, until)}">
      <div class="stack">
        ${
          loaded.data
            ? html`<ul class="lines">
                ${shown.map(line)}
              </ul>`
            : html`<${Pending} of=${loaded} rows=${3} />`
        }
        ${loaded.data && !shown.length && html`<p class="faint">Nothing is planned for then any more.</p>`}
        ${others > 0 && html`<p class="faint">And ${counted(others, "other job")}.</p>`}
      </div>
    <//>
  `;
}
