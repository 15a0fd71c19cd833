// Which view an address shows. A view's code is fetched when it is first needed.

import { get } from "../lib/api.js";
import { useLoad } from "../lib/loading.js";
import { html } from "../lib/ui.js";
import { Page, Pending } from "../parts/surfaces.js";

// A view's module exports it by default. It is given `query`, and its pattern's named groups.
const VIEWS = [
  [/^\/jobs$/, () => import("../views/jobs/jobs.js")],
  [/^\/jobs\/(?<name>[^/]+)$/, () => import("../views/job/job.js")],
  [/^\/jobs\/(?<name>[^/]+)\/edit$/, () => import("../views/editor/editor.js")],
  [/^\/jobs\/(?<name>[^/]+)\/grid$/, () => import("../views/grid/grid.js")],
  [/^\/jobs\/(?<name>[^/]+)\/revisions$/, () => import("../views/job/revisions.js")],
  [/^\/jobs\/(?<name>[^/]+)\/schedules$/, () => import("../views/job/schedules.js")],
  [/^\/new$/, () => import("../views/editor/editor.js")],
  [/^\/runs$/, () => import("../views/runs/runs.js")],
  [/^\/runs\/(?<id>[^/]+)$/, () => import("../views/run/run.js")],
  [/^\/graph$/, () => import("../views/graph/graph.js")],
  [/^\/limits$/, () => import("../views/limits/limits.js")],
  [/^\/timeline$/, () => import("../views/timeline/timeline.js")],
];

let hasMissedCode = false;

/** A browser does not fetch a module again once that has failed, until the page is reloaded. */
async function recover(failure) {
  await get("status").catch((error) => {
    hasMissedCode = true;
    throw error;
  });
  if (hasMissedCode) location.reload();
  throw failure;
}

async function find(path) {
  for (const [pattern, load] of VIEWS) {
    const match = pattern.exec(decodeURIComponent(path));
    if (match) return { component: (await load().catch(recover)).default, props: match.groups };
  }
  throw { status: 404, message: "The console has no such page." };
}

export function View({ path, query }) {
  const view = useLoad(() => find(path), []);
  const { data, error } = view;
  if (data) return html`<${data.component} query=${query} ...${data.props} />`;
  const reload = error?.status === 0 ? view.reload : () => location.reload();
  return error && html`<${Page}><${Pending} of=${{ error, reload }} /><//>`;
}
