// Instants and durations as text. An instant is ISO text or milliseconds.

import { shared } from "./ui.js";

export const SECOND = 1000;
export const MINUTE = 60 * SECOND;
export const HOUR = 60 * MINUTE;
export const DAY = 24 * HOUR;

export const viewerZone = Intl.DateTimeFormat().resolvedOptions().timeZone;

let skew = 0;

/** The server's time, each second. */
export const now = shared(Date.now());
setInterval(() => document.hidden || now.set(Date.now() + skew), SECOND);

/** A viewer whose clock is wrong still sees the right countdowns. */
export function setServerTime(instant) {
  const difference = millis(instant) - Date.now();
  skew = Math.abs(difference) > 2 * SECOND ? difference : 0;
}

export const millis = (instant) => new Date(instant).getTime();

export const hasSeconds = (instant) => millis(instant) % MINUTE >= SECOND;

const formats = new Map();

function format(instant, options) {
  const key = JSON.stringify(options);
  if (!formats.has(key)) {
    formats.set(key, new Intl.DateTimeFormat(undefined, { hourCycle: "h23", ...options }));
  }
  return formats.get(key).format(new Date(instant));
}

export function clockTime(instant, { zone, seconds = false } = {}) {
  const second = seconds ? "2-digit" : undefined;
  return format(instant, { timeZone: zone, hour: "2-digit", minute: "2-digit", second });
}

export function day(instant, { zone } = {}) {
  const isFar = Math.abs(millis(instant) - now.get()) > 180 * DAY;
  const detail = isFar ? { year: "numeric" } : { weekday: "short" };
  return format(instant, { timeZone: zone, day: "numeric", month: "short", ...detail });
}

export const dayAndTime = (instant, options) =>
  `${day(instant, options)}, ${clockTime(instant, options)}`;

export const exactTime = (instant) => format(instant, { dateStyle: "full", timeStyle: "long" });

/** The tz database may be ahead of the browser's copy. */
export function isKnownZone(zone) {
  try {
    return Boolean(clockTime(0, { zone }));
  } catch {
    return false;
  }
}

/** UTC is a job's zone by default, and then matters only to whoever asked for a backfill in it. */
export const zoneOfSlot = (run, zone) => (run.backfill || zone !== "UTC" ? zone : undefined);

export const knownZone = (zone) => (isKnownZone(zone) ? zone : "UTC");

/** A slot in its job's zone, where it has the day that it was meant for. The zone is named if the viewer's differs. */
export function slotTime(instant, zone) {
  const [there, here] = [zone && knownZone(zone), undefined].map((one) =>
    dayAndTime(instant, { zone: one, seconds: true }),
  );
  return there === here
    ? here
    : `${there} ${knownZone(zone).split("/").at(-1).replaceAll("_", " ")}`;
}

/** `until` is the period's last millisecond. */
export function periodInWords(since, until) {
  const end = millis(until) + 1;
  return `${dayAndTime(since)} to ${(day(since) === day(end) ? clockTime : dayAndTime)(end)}`;
}

/** As a datetime-local input wants it. Swedish happens to write dates in ISO order. */
export const localText = (instant, timeZone) =>
  new Date(instant).toLocaleString("sv", { timeZone }).slice(0, 16).replace(" ", "T");

export function duration(length) {
  if (length < SECOND) return `${Math.round(length)} ms`;
  if (length < 10 * SECOND) return `${Number((length / SECOND).toFixed(1))} s`;
  return inTwoUnits(length);
}

export function relative(instant, from) {
  const ahead = millis(instant) - from;
  const length = Math.abs(ahead);
  if (length < 1.5 * SECOND) return "now";
  // A future time is shown in two units, and a past one in one.
  const [ofHours, ofDays] = ahead > 0 ? [MINUTE, HOUR] : [HOUR, DAY];
  const whole = length < HOUR ? MINUTE : length < DAY ? ofHours : ofDays;
  const text = inTwoUnits(length < MINUTE ? length : length - (length % whole));
  return ahead > 0 ? `in ${text}` : `${text} ago`;
}

/** How long a run took, or has taken until `until`. Null if it never started. */
export function lengthOf(run, until = now.get()) {
  return run.startedAt && Math.max(0, millis(run.finishedAt ?? until) - millis(run.startedAt));
}

const UNITS = [
  [DAY, "d"],
  [HOUR, "h"],
  [MINUTE, "min"],
  [SECOND, "s"],
];

function inTwoUnits(length) {
  const first = UNITS.findIndex(([size]) => length >= size);
  const [[size, unit], [smaller, smallerUnit] = []] = UNITS.slice(first);
  const rest = smaller ? Math.floor((length % size) / smaller) : 0;
  return `${Math.floor(length / size)} ${unit}${rest ? ` ${rest} ${smallerUnit}` : ""}`;
}
