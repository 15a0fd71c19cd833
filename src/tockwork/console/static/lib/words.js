// What the API's codes are called on screen. Each state has its own icon as well as a tone.

const STATES = {
  queued: ["Queued", "clock", "quiet"],
  running: ["Running", "spinner", "busy"],
  waiting: ["Waiting", "clock", "busy"],
  stopping: ["Stopping", "spinner", "warn"],
  succeeded: ["Succeeded", "done", "good"],
  failed: ["Failed", "crossed", "bad"],
  timedOut: ["Timed out", "hourglass", "bad"],
  interrupted: ["Interrupted", "bolt", "bad"],
  cancelled: ["Cancelled", "stopped", "quiet"],
  skipped: ["Skipped", "skipped", "quiet"],
  incomplete: ["Incomplete", "warning", "warn"],

  healthy: ["Healthy", "done", "good"],
  failing: ["Failing", "crossed", "bad"],
  watcherFailing: ["Watcher failing", "crossed", "bad"],
  overdue: ["Overdue", "warning", "warn"],
  paused: ["Paused", "paused", "quiet"],
  disabled: ["Disabled", "off", "quiet"],
  idle: ["Idle", "dashed", "quiet"],
  unknown: ["Not recorded", "help", "quiet"],
  unread: ["Not counted yet", "dashed", "quiet"],
  notRun: ["Not run", "dashed", "quiet"],
};

export function look(state) {
  const [label, icon, tone] = STATES[state] ?? [state, "dashed", "quiet"];
  return { label, icon, tone };
}

export const isUnfinished = (run) => run.status === "queued" || run.status === "running";
export const hasFailed = (run) => look(run.status).tone === "bad";
/** Cancelling such a run stops its whole backfill. */
export const leadsBackfill = (run) =>
  isUnfinished(run) && run.trigger === "backfill" && !run.rerunOf;
export const stateOfRun = (run) =>
  run.stopping ? "stopping" : run.answerBy ? "waiting" : run.status;

/** Every state that applies to a job, the most urgent first. */
export const statesOfJob = (job) => job.states;

export const countsInWords = (counts) =>
  Object.entries(counts)
    .map(([status, count]) => `${count.toLocaleString()} ${look(status).label.toLowerCase()}`)
    .join(", ");

// In a few words for a list, and as a sentence.
const REASONS = {
  minDelay: ["Too soon after the last run", "It came within the job's minDelay of the run before."],
  overlap: [
    "Another run was in flight",
    "The job already had as many runs in flight as its overlap policy allows.",
  ],
  debounce: [
    "Superseded by a later trigger",
    "A later trigger came within the job's debounce, and runs in its place.",
  ],
  missed: [
    "Missed its time",
    "The scheduler could not start it in time, and the job's catchUp policy left it out.",
  ],
  disabled: ["The job was off", "The job was paused or disabled."],
  filtered: ["Filtered out", "The event did not pass the trigger's “when”."],
  upstream: ["A parent's run was missing", "The join did not get all the runs that it needs."],
  duplicate: ["Already joined", "The join had already run for this key."],
  requested: ["Cancelled on request", "Someone cancelled it."],
  replaced: ["Replaced by a newer run", "A newer run took its place."],
  deleted: ["The job was deleted", "The job was deleted."],
};

export const reasonInBrief = ({ reason, missed }) =>
  missed ? `Missed ${counted(missed.count, "slot")}` : (REASONS[reason]?.[0] ?? reason);

export function reasonInWords({ reason, missed }) {
  if (missed?.count > 1) {
    return `${counted(missed.count, "slot")} could not start in time, and the job's catchUp policy left them out.`;
  }
  return REASONS[reason]?.[1] ?? reason;
}

const WAITS = {
  hold: "the hold to be released",
  pause: "the job to be resumed",
  debounce: "triggers to stop coming",
};

export const waitInWords = ({ waitsFor }) =>
  waitsFor && `Waits for ${WAITS[waitsFor] ?? `the ${waitsFor}`}`;

const TRIGGERS = {
  schedule: "Schedule",
  manual: "Run now",
  parent: "Parent job",
  failure: "Failure of a job",
  backfill: "Backfill",
  start: "Server start",
};

export const triggerInWords = (trigger) => TRIGGERS[trigger] ?? capitalised(trigger);

export function causeInWords(run) {
  if (run.attempt > 1) return `Retry ${run.attempt - 1}`;
  return run.rerunOf ? "Rerun" : run.reminder ? "Reminder" : triggerInWords(run.trigger);
}

export const capitalised = (text) => text.charAt(0).toUpperCase() + text.slice(1);

// The server's messages start in lower case, and often with a name, whose case must stay.
const PLAIN_OPENING = /^(an?|the|this|that|there|its?|no|too|is|must|cannot|unknown|expected) /;

export const sentence = (text) =>
  text.replace(PLAIN_OPENING, capitalised) + (/[.?!]$/.test(text) ? "" : ".");

export const counted = (count, noun) =>
  `${count.toLocaleString()} ${noun}${count === 1 ? "" : "s"}`;

export function size(bytes) {
  if (bytes < 1024) return counted(bytes, "byte");
  return bytes < 2 ** 20 ? `${Math.round(bytes / 1024)} KB` : `${(bytes / 2 ** 20).toFixed(1)} MB`;
}

export const jobOfRun = (id) => id.split(".").slice(0, -2).join(".");
