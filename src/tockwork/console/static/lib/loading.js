// Loading data into a component, and keeping it fresh.

import { isOnAws, token } from "./session.js";
import { shared, useCallback, useEffect, useLayoutEffect, useRef, useState } from "./ui.js";

export const FAST_POLL = 700;
export const SLOW_POLL = 3000;

// Every request to a stack is billed.
const SLOWER_ON_AWS = 5;
const LONGEST_BACK_OFF = 4;

const changes = new EventTarget();
token.listen((given) => given && changes.dispatchEvent(new Event("reconnect")));

/** Why some of what is on screen could not be brought up to date. Empty when all is fresh. */
export const refreshErrors = shared([]);

/** Reloads every live view, after this tab has changed something. */
export const announceChange = () => changes.dispatchEvent(new Event("change"));

/**
 * Calls `load(previous)` whenever `inputs` change; `previous` is its last result for these inputs.
 * `every` is a number of milliseconds, or a function of the data that gives one, or nothing for
 * no polling. Polls never overlap, and a hidden tab makes none. A load that got no answer is made
 * again once the server is back, or the user has signed in.
 *
 * `data` outlives a failed poll. It also outlives a change of inputs, and is then `stale`.
 */
export function useLoad(load, inputs, every) {
  const [state, setState] = useState({ data: null, error: null, stale: true });
  const latest = useRef(null);
  const restart = useRef(null);
  latest.current = { load, every };

  useLayoutEffect(() => {
    let data = null;
    let timer = null;
    let turn = 0;
    let failures = 0;
    let isOwed = false;
    let isUnanswered = false;
    let refreshError = null;

    function report(error) {
      const others = refreshErrors.get().filter((one) => one !== refreshError);
      if (error || refreshError) refreshErrors.set(error ? [...others, error] : others);
      refreshError = error;
    }

    async function poll() {
      clearTimeout(timer);
      isOwed = false;
      const wasUnanswered = isUnanswered;
      isUnanswered = false;
      const mine = ++turn;
      const outcome = await latest.current.load(data).then(
        (fresh) => ({ data: fresh, error: null }),
        (error) => ({ data, error }),
      );
      if (mine !== turn) return;
      data = outcome.data;
      failures = outcome.error ? failures + 1 : 0;
      isUnanswered = [0, 401].includes(outcome.error?.status);
      if (wasUnanswered && !outcome.error) changes.dispatchEvent(new Event("reconnect"));
      setState({ ...outcome, stale: false });
      // If the thing was deleted, its own view reports that.
      report(data !== null && outcome.error?.status !== 404 ? outcome.error : null);
      if (pause()) timer = setTimeout(pollIfSeen, pause());
    }

    function pause() {
      const { every } = latest.current;
      const wanted = typeof every === "function" ? (data ? every(data) : SLOW_POLL) : every;
      const least = wanted && failures ? Math.max(wanted, FAST_POLL) : wanted;
      return least * (isOnAws() ? SLOWER_ON_AWS : 1) * Math.min(1 + failures, LONGEST_BACK_OFF);
    }

    function pollIfSeen() {
      if (document.hidden) isOwed = true;
      else poll();
    }

    const listening = new AbortController();
    const { signal } = listening;
    document.addEventListener("visibilitychange", () => isOwed && pollIfSeen(), { signal });
    changes.addEventListener("change", () => latest.current.every && poll(), { signal });
    changes.addEventListener("reconnect", () => isUnanswered && pollIfSeen(), { signal });
    restart.current = () => {
      setState((old) => ({ ...old, stale: true }));
      return poll();
    };
    restart.current();
    return () => {
      turn++;
      clearTimeout(timer);
      listening.abort();
      report(null);
    };
  }, inputs);

  return { ...state, reload: useCallback(() => restart.current(), []) };
}

/** Debounces `value`: gives it once it has stayed the same for a moment. */
export function useSettled(value, milliseconds = 150) {
  const [settled, settle] = useState(value);
  useEffect(() => {
    const timer = setTimeout(() => settle(value), milliseconds);
    return () => clearTimeout(timer);
  }, [value]);
  return settled;
}

/** Work that the user starts. While it is under way, starting it again does nothing. */
export function useTask(work) {
  const [state, setState] = useState({ busy: false, error: null });
  const isBusy = useRef(false);
  async function start(...given) {
    if (isBusy.current) return;
    isBusy.current = true;
    setState({ busy: true, error: null });
    let error = null;
    try {
      await work(...given);
    } catch (thrown) {
      error = thrown;
    }
    isBusy.current = false;
    setState({ busy: false, error });
  }
  return { ...state, start };
}
