// The API token, and the server's latest status.

import { recall, remember } from "./memory.js";
import { shared } from "./ui.js";

/** Null while there is none, or after the server has refused it. */
export const token = shared(recall("token"));

/** The latest answer of `GET /v1/status`. */
export const installation = shared(null);

export const isOnAws = () => installation.get()?.home === "aws";

export function signIn(given) {
  remember("token", given);
  token.set(given);
}

/** A link carries the token in its fragment, which browsers do not send to any server. */
export function takeTokenFromAddress() {
  const given = new URLSearchParams(location.hash.slice(1)).get("token");
  if (given === null) return;
  history.replaceState(null, "", "#/jobs");
  signIn(given);
}
