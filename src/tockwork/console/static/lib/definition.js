// Reading and saving a job's definition, which is kept as its author wrote it.

import { get, jobPath, saveJob } from "./api.js";

/** The points and texts of `schedule`, in whichever form it is written. */
export const entriesOf = (definition) => [definition.schedule ?? []].flat();

/** Letter case and outer spaces never matter in a kind or a policy. */
export const isWord = (written, word) =>
  String(written).trim().toLowerCase() === word.toLowerCase();

export const isAfterJobs = (entry) =>
  isWord(entry?.kind, "afterParent") || isWord(entry?.kind, "afterAll");

export const OUTCOMES = [
  ["succeeded", "Succeeds"],
  ["failed", "Fails"],
  ["completed", "Finishes either way"],
];

/** Tells the user how long an edit lasts, for a job that came from a file. */
export const fateOfEdits = ({ appliedBy }) =>
  appliedBy === "serve"
    ? "The file is not changed. An edit made here stands until this job changes in the file."
    : `The file is not changed, so the next “tockwork ${appliedBy}” undoes an edit made here.`;

/** A number that is kept as written is an object too, but has no prototype. */
export const isMapping = (value) => value instanceof Object && !Array.isArray(value);

export const isSame = (one, other) => JSON.stringify(one) === JSON.stringify(other);

/** Whether a request may have taken effect in spite of its error. */
export const isUnanswered = (error) => error.status === 0 || error.status >= 500;

const unanswered = new Map();

/** As `saveJob`, except that an earlier save whose answer was lost is no conflict. */
export async function saveDefinition(name, definition, revision, more) {
  const earlier = unanswered.get(name) ?? [];
  try {
    const job = earlier.length ? await findJob(name) : null;
    const isOurs = job && earlier.some((sent) => isSame(sent, job.definition));
    const saved = await saveJob(name, definition, isOurs ? job.revision : revision, more);
    unanswered.delete(name);
    return saved;
  } catch (error) {
    if (isUnanswered(error)) unanswered.set(name, [...earlier, definition]);
    throw error;
  }
}

/** Null if there is no such job. */
export const findJob = (name) =>
  get(jobPath(name)).catch((error) => (error.status === 404 ? null : Promise.reject(error)));
