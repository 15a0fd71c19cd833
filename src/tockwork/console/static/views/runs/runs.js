// Runs across jobs.

import { setQuery } from "../../lib/router.js";
import { millis, periodInWords } from "../../lib/time.js";
import { html, useTitle } from "../../lib/ui.js";
import { Button } from "../../parts/controls.js";
import { Icon } from "../../parts/icon.js";
import { RunList, StatusChoice } from "../../parts/run-list.js";
import { Heading, Page } from "../../parts/surfaces.js";

const PAGE = 50;

export default function Runs({ query: { status = "", job, key, search, since, until, by } }) {
  useTitle("Runs");
  const isPeriod = millis(since) <= millis(until);
  const filter = (text, cleared) => html`
    <${Button} kind="chosen" label="Clear the filter ${text}" onClick=${() => setQuery(cleared)}>
      <span class="clip">${text}</span><${Icon} name="close" />
    <//>
  `;
  return html`
    <${Page}>
      <${Heading} title="Runs">
        ${job && filter(job, { job: "" })} ${key && filter(key, { key: "" })}
        ${search && filter(`“${search}”`, { search: "" })}
        ${isPeriod && filter(periodInWords(since, until), { since: "", until: "", by: "" })}
        <${StatusChoice} value=${status} onChange=${(chosen) => setQuery({ status: chosen })} />
      <//>
      <div class="card">
        <${RunList}
          job=${job}
          runKey=${key}
          search=${search}
          status=${status}
          since=${since}
          until=${until}
          by=${by}
          limit=${PAGE}
          showJob
        />
      </div>
    <//>
  `;
}
