// Between one field of a cron expression and the values that the builder lights up.
// Only the server says what an expression means, or whether it is right.

const range = (low, high) => Array.from({ length: high - low + 1 }, (_, index) => low + index);

const MONTHS =
  "January February March April May June July August September October November December".split(
    " ",
  );
const WEEKDAYS = "Sunday Monday Tuesday Wednesday Thursday Friday Saturday".split(" ");
const LAST_DAY = 32;

/** Places in an expression. */
export const [DAY, WEEKDAY] = [2, 4];

/** `values` are in the order of their buttons, and `steps` are offered as "every n". */
export const FIELDS = [
  { name: "minute", low: 0, high: 59, values: range(0, 59), steps: [2, 5, 10, 15, 30] },
  { name: "hour", low: 0, high: 23, values: range(0, 23), steps: [2, 3, 4, 6, 12] },
  { name: "day", low: 1, high: 31, values: range(1, LAST_DAY), steps: [] },
  { name: "month", low: 1, high: 12, values: range(1, 12), steps: [2, 3, 6], names: MONTHS },
  { name: "weekday", low: 0, high: 6, values: [...range(1, 6), 0], steps: [], names: WEEKDAYS },
];

const ALIASES = {
  "@hourly": "0 * * * *",
  "@daily": "0 0 * * *",
  "@midnight": "0 0 * * *",
  "@weekly": "0 0 * * Sun",
  "@monthly": "0 0 1 * *",
  "@yearly": "0 0 1 Jan *",
  "@annually": "0 0 1 Jan *",
};

/** `@reboot` has no fields. */
export const isAtStart = (expression) => expression.trim().toLowerCase() === "@reboot";

export function termsOf(expression) {
  const text = expression.trim();
  return (ALIASES[text.toLowerCase()] ?? text).split(/\s+/).filter(Boolean);
}

export function withTerm(expression, place, term) {
  const terms = termsOf(expression);
  return FIELDS.map((_, index) => (index === place ? term : (terms[index] ?? "*"))).join(" ");
}

export function labelOf(field, value) {
  if (field.name === "day" && value === LAST_DAY) return "L";
  return field.names ? field.names[value - field.low].slice(0, 3) : String(value);
}

/** The set of values that a term names, or null if buttons cannot show it, as with `Fri#2`. */
export function valuesOf(field, term) {
  const parts = term.split(",").map((part) => valuesOfPart(field, part));
  return parts.includes(null) ? null : new Set(parts.flat());
}

function valuesOfPart(field, part) {
  if (field.name === "day" && part.toUpperCase() === "L") return [LAST_DAY];
  const [, star, from, to, step] = /^(?:(\*)|(\w+)(?:-(\w+))?)(?:\/([1-9]\d*))?$/.exec(part) ?? [];
  const first = star ? field.low : numberOf(field, from);
  const last = to ? numberOf(field, to) : star || step ? Math.max(field.high, first) : first;
  if (first === null || last === null) return null;
  // A range may go round the end, as Fri-Mon does. Weekday 7 is Sunday again.
  const size = field.high - field.low + 1;
  return range(first, last < first ? last + size : last)
    .filter((_, index) => index % (step ?? 1) === 0)
    .map((value) => field.low + ((value - field.low) % size));
}

function numberOf(field, word = "") {
  const isNamed = (name) =>
    [name, name.slice(0, 3)].some((one) => one.toLowerCase() === word.toLowerCase());
  const number = /^\d+$/.test(word)
    ? Number(word)
    : field.low + (field.names?.findIndex(isNamed) ?? -1);
  return number >= field.low && number <= (field.name === "weekday" ? 7 : field.high)
    ? number
    : null;
}

/** The term for these values, with three or more in a row as a range. */
export function termOf(field, values) {
  const runs = [];
  field.values.forEach((value, index) => {
    if (!values.has(value)) return;
    const continues =
      index > 0 && values.has(field.values[index - 1]) && labelOf(field, value) !== "L";
    if (continues) runs.at(-1).push(labelOf(field, value));
    else runs.push([labelOf(field, value)]);
  });
  return runs.map((run) => (run.length > 2 ? `${run[0]}-${run.at(-1)}` : run.join())).join() || "*";
}

/** The one time of day that an expression names, as a time field holds it, or else "". */
export function timeOf(expression) {
  const [minute, hour] = termsOf(expression);
  const isOne = /^\d\d?$/.test(minute) && /^\d\d?$/.test(hour) && minute < 60 && hour < 24;
  return isOne ? `${hour.padStart(2, "0")}:${minute.padStart(2, "0")}` : "";
}

export function withTime(expression, time) {
  const [hour, minute] = time.split(":").map(Number);
  return withTerm(withTerm(expression, 0, minute), 1, hour);
}

/** Which of the month's Fridays, say: what follows the weekday's name, and that in words. */
export const WEEKS = [
  ["", "Every"],
  ["#1", "First"],
  ["#2", "Second"],
  ["#3", "Third"],
  ["#4", "Fourth"],
  ["L", "Last"],
];

/** `Mon#2,Fri#2` is the `weekdays` `Mon,Fri` in the `week` `#2`. */
export function weekOf(term) {
  const parts = term
    .toUpperCase()
    .split(",")
    .map((part) => part.replace(/^L(\w+)$/, "$1L"));
  const [week] = WEEKS.findLast(([mark]) => parts.every((part) => part.endsWith(mark)));
  return { week, weekdays: week ? parts.map((part) => part.slice(0, -week.length)).join() : term };
}

export function weekdayTerm(values, week) {
  const field = FIELDS[WEEKDAY];
  if (!week || !values.size) return termOf(field, values);
  const chosen = field.values.filter((value) => values.has(value));
  return chosen.map((value) => labelOf(field, value) + week).join();
}

/**
 * Cron runs on the day or else on the weekday. But whoever presses Last and Fri means the last
 * Friday, and whoever picks the second Friday means no other day. `place` was pressed last.
 */
export function asMeant(expression, place) {
  const terms = termsOf(expression);
  const { week, weekdays } = weekOf(terms[WEEKDAY]);
  const values = weekdays === "*" ? null : valuesOf(FIELDS[WEEKDAY], weekdays);
  const on = (day, weekday) => terms.with(DAY, day).with(WEEKDAY, weekday).join(" ");
  if (place === DAY && terms[DAY] === "LW") return on("LW", "*");
  if (values && week && place === WEEKDAY) return on("*", terms[WEEKDAY]);
  if (!values || terms[DAY] !== "L") return expression;
  const isWorkWeek = termOf(FIELDS[WEEKDAY], values) === "Mon-Fri";
  return isWorkWeek ? on("LW", "*") : on("*", weekdayTerm(values, "L"));
}
