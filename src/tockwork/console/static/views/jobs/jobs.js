// Every job, the failing and overdue ones first.

import { get, getJobs, getPage } from "../../lib/api.js";
import { FAST_POLL, SLOW_POLL, useLoad, useSettled } from "../../lib/loading.js";
import { links, setQuery } from "../../lib/router.js";
import { installation } from "../../lib/session.js";
import { html, useRef, useTitle } from "../../lib/ui.js";
import { counted, look } from "../../lib/words.js";
import { Button, RoleButton, SearchBox } from "../../parts/controls.js";
import { Icon } from "../../parts/icon.js";
import { pick } from "../../parts/picker.js";
import { isUnderWay } from "../../parts/run-list.js";
import { Empty, Heading, Page, Pending } from "../../parts/surfaces.js";
import { isInUse, Pager, Table, usePaging } from "../../parts/table.js";
import { COLUMNS, JobRow, RECENT } from "./row.js";

const PAGE = 50;
const MOST_TAGS_OFFERED = 200;
// GET /v1/status names no more than this.
const MOST_UNHEALTHY = 200;

export default function Jobs({ query: { search = "", tag = "" } }) {
  useTitle("Jobs");
  const sought = useSettled(search.trim());
  const paging = usePaging(sought, tag);
  const table = useRef(null);
  const isFiltered = Boolean(sought || tag);

  async function load(previous) {
    // A filter scans the jobs that do not match too, so it is never polled.
    if (previous && (isFiltered || isInUse(table.current))) return inPlace(previous);
    const query = { search: sought, tag, order: "trouble", recent: RECENT, after: paging.after };
    return getPage("jobs", { ...query, limit: PAGE });
  }
  const pace = ({ items }) =>
    items.some((job) => job.lastRun && isUnderWay(job.lastRun)) ? 2 * FAST_POLL : SLOW_POLL;
  const page = useLoad(load, [sought, tag, paging.after], pace);
  const isWhole = page.data && !page.stale && !page.data.next && paging.number === 1;

  return html`
    <${Page}>
      <${Heading}
        title="Jobs"
        beside=${html`
          ${isWhole && html`<span class="count">${page.data.items.length}</span>`}
          <${UnhealthyJobs} />
        `}
      >
        <${SearchBox}
          label="Search jobs"
          value=${search}
          onInput=${(text) => setQuery({ search: text })}
        />
        ${
          tag
            ? html`
                <${Button}
                  kind="chosen"
                  icon="tag"
                  label="Clear the tag ${tag}"
                  shortcut="t"
                  onClick=${() => setQuery({ tag: "" })}
                >
                  <span class="clip">${tag}</span><${Icon} name="close" />
                <//>
              `
            : html`<${Button} icon="tag" shortcut="t" onClick=${pickTag}>Tags<//>`
        }
        <${RoleButton} kind="primary" icon="plus" shortcut="n" href=${links.create()}>New job<//>
      <//>
      <div class="card">
        ${
          !page.data
            ? html`<${Pending} of=${page} rows=${8} />`
            : page.data.items.length || paging.number > 1
              ? html`
                  <${Table}
                    label="Jobs"
                    kind="jobs"
                    columns=${COLUMNS}
                    stale=${page.stale || sought !== search.trim()}
                    ref=${table}
                  >
                    ${page.data.items.map((job, place) => html`<${JobRow} key=${job.name} job=${job} place=${place} />`)}
                  <//>
                  <${Pager} paging=${paging} page=${page} />
                `
              : html`<${isFiltered || page.stale ? NoMatch : NoJobs} />`
        }
      </div>
    <//>
  `;
}

/** The same rows in the same order, brought up to date. */
async function inPlace(page) {
  const names = page.items.map((job) => job.name);
  const fresh = new Map((await getJobs(names, RECENT)).map((job) => [job.name, job]));
  return { ...page, items: names.map((name) => fresh.get(name)).filter(Boolean) };
}

/** Counting tags reads every job, so it waits until someone asks for them. */
function pickTag() {
  let counting;
  async function find(text) {
    const { tags } = await (counting ??= get("tags"));
    return Object.entries(tags)
      .filter(([tag]) => tag.toLowerCase().includes(text.toLowerCase()))
      .slice(0, MOST_TAGS_OFFERED)
      .map(([tag, count]) => ({ value: tag, label: tag, note: counted(count, "job") }));
  }
  pick("Filter by tag", find, (tag) => setQuery({ tag }));
}

function UnhealthyJobs() {
  const unhealthy = Object.values(installation.use()?.troubledJobs ?? {});
  const orMore = unhealthy.length >= MOST_UNHEALTHY ? "+" : "";
  const groups = Object.groupBy(unhealthy, ([worst]) => (worst === "overdue" ? worst : "failing"));
  return ["failing", "overdue"].map(
    (state) =>
      groups[state] &&
      html`
        <span class="state badge tone-${look(state).tone}">
          <${Icon} name=${look(state).icon} />${groups[state].length}${orMore} ${state}
        </span>
      `,
  );
}

const NoMatch = () => html`
  <${Empty}
    icon="search"
    title="No jobs match"
    action=${html`<${Button} href=${links.jobs()}>Clear the filters<//>`}
  >
    Search looks for part of a job's name.
  <//>
`;

const NoJobs = () => html`
  <${Empty}
    icon="clock"
    title="No jobs yet"
    action=${html`<${RoleButton} kind="primary" icon="plus" href=${links.create()}>Create a job<//>`}
  >
    Create one here, or write a job file: <code>tockwork init</code> starts one, and
    <code>tockwork apply</code>
    saves its jobs.
  <//>
`;
