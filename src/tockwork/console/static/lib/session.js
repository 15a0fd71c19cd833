// The API token, and the server's latest status.

import { recall, remember } from "./memory.js";
import { shared } from "./ui.js";

/** Null while there is none, or after the server has refused it. */
export const token = shared(recall("token"));

/** The latest answer of `GET /v1/status`. */
export const installation = shared(null);

export const isOnAws = () => installation.get()?.home === "aws";

/** The latest answer of `GET /v1/caller`. */
export const caller = shared(null);

/** Whether the token has a role: "run" or "admin". Until that is known, the server alone refuses. */
export const useRole = (role) => caller.use()?.roles.includes(role) ?? true;

const refused = new Set();
let untried = null;

export const hasBeenRefused = () => refused.size > 0;

/** A token that is already stored gives way only once the server has accepted the new one. */
export function signIn(given) {
  // A header cannot carry what a chat program puts at the end of a link that it has cut short.
  untried = given.replace(/[^!-~]/g, "?");
  refused.delete(untried);
  if (!recall("token")) remember("token", untried);
  token.set(untried);
}

export function noteAccepted(sent) {
  if (sent !== untried) return;
  untried = null;
  remember("token", sent);
}

/** Falls back on the stored token, which another tab may have renewed. */
export function noteRefused(sent) {
  refused.add(sent);
  const stored = recall("token");
  if (token.get() === sent) token.set(refused.has(stored) ? null : stored);
}

/**
 * A link carries the token in its fragment, which browsers do not send to any server. If this one
 * does, it signs in, shows `address` in its place, and gives true.
 */
export function takeTokenFromAddress(address) {
  const given = new URLSearchParams(location.hash.slice(1)).get("token");
  if (given === null) return false;
  history.replaceState(null, "", address);
  if (given) signIn(given);
  return true;
}
