// All of a job but its name and schedule, both as YAML `text` and as the `keys` that forms show.
//
// Only the server reads and writes YAML, so after an edit one of the two is `ahead` for a moment.

import { post, readYaml } from "../../lib/api.js";
import { isMapping } from "../../lib/definition.js";
import { keysOf, planOf } from "./plan.js";

export const yamlOf = async (definition) => (await post("convert", definition)).yaml;

export const bodyOf = ({ schedule, timezone, ...keys }, comments = []) =>
  inStep({ keys, comments, ahead: "keys" });

/** `isTyping` keeps a half-typed `schedule` from being taken for a pasted one. */
export const withText = (body, text, isTyping) => ({ ...body, text, isTyping, ahead: "text" });
export const withKeys = (body, keys) => ({ ...body, keys, ahead: "keys" });

/** When the text is written anew, its comments gather at the top. */
async function inStep(body) {
  if (!body.ahead) return body;
  const text =
    body.ahead === "text" ? body.text : [...body.comments, await yamlOf(body.keys)].join("\n");
  const { definition, lines, comments } = await readYaml(text);
  return { ...body, text, keys: definition, lines, comments, ahead: null };
}

/** The draft with its body in step, and with the name and schedule of a pasted job in the form. */
export async function settled(draft) {
  const body = await inStep(draft.body);
  const { name, definition } = jobIn(body.keys);
  if (body.isTyping || !(name || "schedule" in definition || "timezone" in definition)) {
    return body === draft.body ? draft : { ...draft, body };
  }
  return {
    name: draft.name || name,
    plan: planOf(name ? definition : { ...keysOf(draft.plan), ...definition }),
    body: await bodyOf(definition, body.comments),
  };
}

/** Finds the job in a file of one job, or under its name. A file with more would lose the rest. */
function jobIn(keys) {
  const { timezone, ...rest } = keys;
  const onlyEntryOf = (value) =>
    isMapping(value) && Object.keys(value).length === 1 ? Object.entries(value)[0] : [];
  const [key, value] = onlyEntryOf(rest);
  const [name, job] = key === "jobs" ? onlyEntryOf(value) : [key, value];
  const isJob = isMapping(job) && (key === "jobs" || "action" in job || "steps" in job);
  return isJob ? { name, definition: { timezone, ...job } } : { name: "", definition: keys };
}
