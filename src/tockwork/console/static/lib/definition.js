// Reading a job's definition, which is kept as its author wrote it.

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
