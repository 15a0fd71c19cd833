// The frame around every view.

import { get, post } from "../lib/api.js";
import { SLOW_POLL, useLoad } from "../lib/loading.js";
import { links, restoreScroll, route } from "../lib/router.js";
import { caller, installation, token, useRole } from "../lib/session.js";
import { setServerTime } from "../lib/time.js";
import { html, useLayoutEffect, useRef } from "../lib/ui.js";
import { Button } from "../parts/controls.js";
import { DialogPlace } from "../parts/dialog.js";
import { Icon } from "../parts/icon.js";
import { Toasts } from "../parts/toasts.js";
import { HealthButton } from "./health.js";
import { HoldBanner } from "./hold.js";
import { FIND_KEY, findJob, showShortcuts, useShortcuts } from "./shortcuts.js";
import { SignIn } from "./sign-in.js";
import { ThemeButton } from "./theme.js";
import { View } from "./views.js";

const SECTIONS = [
  ["Jobs", links.jobs(), "list", /^\/(jobs|new)/],
  ["Runs", links.runs(), "history", /^\/runs/],
  ["Graph", links.graph(), "graph", /^\/graph/],
  ["Timeline", links.timeline(), "bars", /^\/timeline/],
  ["Limits", links.limits(), "hourglass", /^\/limits/],
];

/** The views stay in place behind the sign-in form, so that nothing typed into them is lost. */
export const App = () => html`${!token.use() && html`<${SignIn} />`}<${Console} />`;

// Short, since the bar vouches for all that is on screen.
const STATUS_TIMEOUT = 10_000;

async function loadStatus() {
  const status = await get("status", {}, STATUS_TIMEOUT);
  setServerTime(status.now);
  installation.set(status);
  return status;
}

/** On AWS only IAM knows the roles, so each is tried on a route that does nothing. */
async function loadCaller() {
  const { name, roles } = await get("caller");
  const tried = (role) =>
    post(`caller/${role}`).then(
      () => role,
      (error) => error.status !== 403 && role,
    );
  caller.set({
    name,
    roles: roles ?? (await Promise.all(["run", "admin"].map(tried))).filter(Boolean),
  });
}

function Access() {
  const [mayRun, isAdmin] = [useRole("run"), useRole("admin")];
  return (
    !isAdmin &&
    html`<span class="tag clip" title="Signed in as ${caller.get().name}"
      >${mayRun ? "Run only" : "Read-only"}</span
    >`
  );
}

function Console() {
  useLoad(loadCaller, [token.use()]);
  const { entry, path, query } = route.use();
  const status = useLoad(loadStatus, [], SLOW_POLL);
  const main = useRef(null);
  useShortcuts();
  useLayoutEffect(() => main.current.focus({ preventScroll: true }), [path]);
  useLayoutEffect(() => restoreScroll(entry), [entry]);

  const tab = ([name, link, icon, paths]) => html`
    <a href=${link} aria-current=${paths.test(path) ? "page" : undefined}>
      <${Icon} name=${icon} />${name}
    </a>
  `;
  return html`
    <header class="bar">
      <${Button} kind="skip" onClick=${() => main.current.focus()}>Skip to content<//>
      <a class="brand" href=${links.jobs()}><img src="icon.svg" alt="" />Tockwork</a>
      ${status.data?.stack && html`<span class="tag clip" title="AWS stack">${status.data.stack}</span>`}
      <${Access} />
      <nav class="tabs" aria-label="Views">${SECTIONS.map(tab)}</nav>
      <div class="actions">
        <${HealthButton} status=${status} />
        <button class="button finder" aria-label="Go to a job ${FIND_KEY}" onClick=${findJob}>
          <${Icon} name="search" /><span>Go to a job</span><kbd>${FIND_KEY}</kbd>
        </button>
        <${ThemeButton} />
        <${Button}
          kind="plain for-keyboards"
          icon="help"
          label="Keyboard shortcuts"
          shortcut="?"
          onClick=${showShortcuts}
        />
      </div>
    </header>
    <${HoldBanner} />
    <main ref=${main} tabindex="-1"><${View} key=${path} path=${path} query=${query} /></main>
    <${DialogPlace} />
    <${Toasts} />
  `;
}
