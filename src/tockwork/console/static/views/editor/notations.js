// How a value is written in a text field, and read back. An empty field is no value.

import { parseJson } from "../../lib/api.js";
import { isSame } from "../../lib/definition.js";
import { useState } from "../../lib/ui.js";

const textOf = (value) => (typeof value === "string" ? value : JSON.stringify(value));

/** Text stays text, unless it is JSON in brackets or quotes, or a value that prints back the same. */
function readAny(text) {
  try {
    const isJson = /^\s*[[{"]/.test(text) || (text !== "null" && String(JSON.parse(text)) === text);
    return isJson ? parseJson(text) : text;
  } catch {
    return text;
  }
}

export const TEXT = { write: textOf, read: (text) => text };
export const WORD = { write: textOf, read: (text) => text.trim() };
export const WHOLE = {
  write: textOf,
  read: (text) => (/^\s*\d+\s*$/.test(text) ? Number(text) : text),
};
export const LIST = {
  write: (value) => [value].flat().map(textOf).join(", "),
  read: (text) => text.match(/[^,\s]([^,]*[^,\s])?/g) ?? undefined,
};
export const ANY = {
  write: (value) =>
    typeof value === "string" && value && readAny(value) === value ? value : JSON.stringify(value),
  read: readAny,
};

/**
 * What was typed, such as a comma at the end, stays as typed for as long as it means `value`.
 * Gives that, or else `written`, and a function that takes what is typed and its meaning.
 */
export function useTyped(value, written, onChange) {
  const [last, setLast] = useState(null);
  function type(typed, meant) {
    setLast({ typed, meant });
    onChange(meant);
  }
  return [last && isSame(last.meant, value) ? last.typed : written, type];
}
