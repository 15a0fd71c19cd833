// The view and its filters live in the address's fragment, so each can be linked and reloaded.

import { queryText } from "./api.js";
import { takeTokenFromAddress } from "./session.js";
import { shared, useLayoutEffect, useState } from "./ui.js";

export const links = {
  jobs: (query) => `#/jobs${queryText(query)}`,
  job: (name) => `#/jobs/${encodeURIComponent(name)}`,
  edit: (name) => `${links.job(name)}/edit`,
  grid: (name, query) => `${links.job(name)}/grid${queryText(query)}`,
  revisions: (name) => `${links.job(name)}/revisions`,
  schedules: (name) => `${links.job(name)}/schedules`,
  create: (query) => `#/new${queryText(query)}`,
  runs: (query) => `#/runs${queryText(query)}`,
  run: (id) => `#/runs/${encodeURIComponent(id)}`,
  graph: (query) => `#/graph${queryText(query)}`,
  limits: () => "#/limits",
  timeline: () => "#/timeline",
};

let hasUnsavedWork = false;

/** How far down each entry of the browser's history was left. */
const scrolled = new Map();
history.scrollRestoration = "manual";

takeTokenFromAddress(links.jobs());
export const route = shared(readAddress());

addEventListener("hashchange", (event) => {
  if (takeTokenFromAddress(event.oldURL)) return;
  if (hasUnsavedWork && !confirm("Leave without saving your changes?")) {
    history.pushState(null, "", event.oldURL);
    return;
  }
  route.set(readAddress());
});
addEventListener("scroll", () => scrolled.set(route.get().entry, scrollY));
addEventListener("beforeunload", (event) => hasUnsavedWork && event.preventDefault());

export function go(link) {
  location.hash = link;
}

/** For when the work has just been saved. */
export function leaveFor(link) {
  hasUnsavedWork = false;
  go(link);
}

/** Changes the current view's filters, without adding to the history. */
export function setQuery(changes) {
  const { path, query } = route.get();
  history.replaceState(history.state, "", `#${path}${queryText({ ...query, ...changes })}`);
  route.set(readAddress());
}

export function useLeaveGuard(isUnsaved) {
  useLayoutEffect(() => {
    hasUnsavedWork = isUnsaved;
    return () => (hasUnsavedWork = false);
  }, [isUnsaved]);
}

/** Like `useState`, but kept with the entry of the history, so Back and a reload find it again. */
export function useEntryState(name, initial) {
  const [, redraw] = useState();
  function set(value) {
    history.replaceState({ ...history.state, [name]: value }, "");
    redraw({});
  }
  return [history.state?.[name] ?? initial, set];
}

/** Scrolls to where the entry was left, as the page grows long enough, until the user takes over. */
export function restoreScroll(entry) {
  const top = scrolled.get(entry) ?? 0;
  const growth = new ResizeObserver(follow);
  const listening = new AbortController();
  function follow() {
    scrollTo(0, top);
    if (scrollY >= top - 1) stop();
  }
  function stop() {
    growth.disconnect();
    listening.abort();
  }
  growth.observe(document.body);
  for (const type of ["wheel", "pointerdown", "keydown"]) {
    addEventListener(type, stop, { signal: listening.signal });
  }
  follow();
  return stop;
}

function readAddress() {
  if (!history.state) history.replaceState({ entry: Math.random() }, "");
  const [path, query] = location.hash.slice(1).split(/\?(.*)/);
  return {
    entry: history.state.entry,
    path: path.length > 1 ? path : "/jobs",
    query: Object.fromEntries(new URLSearchParams(query)),
  };
}
