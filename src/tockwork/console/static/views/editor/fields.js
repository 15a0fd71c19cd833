// Form fields for the keys of a JSON Schema.

import { isMapping, isWord } from "../../lib/definition.js";
import { html } from "../../lib/ui.js";
import { capitalised, sentence } from "../../lib/words.js";
import { Button, Checkbox, Field, FieldNote } from "../../parts/controls.js";
import { ANY, LIST, TEXT, useTyped, WHOLE } from "./notations.js";

const MOST_ROWS = 12;

/** The forms that a value may take, the usual one first. Vars belong to files. */
export const armsOf = (schema) =>
  (schema.anyOf ?? [schema]).filter((arm) => !arm.$ref && arm.type !== "null");

export function errorAt(problems, path) {
  const isWithin = ({ field }) =>
    `${field}.`.replaceAll("[", ".").startsWith(`${path}.`.replaceAll("[", "."));
  const problem = problems.find(isWithin);
  return problem && sentence(problem.message);
}

/** A field for each of `names`, or of the schema's keys. `path` is how problems name `value`. */
export function Fields({ schema, names, wording, path, value, problems, onChange }) {
  return (names ?? Object.keys(schema.properties)).map((name) => {
    const own = schema.properties[name];
    const given = value[name] ?? undefined;
    const [Control, settings] = controlFor(armsOf(own)[0] ?? {}, given, wording);
    return html`<${Control}
      key=${name}
      label=${capitalised(name.replace(/[A-Z]/g, (letter) => ` ${letter.toLowerCase()}`))}
      hint=${own.description}
      placeholder=${own.default}
      error=${errorAt(problems, path ? `${path}.${name}` : name)}
      value=${given}
      onChange=${(other) => onChange({ ...value, [name]: other })}
      ...${settings}
      ...${wording?.[name]}
    />`;
  });
}

const isScalar = (value) => !(value instanceof Object);

/** A value that its usual control cannot show, such as a command as a list, is shown as JSON. */
function controlFor({ type, items, enum: words }, value, wording) {
  const item = (items && armsOf(items)[0]) ?? {};
  const list = [value ?? []].flat();
  const options = type === "boolean" ? [true, false] : words;
  if (options && (value === undefined || options.includes(value))) return [OneOf, { options }];
  if (item.enum && list.every(isScalar)) return [SomeOf, { options: item.enum }];
  if (item.properties && list.every(isMapping)) return [Rows, { schema: item, wording }];
  if (type === "object" && isMapping(value ?? {})) return [Pairs];
  if (type === "string" && isScalar(value)) return [Typed, { notation: TEXT }];
  if (type === "integer" && isScalar(value))
    return [Typed, { notation: WHOLE, inputmode: "numeric" }];
  if (type === "array" && list.every((one) => isScalar(one) && !String(one).includes(","))) {
    return [Typed, { notation: LIST }];
  }
  return [Typed, { notation: ANY, rows: 1, class: "mono", hint: "Text, or JSON." }];
}

export function Typed({ notation, value, rows, as: Input = Field, onChange, ...rest }) {
  const written = { notation, text: value === undefined ? "" : notation.write(value) };
  const [shown, type] = useTyped(value, written, onChange);
  const lines = shown.text.split("\n").length;
  const isTall = rows || lines > 1 || shown.isTall;
  const height = isTall && Math.min(Math.max(rows ?? 1, lines), MOST_ROWS);
  const onInput = (text) =>
    type({ ...shown, text, isTall }, text.trim() ? shown.notation.read(text) : undefined);
  return html`<${Input}
    rows=${height || undefined}
    wide=${Boolean(height)}
    value=${shown.text}
    onInput=${onInput}
    ...${rest}
  />`;
}

function OneOf({ options, value, placeholder, onChange, ...rest }) {
  const textOf = (option) => ({ true: "Yes", false: "No" })[option] ?? option;
  return html`<${Field}
    options=${[["", "Default"], ...options.map((option) => [String(option), textOf(option)])]}
    value=${String(value ?? "")}
    onInput=${(text) => onChange(options.find((option) => String(option) === text))}
    ...${rest}
  />`;
}

const Group = ({ label, hint, error, children }) => html`
  <div class="field wide" role="group" aria-label=${label}>
    <span class="group-label">${label}</span>
    ${children} ${(error || hint) && html`<${FieldNote} error=${error} hint=${hint} />`}
  </div>
`;

/** `usual` is what no value stands for. */
function SomeOf({ options, value, usual = [], onChange, ...rest }) {
  const isOn = (option) => [value ?? usual].flat().some((word) => isWord(word, option));
  const toggle = (option) => () =>
    onChange(options.filter((one) => isOn(one) !== (one === option)));
  const box = (option) =>
    html`<${Checkbox} checked=${isOn(option)} onChange=${toggle(option)}
      >${capitalised(option)}<//
    >`;
  return html`<${Group} ...${rest}><div class="checkboxes">${options.map(box)}</div><//>`;
}

/** `row(item, replace)` gives the fields of one item. */
function List({ items, blank, row, onChange, ...rest }) {
  const line = (item, index) => html`
    <div class="point" role="group" aria-label="${rest.label} ${index + 1}">
      <div class="fields">${row(item, (other) => onChange(items.with(index, other)))}</div>
      <${Button}
        kind="plain"
        icon="trash"
        label="Remove"
        onClick=${() => onChange(items.toSpliced(index, 1))}
      />
    </div>
  `;
  return html`
    <${Group} ...${rest}>
      ${items.map(line)}
      <${Button}
        icon="plus"
        label="Add to ${rest.label}"
        onClick=${() => onChange([...items, blank])}
        >Add<//
      >
    <//>
  `;
}

function Rows({ schema, wording, value, ...rest }) {
  const row = (item, onChange) =>
    html`<${Fields} problems=${[]} ...${{ schema, wording, value: item, onChange }} />`;
  return html`<${List} items=${[value ?? []].flat()} blank=${{}} row=${row} ...${rest} />`;
}

function Pairs({ value, error, onChange, ...rest }) {
  const [pairs, type] = useTyped(value, Object.entries(value ?? {}), onChange);
  const namedIn = (some) => some.filter(([key]) => key.trim());
  function change(others) {
    const named = namedIn(others).map(([key, one]) => [key.trim(), one === undefined ? "" : one]);
    type(others, named.length ? Object.fromEntries(named) : undefined);
  }
  const row = ([key, one], replace) => html`
    <${Field} label="Key" value=${key} onInput=${(other) => replace([other, one])} />
    <${Typed}
      label="Value"
      notation=${ANY}
      value=${one}
      onChange=${(other) => replace([key, other])}
    />
  `;
  const isRepeated = namedIn(pairs).length > Object.keys(value ?? {}).length;
  return html`<${List}
    items=${pairs}
    blank=${[""]}
    row=${row}
    error=${isRepeated ? "A key is here twice, and only its last value counts." : error}
    onChange=${change}
    ...${rest}
  />`;
}
