// Which part of the editor each of the server's problems is about.

import { entriesOf, isAfterJobs } from "../../lib/definition.js";
import { entriesOfPlan } from "./plan.js";

/**
 * Gives each problem in an error its `part`: "plan", "body", or null if it is about neither.
 * `draft` and `definition` are what was sent.
 */
export function placed(error, draft, definition) {
  return (error.problems ?? [error]).map(({ message, job, field, line }) => {
    // A change can break another job, such as a child that needs a branch.
    if (job && job !== draft.name.trim()) return { message: `${job}: ${message}`, part: null };
    if (/^(schedule|timezone)\b/.test(field)) {
      return { message, field, part: "plan", ...pointOf(field, message, draft.plan, definition) };
    }
    line ??= lineOf(field, draft.body.lines);
    return { message, field, line, part: field || line ? "body" : null };
  });
}

function lineOf(field, lines) {
  return field && (lines[field] ?? lineOf(field.replace(/(^|[.[])[^.[]*$/, ""), lines));
}

/** The `place` in the form of the point at fault, and its `key`, if one point is. */
function pointOf(field, message, plan, definition) {
  const [, index, key] = /^schedule(?:\[(\d+)\])?\.?(\w*)/.exec(field) ?? [];
  const entries = entriesOf(definition);
  // The form shows the main point first, wherever it was written.
  const placeOf = (entry) => Math.max(0, entriesOfPlan(plan).indexOf(entry));
  if (key === undefined) return {};
  if (index || key) return { place: placeOf(entries[index ?? 0]), key };

  // The checks across jobs name no point, only the job at fault.
  const words = message.split(/[^\w.-]+/);
  const parentsOf = (entry) => [entry.parent ?? entry.parents].flat().map(String);
  const edge = entries
    .filter(isAfterJobs)
    .find((entry) => parentsOf(entry).some((parent) => words.includes(parent)));
  if (!edge) return entries.length === 1 ? { place: 0, key } : {};
  const named = words[1] === "branch" ? "branch" : edge.parents ? "parents" : "parent";
  return { place: placeOf(edge), key: named };
}
