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
  notRun: ["Not run", "dashed", "quiet"],
};

export function look(state) {
  const [label, icon, tone] = STATES[state] ?? [state, "dashed", "quiet"];
  return { label, icon, tone };
}

export const isUnfinished = (run) => run.status === "queued" || run.status === "running";
export const hasFailed = (run) => look(run.status).tone === "bad";
export const stateOfRun = (run) =>
  run.stopping ? "stopping" : run.answerBy ? "waiting" : run.status;

/** Every state that applies to a job, the most urgent first. */
export function statesOfJob(job) {
  const last = job.lastRun;
  const states = [
    ...job.trouble,
    !job.enabled && "disabled",
    job.paused && "paused",
    last && isUnfinished(last) && last.status,
  ].filter(Boolean);
  if (states.length) return states;
  if (last && hasFailed(last)) return [last.status];
  return [job.recent.some((run) => run.status === "succeeded") ? "healthy" : "idle"];
}

const REASONS = {
  minDelay: "It came within the job's minDelay of the run before.",
  overlap: "The job already had as many runs in flight as its overlap policy allows.",
  missed: "The scheduler could not start it in time, and the job's catchUp policy left it out.",
  disabled: "The job was paused or disabled.",
  filtered: "The event did not pass the trigger's “when”.",
  upstream: "The join did not get all the runs that it needs.",
  duplicate: "The join had already run for this key.",
  requested: "Someone cancelled it.",
  replaced: "A newer run took its place.",
  deleted: "The job was deleted.",
};

export function reasonInWords({ reason, missed }) {
  if (missed?.count > 1) {
    return `${counted(missed.count, "slot")} could not start in time, and the job's catchUp policy left them out.`;
  }
  return REASONS[reason] ?? reason;
}

const TRIGGERS = {
  schedule: "Schedule",
  manual: "Run now",
  parent: "Parent job",
  failure: "Failure of a job",
  backfill: "Backfill",
  start: "Server start",
};

export const triggerInWords = (trigger) => TRIGGERS[trigger] ?? capitalised(trigger);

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
