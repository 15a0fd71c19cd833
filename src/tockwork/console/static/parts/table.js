// Lists whose rows lead somewhere, a page at a time.

import { go, useEntryState } from "../lib/router.js";
import { classes, html } from "../lib/ui.js";
import { Button } from "./controls.js";

/** `columns` is pairs of a class and a heading. A click on a row follows its `data-link`. */
export function Table({ label, kind, columns, stale, children, ...rest }) {
  function follow(event) {
    if (event.target.closest("a, button") || String(getSelection())) return;
    const link = event.target.closest("[data-link]")?.dataset.link;
    if (link) go(link);
  }
  return html`
    <table class=${classes("rows", kind)} aria-label=${label} aria-busy=${stale} ...${rest}>
      <thead>
        <tr>
          ${columns.map(([name, text]) => html`<th class=${name} scope="col">${text}</th>`)}
        </tr>
      </thead>
      <tbody onClick=${follow}>
        ${children}
      </tbody>
    </table>
  `;
}

/** The page tokens that led to the current page. Other `filters` start again from the first. */
export function usePaging(...filters) {
  const key = JSON.stringify(filters);
  const [state, setState] = useEntryState("paging", { key, tokens: [] });
  const tokens = state.key === key ? state.tokens : [];
  return {
    after: tokens.at(-1),
    number: tokens.length + 1,
    forward: (token) => setState({ key, tokens: [...tokens, token] }),
    back: () => setState({ key, tokens: tokens.slice(0, -1) }),
  };
}

export function Pager({ paging, page: { data, stale } }) {
  if (paging.number === 1 && !data.next) return null;
  const turn = (move) => (event) => {
    if (stale) return;
    move();
    event.target.closest(".card").scrollIntoView();
  };
  return html`
    <nav class="pager" aria-label="Pages">
      <span class="faint">Page ${paging.number}</span>
      <${Button} shortcut="[" disabled=${paging.number === 1} onClick=${turn(paging.back)}
        >Previous<//
      >
      <${Button}
        shortcut="]"
        disabled=${!data.next}
        onClick=${turn(() => paging.forward(data.next))}
        >Next<//
      >
    </nav>
  `;
}

const ATTENTION = 10_000;
const lastUsed = { pointermove: 0, keydown: 0 };
for (const type of Object.keys(lastUsed))
  addEventListener(type, () => (lastUsed[type] = Date.now()));

/** Whether the pointer or the keyboard was just used on the table, so its rows must not move. */
export function isInUse(table) {
  const isRecent = (type) => Date.now() - lastUsed[type] < ATTENTION;
  return Boolean(
    (isRecent("pointermove") && table?.matches(":hover")) ||
    (isRecent("keydown") && table?.querySelector(":focus-visible")),
  );
}
