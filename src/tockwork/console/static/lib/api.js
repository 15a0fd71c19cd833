// Calls to /v1.

import { noteAccepted, noteRefused, token } from "./session.js";

export class ApiError extends Error {
  /** `status` is 0 when nothing answered. `isTimeout` tells silence from a failed connection. */
  constructor(status, { message, problems = [], field = null, isTimeout = false }) {
    super(message);
    this.status = status;
    this.isTimeout = isTimeout;
    this.problems = problems.length ? problems : [{ message, field, line: null }];
  }
}

export const jobPath = (name, rest = "") => `jobs/${encodeURIComponent(name)}${rest}`;
export const runPath = (id, rest = "") => `runs/${encodeURIComponent(id)}${rest}`;

// API Gateway gives up after 30 seconds, and says so itself.
const TIMEOUT = 35_000;

export const get = (path, query, timeout) => call("GET", path, { query, timeout });
export const post = (path, body = {}, timeout) =>
  call("POST", path, { body: JSON.stringify(body), timeout });
export const put = (path, body) => call("PUT", path, { body: JSON.stringify(body) });
export const remove = (path) => call("DELETE", path);

// After this long, pressing the button again is a new wish.
const RETRIED_WITHIN = 15 * 60_000;
const unanswered = new Map();

// `crypto.randomUUID` is missing from a page that a proxy serves without TLS.
const newKey = () => crypto.getRandomValues(new Uint32Array(4)).join("-");

/** A POST that starts something. Sent again after its answer was lost, it starts nothing more. */
export async function postOnce(path, given = {}) {
  const body = JSON.stringify(given);
  const earlier = unanswered.get(path + body);
  const key = Date.now() - earlier?.at < RETRIED_WITHIN ? earlier.key : newKey();
  unanswered.delete(path + body);
  try {
    return await call("POST", path, { body, key });
  } catch (error) {
    unanswered.set(path + body, { key, at: Date.now() });
    throw error;
  }
}

export const readYaml = (text) => call("POST", "convert", { body: text, type: "application/yaml" });

/** Refused with 409 unless the job is still at `revision`, which is 0 for a new job. */
export const saveJob = (name, definition, revision, more = {}) =>
  call("PUT", jobPath(name), { query: { revision, ...more }, body: JSON.stringify(definition) });

/** Fetches until it has `limit` items, since the server's filtered pages may be short. */
export async function getPage(path, { limit, after, ...query }) {
  const items = [];
  do {
    const page = await get(path, { ...query, after, limit: limit - items.length });
    items.push(...page.items);
    after = page.next;
  } while (after && items.length < limit);
  return { items, next: after };
}

// A request's line must stay under API Gateway's 10 KB, and a name has up to 100 characters.
const NAMES_PER_CALL = 80;

/** Reads these jobs and no others. */
export async function getJobs(names, recent) {
  const calls = [];
  for (let first = 0; first < names.length; first += NAMES_PER_CALL) {
    const some = names.slice(first, first + NAMES_PER_CALL);
    calls.push(get("jobs", { names: some.join(","), limit: some.length, recent }));
  }
  return (await Promise.all(calls)).flatMap((page) => page.items);
}

/** Keeps numbers as written: a 64-bit id must survive being shown, and being saved again. */
export function parseJson(text) {
  return JSON.parse(text, (_, value, context) =>
    typeof value === "number" && context && String(value) !== context.source
      ? JSON.rawJSON(context.source)
      : value,
  );
}

/** What a user typed as a run's input, or as an answer. */
export function readInput(text) {
  try {
    return { input: text.trim() ? parseJson(text) : null };
  } catch (error) {
    return { problem: `This is not JSON. ${error.message}` };
  }
}

export function queryText(query = {}) {
  const given = Object.entries(query).filter(([, value]) => (value ?? "") !== "");
  return given.length ? `?${new URLSearchParams(given)}` : "";
}

async function call(method, path, options = {}) {
  const { query, body, key, type = "application/json", timeout = TIMEOUT } = options;
  const sent = token.get();
  if (!sent) throw new ApiError(401, { message: "You are not signed in." });
  const headers = {
    authorization: `Bearer ${sent}`,
    "tockwork-via": "console",
    ...(body !== undefined && { "content-type": type }),
    ...(key && { "idempotency-key": key }),
  };
  const signal = AbortSignal.timeout(timeout);
  let response, text;
  try {
    response = await fetch(`v1/${path}${queryText(query)}`, { method, headers, body, signal });
    text = await response.text();
  } catch {
    throw new ApiError(0, { message: "The server does not answer.", isTimeout: signal.aborted });
  }
  const isJson = response.headers.get("content-type")?.includes("json");
  const answer = isJson && text ? parseJson(text) : text;
  if (response.ok) {
    noteAccepted(sent);
    return answer;
  }
  if (response.status === 401) {
    noteRefused(sent);
    return call(method, path, options);
  }
  const unexplained = { message: `The server answered with HTTP ${response.status}.` };
  throw new ApiError(response.status, answer?.message ? answer : unexplained);
}
