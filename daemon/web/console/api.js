// The JSON API, and who is calling it.

const TIMEOUT_MSEC = 40_000;

export class Refusal extends Error {
  /** @param {number} status 0 if nothing answered. @param {string} message */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** @type {{session: Session | null, projects: Project[]}} */
export const caller = { session: null, projects: [] };

/** @param {string} path @param {RequestInit} options @returns {Promise<any>} */
async function request(path, options) {
  const unanswered = () => Promise.reject(new Refusal(0, "darnd does not answer"));
  const reply = await fetch(`/api/v1${path}`, options).catch(unanswered);
  if (reply.ok) return reply.json().catch(unanswered);
  // Without a session, this address is the log-in page.
  if (reply.status === 401) location.reload();
  const body = await reply.json().catch(() => null);
  throw new Refusal(reply.status, body?.error ?? `the server answered ${reply.status}`);
}

/** @typedef {Record<string, string | number | null | undefined>} Query */

/** Leaves out empty values. @param {Query} query */
export function queryText(query) {
  const pairs = Object.entries(query).filter(([, value]) => value || value === 0);
  return pairs.length ? `?${new URLSearchParams(pairs.map(([name, value]) => [name, String(value)]))}` : "";
}

/** @param {string} path @param {Query} query @param {AbortSignal} [signal] */
export const get = (path, query = {}, signal) =>
  request(path + queryText(query), {
    signal: AbortSignal.any([AbortSignal.timeout(TIMEOUT_MSEC), ...(signal ? [signal] : [])]),
  });

/** @param {"POST" | "DELETE"} method @param {string} path @param {object} [body] */
export async function send(method, path, body) {
  // Another tab may have logged in since, and so replaced the cookie.
  caller.session = await get("/session");
  const headers = { "Content-Type": "application/json", "X-Darn-CSRF": caller.session?.csrf ?? "" };
  return request(path, { method, headers, body: method === "POST" ? JSON.stringify(body ?? {}) : null });
}

/** Why the caller may not act in that role, or "". @param {Role} needed @param {string | null} project */
export function roleLack(needed, project) {
  const order = ["viewer", "submitter", "approver", "admin"];
  const roles = caller.session?.roles ?? {};
  const held = Math.max(order.indexOf(roles["*"]), order.indexOf(roles[project ?? "*"]));
  if (held >= order.indexOf(needed)) return "";
  const place = project ?? "every project";
  return `This needs the ${needed} role in ${place}.${held < 0 ? "" : ` Your role is ${order[held]}.`}`;
}

/** @param {unknown} error */
export const messageOf = (error) => (error instanceof Error ? error.message : String(error));
