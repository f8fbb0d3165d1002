// What the other modules share: asking the server, and changing the page without disturbing its reader.

/**
 * Fetches, and throws an error that has the cause and the next step.
 * @param {string} address
 * @param {RequestInit & {headers?: Record<string, string>}} [options]
 * @returns {Promise<Response>}
 */
export async function ask(address, options = {}) {
  const response = await fetch(address, { ...options, headers: { ...options.headers, "X-Requested-With": "console" } }).catch(() => {
    throw new Error("Spindle cannot be reached. Check your connection, and try again.");
  });
  if (response.ok) return response;
  const own = response.headers.get("Content-Type")?.startsWith("text/plain");
  throw new Error(own ? await response.text() : `A proxy answers with status ${response.status}. Try again in a moment.`);
}

/**
 * Shows what is wrong, or with no argument that nothing is.
 * @param {unknown} [problem]
 */
export function toast(problem = "") {
  const line = document.getElementById("toast");
  const text = problem instanceof Error ? problem.message : String(problem);
  if (line && line.textContent !== text) line.textContent = text;
}

/**
 * @param {string} html
 * @returns {DocumentFragment}
 */
export function parse(html) {
  const template = document.createElement("template");
  template.innerHTML = html;
  return template.content;
}

/**
 * Replaces an element. The focus stays where it was, and so does whatever has data-keep, with what has been typed into it.
 * @param {Element} old
 * @param {Element} fresh
 */
export function replace(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  const focused = document.activeElement;
  for (const copy of fresh.querySelectorAll("[data-keep]")) {
    copy.replaceWith(document.getElementById(copy.id) ?? copy);
  }
  old.replaceWith(fresh);
  if (focused instanceof HTMLElement && focused !== document.activeElement) {
    (focused.isConnected ? focused : document.getElementById(focused.id))?.focus({ preventScroll: true });
  }
}

/**
 * Replaces the element that has an id with the one at an address, unless something newer has replaced it meanwhile.
 * @param {string} id
 * @param {string} address
 */
export async function load(id, address) {
  const turn = Symbol();
  loading.set(id, turn);
  try {
    const fresh = parse(await (await ask(address)).text()).getElementById(id);
    const old = document.getElementById(id);
    if (old && fresh && loading.get(id) === turn) replace(old, fresh);
  } finally {
    if (loading.get(id) === turn) loading.delete(id);
  }
}

/**
 * The newest load of each element that is under way.
 * @type {Map<string, symbol>}
 */
export const loading = new Map();
