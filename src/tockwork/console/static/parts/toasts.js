// Short messages about what the user has just done.

import { html, shared } from "../lib/ui.js";
import { sentence } from "../lib/words.js";
import { Button, GuardedButton } from "./controls.js";
import { Icon } from "./icon.js";

const MOST_SHOWN = 3;
const SHOWN_FOR = { good: 6000, warn: 12_000, bad: 12_000 };
const ICONS = { good: "done", warn: "warning", bad: "crossed" };

const toasts = shared([]);

/** `action` has the props of a button. */
export function toast(text, { tone = "good", action } = {}) {
  const one = { text, tone, action };
  toasts.set([...toasts.get(), one].slice(-MOST_SHOWN));
  dismissLater(one);
}

/** Toasts stay while any of them has the pointer or the focus. */
function dismissLater(one) {
  const isHeld = () => document.querySelector(".toast:is(:hover, :focus-within)");
  setTimeout(() => (isHeld() ? dismissLater(one) : dismiss(one)), SHOWN_FOR[one.tone]);
}

export const toastError = (error) => toast(sentence(error.message), { tone: "bad" });

const dismiss = (one) => toasts.set(toasts.get().filter((other) => other !== one));

export function Toasts() {
  const show = (one) => html`
    <div class="toast tone-${one.tone}" key=${one}>
      <${Icon} name=${ICONS[one.tone]} />
      <span>${one.text}</span>
      <div class="actions" onClick=${() => dismiss(one)}>
        ${one.action && html`<${one.action.href ? Button : GuardedButton} ...${one.action} />`}
        <${Button} kind="plain" icon="close" label="Dismiss" />
      </div>
    </div>
  `;
  return html`<div class="toasts" aria-live="polite">${toasts.use().map(show)}</div>`;
}
