// The fields of each kind of point.

import { get } from "../../lib/api.js";
import { isWord, OUTCOMES } from "../../lib/definition.js";
import { useLoad, useSettled } from "../../lib/loading.js";
import { html, useId } from "../../lib/ui.js";
import { Field, FieldNote } from "../../parts/controls.js";
import { Typed } from "./fields.js";
import { LIST, WORD } from "./notations.js";

const TIME = { key: "time", label: "Time", placeholder: "09:00" };
const JOINT_OUTCOMES = [
  ["succeeded", "All succeed"],
  ["completed", "All finish either way"],
];

/** `start` is a new point's values. A field with `isList` is typed with commas between. */
export const KINDS = {
  cron: {
    label: "Cron",
    start: { expression: "0 18 * * *" },
    fields: [{ key: "expression", label: "Expression", class: "mono" }],
  },
  interval: {
    label: "Interval",
    start: { every: "1h" },
    fields: [
      { key: "every", label: "Every", placeholder: "30m" },
      { key: "from", label: "Counted from", placeholder: "When saved" },
    ],
  },
  hourly: { label: "Hourly", start: { minute: 30 }, fields: [{ key: "minute", label: "Minute" }] },
  daily: { label: "Daily", start: { time: "18:00" }, fields: [TIME] },
  weekly: {
    label: "Weekly",
    start: { days: ["Mon"], time: "09:00" },
    fields: [{ key: "days", label: "Days", placeholder: "Mon, Thu", isList: true }, TIME],
  },
  monthly: {
    label: "Monthly",
    start: { day: 1, time: "09:00" },
    fields: [{ key: "day", label: "Day", placeholder: "1 to 31, or last" }, TIME],
  },
  once: { label: "Once", fields: [{ key: "at", label: "At", placeholder: "2030-01-31 09:00" }] },
  afterParent: {
    label: "After a job",
    fields: [
      { key: "parent", label: "Job", isJob: true },
      { key: "on", label: "When it", options: OUTCOMES },
      { key: "branch", label: "On branch", placeholder: "Any" },
      { key: "forEach", label: "For each", placeholder: "$parent.items", class: "mono" },
    ],
  },
  afterAll: {
    label: "After several jobs",
    fields: [
      { key: "parents", label: "Jobs", placeholder: "first, second", isList: true },
      { key: "on", label: "When they", options: JOINT_OUTCOMES },
      { key: "match", label: "Match", placeholder: "day, $parent.id", class: "mono" },
      { key: "within", label: "Within", placeholder: "Such as 6h" },
    ],
  },
};

export const kindOf = (point) => Object.keys(KINDS).find((kind) => isWord(point?.kind, kind));

export const newPoint = (kind) => ({ kind, ...KINDS[kind].start });

/** `errors` has a message for each key at fault, and under "" for the point as a whole. */
export function PointFields({ point, errors, onChange }) {
  if (typeof point === "string") {
    return html`
      <${Field}
        label="Schedule text"
        class="mono"
        rows="2"
        wide
        value=${point}
        error=${errors[""]}
        onInput=${onChange}
      />
    `;
  }
  const fields = KINDS[kindOf(point)]?.fields ?? [];
  const field = ({ key, ...rest }) => html`
    <${PointField}
      key="${point.kind}.${key}"
      value=${point[key]}
      error=${errors[key]}
      onChange=${(value) => onChange({ ...point, [key]: value })}
      ...${rest}
    />
  `;
  const others = Object.keys(errors).filter((key) => !fields.some((one) => one.key === key));
  return [
    ...fields.map(field),
    ...others.map((key) => html`<${FieldNote} error=${errors[key]} />`),
  ];
}

function PointField({ value, isList, isJob, options, onChange, ...rest }) {
  if (options) {
    const [chosen] = options.find(([word]) => isWord(value, word)) ?? options[0];
    return html`<${Field} options=${options} value=${chosen} onInput=${onChange} ...${rest} />`;
  }
  return html`<${Typed}
    as=${isJob ? JobField : Field}
    notation=${isList ? LIST : WORD}
    value=${value ?? undefined}
    onChange=${onChange}
    ...${rest}
  />`;
}

/** Suggests the names that contain what has been typed. */
function JobField(props) {
  const list = useId();
  const search = useSettled(props.value.trim());
  const found = useLoad(() => get("jobs", { search, limit: 10, recent: 0 }), [search]).data;
  return html`
    <${Field} list=${list} ...${props} />
    <datalist id=${list}>
      ${found?.items.map(({ name }) => html`<option value=${name} />`)}
    </datalist>
  `;
}
