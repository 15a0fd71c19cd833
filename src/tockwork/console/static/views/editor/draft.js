// A job while it is being edited: its name, its schedule's plan, and the YAML text of the rest.

import { ApiError, post, readYaml, saveJob } from "../../lib/api.js";
import { useLoad, useSettled, useTask } from "../../lib/loading.js";
import { useMemo, useState } from "../../lib/ui.js";
import { keysOf, planOf } from "./plan.js";

// Checked here, since a name such as ".." would change the address that it is sent to.
const NAME = /^[A-Za-z0-9][\w.-]{0,99}$/;
export const NAME_RULE =
  "A name has letters, digits, “-”, “_” and “.”, and starts with a letter or a digit.";

export const yamlOfRest = async ({ schedule, timezone, ...rest }) =>
  (await post("convert", rest)).yaml;

/** `job` is null for a new one. `definition` and `yaml` are where the editing starts. */
export function useDraft({ job, definition, yaml }, onSaved) {
  const first = useMemo(
    () => ({ name: job?.name ?? "", plan: planOf(definition), text: yaml }),
    [],
  );
  const [draft, setDraft] = useState(first);
  const [refused, setRefused] = useState(null);
  const { plan, text } = draft;
  const name = draft.name.trim();
  const differs = (part) => JSON.stringify(draft[part]) !== JSON.stringify(first[part]);

  // A schedule that was not touched is saved exactly as it was written.
  const { schedule, timezone } = differs("plan") ? keysOf(plan) : definition;
  const settledText = useSettled(text, 400);
  const parsed = useLoad(() => readYaml(settledText), [settledText]);
  const rest = parsed.data?.definition ?? (parsed.error ? {} : definition);
  const { jitter, startAt, endAt, except } = rest;
  const timing = {
    schedule: schedule ?? null,
    timezone,
    jitter,
    startAt,
    endAt,
    except,
    job: name,
  };
  const asked = useSettled(JSON.stringify(timing), 120);
  const preview = useLoad(() => post("preview", JSON.parse(asked)), [asked]);

  const saving = useTask(async () => {
    let written;
    try {
      if (!NAME.test(name)) throw new ApiError(400, { message: NAME_RULE });
      written = await readYaml(text);
      const whole = inOrder(definition, { schedule, timezone, ...written.definition });
      onSaved(await saveJob(name, whole, job?.revision ?? 0));
    } catch (error) {
      const isTaken = error.status === 409 && !job;
      const problems = isTaken
        ? [{ part: "name", message: error.message }]
        : placed(error, written);
      setRefused({ draft, problems, isStale: Boolean(job) && [404, 409].includes(error.status) });
    }
  });

  /** A whole job may be pasted, or a file of one job: its schedule and name move up into the form. */
  async function liftSchedule() {
    const pasted = (await readYaml(text).catch(() => null))?.definition ?? {};
    const [filedName, written] = onlyJobIn(pasted) ?? ["", pasted];
    if (!(filedName || "schedule" in written || "timezone" in written)) return;
    const lifted = {
      plan: planOf({ schedule, timezone, ...written }),
      text: await yamlOfRest(written),
    };
    setDraft((old) =>
      old.text === text ? { ...old, ...lifted, name: old.name || filedName } : old,
    );
  }

  const found = [parsed, preview].flatMap(({ error }) =>
    error?.status === 400 ? placed(error, parsed.data) : [],
  );
  /** An error from a save stays marked until that part of the form is changed. */
  function problemsIn(part) {
    const isAsRefused = part ? refused?.draft[part] === draft[part] : refused?.draft === draft;
    const own = (problems) => problems.filter((problem) => problem.part === part);
    const standing = isAsRefused ? own(refused.problems) : [];
    return standing.length ? standing : own(found);
  }

  return {
    ...draft,
    change: (part) => (value) => setDraft((old) => ({ ...old, [part]: value })),
    isChanged: Object.keys(draft).some(differs),
    hasTrigger: "trigger" in rest,
    preview,
    saving,
    refused,
    problemsIn,
    liftSchedule,
  };
}

const isMapping = (value) => value instanceof Object && !Array.isArray(value);

/** The name and definition in a file of one job. A file with more would lose the rest. */
function onlyJobIn({ jobs, ...rest }) {
  const entries = Object.entries(isMapping(jobs) ? jobs : {});
  const isAlone = entries.length === 1 && !Object.keys(rest).length;
  return isAlone && isMapping(entries[0][1]) ? entries[0] : null;
}

/** The keys keep the places that their author gave them. */
function inOrder(model, definition) {
  const keys = new Set([...Object.keys(model), ...Object.keys(definition)]);
  return Object.fromEntries([...keys].map((key) => [key, definition[key]]));
}

/** The problems in an error, each with the part of the draft that it is about, if any. */
function placed(error, converted) {
  const parentOf = (field) => field.replace(/(^|[.[])[^.[]*$/, "");
  const lineOf = (field) => field && (converted?.lines[field] ?? lineOf(parentOf(field)));
  return (error.problems ?? [error]).map(({ message, field, line }) => {
    if (message === NAME_RULE) return { message, part: "name" };
    if (/^(schedule|timezone)\b/.test(field)) return { message, field, part: "plan" };
    return { message, field, line: line ?? lineOf(field), part: field || line ? "text" : null };
  });
}
