import { askForToken, forgetToken, storedToken, tokenFor } from "./token.js";

const READ_TIMEOUT_MS = 8000;
// A verdict may wait for a new model, and the watch list for a whole fleet's trends.
export const LONG_TIMEOUT_MS = 120_000;

/** The daemon answered, and said no. Any other error means that it could not be reached. */
export class Refusal extends Error {
  constructor(status, { error, needs_force: needsForce }) {
    super(error);
    this.needsForce = needsForce;
    this.wantsToken = status === 401 || (status === 403 && Boolean(tokenFor("read")));
  }
}

export const machinePath = (name) => `machines/${encodeURIComponent(name)}`;

/** A query string of those that have a value. */
export const query = (fields) =>
  new URLSearchParams(Object.entries(fields).filter(([, value]) => value || value === 0));

const roleFor = (method) => (method === "GET" ? "read" : "admin");

async function request(method, path, body, timeout) {
  const token = tokenFor(roleFor(method));
  const response = await fetch(`api/v1/${path}`, {
    method,
    headers: {
      ...(token && { Authorization: `Bearer ${token}` }),
      ...(body && { "Content-Type": "application/json" }),
    },
    body: JSON.stringify(body),
    cache: "no-store",
    signal: AbortSignal.timeout(timeout),
  });
  if (response.ok) return response;
  const reply = await response.json().catch(() => ({}));
  // Without our JSON, this is a proxy speaking for a daemon that is not there.
  throw reply.error ? new Refusal(response.status, reply) : new Error(`HTTP ${response.status}`);
}

export const get = async (path, timeout = READ_TIMEOUT_MS) =>
  (await request("GET", path, undefined, timeout)).json();

/** Something that the user asked for. If the token does not allow it, ask for one that does. */
export async function act(method, path, body) {
  try {
    return await request(method, path, body, LONG_TIMEOUT_MS);
  } catch (error) {
    if (!error.wantsToken) {
      throw error instanceof Refusal ? error : new Error("The daemon did not answer.");
    }
    const role = roleFor(method);
    const reason = storedToken(role)
      ? `That is not the ${role} token.`
      : `Enter the ${role} token.`;
    forgetToken(role);
    if (await askForToken(role, reason)) return act(method, path, body);
    throw new Error(`This needs the ${role} token.`);
  }
}

/** The daemon's sentence on what a change has done, if it has one. */
export const effectOf = async (response) => (await response.json()).effect;
