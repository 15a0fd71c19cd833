// A job while it is being edited: its name, its schedule's plan, and its body, which is all else.

import { post } from "../../lib/api.js";
import { findJob, isSame, isUnanswered, saveDefinition } from "../../lib/definition.js";
import { useLoad, useSettled, useTask } from "../../lib/loading.js";
import { secondRoutes } from "../../lib/second-routes.js";
import { useLayoutEffect, useRef, useState } from "../../lib/ui.js";
import { settled } from "./body.js";
import { keysOf, planOf } from "./plan.js";
import { placed } from "./problems.js";

// Checked here, since a name such as ".." would change the address that it is sent to.
const NAME = /^[A-Za-z0-9][\w.-]{0,99}$/;
export const NAME_RULE =
  "A name has letters, digits, “-”, “_” and “.”, and starts with a letter or a digit.";

const PREVIEWED = ["timezone", "jitter", "startAt", "endAt", "except", "enabled", "notify"];

/**
 * `start` has the `job`, which is null for a new one, the job that it is `like`, and the
 * `definition` and `body` to begin with. The editor `isDone` after a save unless it was
 * edited meanwhile.
 */
export function useDraft(start, onSaved) {
  // What the draft is a change to.
  const [base, setBase] = useState(() => ({
    ...start,
    name: start.job?.name ?? "",
    plan: planOf(start.definition),
  }));
  const [draft, setDraft] = useState({ name: base.name, plan: base.plan, body: base.body });
  const [refused, setRefused] = useState(null);
  const edits = useRef(0);
  const acceptedRoutes = useRef([]);
  // A save that ends after the user has left must not take them anywhere.
  useLayoutEffect(() => () => edits.current++, []);

  const resting = useSettled(draft, 200);
  const settling = useLoad(async () => {
    const inStep = await settled(resting);
    setDraft((now) => (now === resting ? inStep : now));
    return null;
  }, [resting]);
  const unreadable = draft.body.ahead && settling.error;

  const definition = definitionOf(draft, base);
  const previewed = Object.fromEntries(PREVIEWED.map((key) => [key, definition[key]]));
  const timing = { ...previewed, schedule: definition.schedule ?? null, job: draft.name.trim() };
  const asked = useSettled(JSON.stringify(timing), 120);
  const preview = useLoad(async () => {
    try {
      return await post("preview", JSON.parse(asked));
    } catch (error) {
      throw Object.assign(error, { found: placed(error, draft, definition) });
    }
  }, [asked]);

  const saving = useTask(async (revision = base.job?.revision ?? 0) => {
    const editsBefore = edits.current;
    let sent = draft;
    try {
      sent = await settled({ ...draft, body: { ...draft.body, isTyping: false } });
      if (edits.current === editsBefore) setDraft(sent);
      const name = sent.name.trim();
      if (!NAME.test(name)) {
        return setRefused({ draft: sent, problems: [{ part: "name", message: NAME_RULE }] });
      }
      const whole = definitionOf(sent, base);
      const routes = await secondRoutes(name, whole, base.job?.definition);
      if (routes.length && !isSame(routes, acceptedRoutes.current)) {
        return setRefused({ draft: sent, problems: [], routes });
      }
      const job = await saveDefinition(name, whole, revision, { like: base.like?.name });
      setBase({ ...sent, job, definition: whole });
      setRefused(null);
      onSaved(job, { isDone: edits.current === editsBefore, comments: sent.body.comments });
    } catch (error) {
      setRefused({ draft: sent, ...(await refusalOf(error, sent, base)) });
    }
  });

  const found = [
    ...(unreadable?.status === 400 ? placed(unreadable, draft, definition) : []),
    ...(preview.error?.status === 400 ? preview.error.found : []),
  ];
  /** An error from a save stays marked until that part of the form is changed. */
  function problemsIn(part) {
    const isAsRefused = part ? refused?.draft[part] === draft[part] : refused?.draft === draft;
    const own = (problems) => problems.filter((problem) => problem.part === part);
    const standing = isAsRefused ? own(refused.problems) : [];
    return standing.length ? standing : own(found);
  }

  return {
    ...draft,
    job: base.job,
    change: (part) => (value) => {
      edits.current++;
      setDraft((old) => ({ ...old, [part]: value }));
    },
    isChanged:
      draft.name !== base.name ||
      !isSame(draft.plan, base.plan) ||
      draft.body.text !== base.body.text ||
      draft.body.ahead === "keys",
    unreadable,
    preview,
    saving,
    saveDespite(routes) {
      acceptedRoutes.current = routes;
      saving.start();
    },
    refused,
    problemsIn,
    definition,
  };
}

/** A schedule that was not touched is saved exactly as written, and keys keep their places. */
function definitionOf({ plan, body }, base) {
  const { schedule, timezone } = isSame(plan, base.plan) ? base.definition : keysOf(plan);
  const definition = { schedule, timezone, ...body.keys };
  const keys = new Set([...Object.keys(base.definition), ...Object.keys(definition)]);
  return Object.fromEntries([...keys].map((key) => [key, definition[key]]));
}

/** With a `conflict`, its `theirs` is the job as it now is, or null if it was deleted. */
async function refusalOf(error, sent, base) {
  if (isUnanswered(error)) return { problems: [], unanswered: error };
  if (error.status !== 409) return { problems: placed(error, sent, definitionOf(sent, base)) };
  if (!base.job) return { problems: [{ part: "name", message: error.message }] };
  return findJob(base.job.name).then(
    (theirs) => ({ problems: [], conflict: { theirs } }),
    () => ({ problems: [{ part: null, message: error.message }] }),
  );
}
