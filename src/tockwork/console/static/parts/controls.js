// Buttons and form fields.

import { useRole } from "../lib/session.js";
import { classes, html, useId, useState } from "../lib/ui.js";
import { useGuard } from "./guard.js";
import { Icon } from "./icon.js";

/**
 * A link if it has `href`. With `label` and no children it shows only its icon.
 * A `busy` one is not disabled, since that would take the focus from it.
 */
export function Button({ icon, kind, label, busy, shortcut, children, ...rest }) {
  const tag = rest.href ? "a" : "button";
  const hint = [label ?? (shortcut && children), shortcut && `(${keyName(shortcut)})`];
  return html`
    <${tag}
      class=${classes("button", kind, !children && "square")}
      type=${rest.href ? undefined : "button"}
      aria-label=${label}
      aria-busy=${busy || undefined}
      title=${hint.filter(Boolean).join(" ") || undefined}
      data-key=${shortcut}
      ...${rest}
    >
      ${icon && html`<${Icon} name=${icon} />`}${children}
    <//>
  `;
}

/** For every button that starts, stops, saves or deletes something. `needs` is a role. */
export function GuardedButton({ onClick, ...rest }) {
  const meaning = [rest.label, rest.children, rest.disabled].join();
  const guard = useGuard(meaning, onClick);
  return html`<${RoleButton} ...${rest} ...${guard} />`;
}

/** Left out for a token without the role. */
export const RoleButton = ({ needs = "admin", ...rest }) =>
  useRole(needs) && html`<${Button} ...${rest} />`;

const keyName = (key) => (/[A-Z]/.test(key) ? `Shift+${key}` : key.toUpperCase());

export function CopyButton({ text, what }) {
  const [isCopied, setCopied] = useState(false);
  async function copy() {
    await navigator.clipboard.writeText(text);
    setCopied(true);
    setTimeout(() => setCopied(false), 1500);
  }
  const label = isCopied ? "Copied" : `Copy ${what}`;
  return html`
    <${Button} kind="plain" icon=${isCopied ? "check" : "copy"} label=${label} onClick=${copy} />
  `;
}

export const SearchBox = ({ label, value, onInput }) => html`
  <label class="search">
    <${Icon} name="search" />
    <input
      type="search"
      aria-label=${label}
      placeholder="Search"
      data-key="/"
      autocapitalize="off"
      spellcheck=${false}
      value=${value}
      onInput=${(event) => onInput(event.target.value)}
    />
    <kbd aria-hidden="true">/</kbd>
  </label>
`;

/** One of a few. `options` maps each value to its label, as a list of pairs. */
export function Choice({ label, options, value, onChange }) {
  const group = useId();
  const option = ([own, text]) => html`
    <label key=${own}>
      <input type="radio" name=${group} checked=${own === value} onChange=${() => onChange(own)} />
      <span>${text}</span>
    </label>
  `;
  return html`<div class="choice" role="radiogroup" aria-label=${label}>
    ${options.map(option)}
  </div>`;
}

/** A labelled input; a select if it has `options`, and a text area if it has `rows`. */
export function Field({ label, hint, error, options, onInput, wide, ...rest }) {
  const id = useId();
  const tag = options ? "select" : rest.rows ? "textarea" : "input";
  const note = error || hint;
  return html`
    <div class=${classes("field", wide && "wide")}>
      <label for=${id}>${label}</label>
      <${tag}
        id=${id}
        autocomplete="off"
        autocapitalize="off"
        spellcheck=${false}
        aria-invalid=${Boolean(error)}
        aria-describedby=${note ? `${id}-note` : undefined}
        onInput=${(event) => onInput(event.target.value)}
        ...${rest}
      >
        ${options?.map(([value, text]) => html`<option value=${value}>${text}</option>`)}
      <//>
      ${note && html`<${FieldNote} id="${id}-note" error=${error} hint=${hint} />`}
    </div>
  `;
}

export const FieldNote = ({ id, error, hint }) => html`
  <p id=${id} class=${classes("field-note", error && "wrong")}>
    ${error && html`<${Icon} name="warning" />`}<span>${error || hint}</span>
  </p>
`;

export const Checkbox = ({ checked, onChange, children }) => html`
  <label class="checkbox">
    <input
      type="checkbox"
      checked=${checked}
      onChange=${(event) => onChange(event.target.checked)}
    />
    ${children}
  </label>
`;
