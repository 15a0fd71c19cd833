// Points by which one run would start a job twice, and the join that could take their place.

import { jobPath, post } from "./api.js";
import { entriesOf, isAfterJobs, isSame, isWord } from "./definition.js";

const edgesOf = (definition) => entriesOf(definition).filter(isAfterJobs);
const parentsOf = (point) => [point.parent ?? point.parents].flat().map(String);

/** Those that saving `definition` in place of `before` would add. */
export async function secondRoutes(name, definition, before = {}) {
  const schedule = edgesOf(definition);
  if (!schedule.length || isSame(schedule, edgesOf(before))) return [];
  return (await post(jobPath(name, "/second-routes"), { schedule })).items;
}

export const routeInWords = ({ job, ancestor, parents }) =>
  `One run of ${ancestor} can start ${job} twice, as it follows ${parents.join(" and ")} separately.`;

/** The definition with one join for the points at fault. Null if that would lose a condition. */
export function joined(name, definition, routes) {
  if (routes.some((route) => route.job !== name)) return null;
  const atFault = new Set(routes.flatMap((route) => route.parents));
  const points = edgesOf(definition).filter((one) => parentsOf(one).some((p) => atFault.has(p)));
  const on = ["succeeded", "completed"].find((word) =>
    points.every((one) => isWord(one.on ?? "succeeded", word)),
  );
  if (!on || points.some((one) => one.branch ?? one.forEach ?? one.match ?? one.within)) return null;
  const parents = [...new Set(points.flatMap(parentsOf))];
  const join = { kind: "afterAll", parents, ...(on !== "succeeded" && { on }) };
  const others = entriesOf(definition).filter((one) => !points.includes(one));
  return { ...definition, schedule: [...others, join] };
}
