// Preact and htm, and the few helpers that every component uses.

import htm from "../vendor/htm/htm.js";
import { useLayoutEffect, useState } from "../vendor/preact/hooks.js";
import { Component, h } from "../vendor/preact/preact.js";

export * from "../vendor/preact/hooks.js";
export { render } from "../vendor/preact/preact.js";

const BREAK_BESIDE_TEXT = /(?<=[^>\s])\s*\n\s*|\s*\n\s*(?=[^<\s])/g;
const templates = new WeakMap();

/** htm drops white space that holds a line break. Beside text, this keeps one space, as HTML does. */
export function html(parts, ...values) {
  if (!templates.has(parts)) {
    templates.set(
      parts,
      parts.map((part) => part.replace(BREAK_BESIDE_TEXT, " ")),
    );
  }
  return htm.call(h, templates.get(parts), ...values);
}

export const classes = (...names) => names.filter(Boolean).join(" ");

/** A component that is drawn again only when one of its props is another object. */
export function memo(draw) {
  return class extends Component {
    shouldComponentUpdate(props) {
      return Object.keys(props).some((name) => props[name] !== this.props[name]);
    }
    render(props) {
      return draw(props);
    }
  };
}

/** A value that lives outside components. `use()` reads it and draws the caller when it changes. */
export function shared(value) {
  const listeners = new Set();
  return {
    get: () => value,
    set(next) {
      value = next;
      for (const listener of listeners) listener(next);
    },
    listen: (listener) => listeners.add(listener),
    use() {
      const [, show] = useState(value);
      useLayoutEffect(() => {
        listeners.add(show);
        show(value);
        return () => listeners.delete(show);
      }, []);
      return value;
    },
  };
}

export function useTitle(title) {
  useLayoutEffect(() => {
    document.title = `${title} · Tockwork`;
  }, [title]);
}
