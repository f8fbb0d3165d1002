// A thread's page follows its thread: the server sends patches, of which live.go says more.
import { load, parse, replace, toast } from "./page.js";

/** @typedef {{op: string, id?: string, html?: string, text?: string}} Patch */

// Past this many new entries the transcript is loaded again, which puts the older ones back behind their links.
const maxEntries = 500;
const maxOutputLength = 100_000;
const retryMs = 5000;

/**
 * Follows a thread while its page is in view. A browser has few connections to one host, so a hidden page gives its own up.
 * @param {string} address
 * @param {string} after
 * @param {HTMLElement} transcript
 */
function follow(address, after, transcript) {
  /** @type {EventSource | undefined} */
  let source;
  let work = Promise.resolve();
  let entries = 0;
  let pinned = !location.hash;

  const settle = () => pinned && transcript.scrollTo(0, transcript.scrollHeight);
  const reload = () => {
    entries = 0;
    return load("turns-", `${address}/turns`);
  };

  /** @param {Patch} patch */
  async function apply({ op, id = "", html = "", text = "" }) {
    const target = document.getElementById(id);
    if (op === "add" || op === "put") entries += place(html, target, op === "put");
    else if (op === "write" || op === "append") write(target, text, op === "write");
    else if (op === "remove") target?.remove();
    else if (op === "void") target?.querySelectorAll(".draft").forEach((draft) => draft.remove());
    else if (op === "load") load(id, text).catch(toast);
    else if (op === "reload") await reload();
  }

  /** @param {Patch[]} patches */
  async function applyAll(patches) {
    for (const patch of patches) await apply(patch);
    if (pinned && entries > maxEntries) await reload();
    settle();
  }

  function connect() {
    source?.close();
    if (document.hidden) return;
    const own = (source = new EventSource(`${address}/live?after=${after}`));
    /** @param {string} problem */
    const retry = (problem) => {
      own.close();
      toast(problem);
      setTimeout(() => source === own && connect(), retryMs);
    };
    own.onopen = () => toast();
    own.onmessage = ({ data, lastEventId }) => {
      after = lastEventId;
      work = work.then(() => applyAll(JSON.parse(data))).catch(toast);
    };
    own.addEventListener("refused", ({ data }) => retry(JSON.parse(data)));
    own.onerror = () => own.readyState === EventSource.CLOSED && retry("The transcript is not live: Spindle cannot be reached, or your session has ended. Reload the page.");
  }

  let lastTop = 0;
  transcript.addEventListener("scroll", () => {
    const { scrollTop, scrollHeight, clientHeight } = transcript;
    pinned = scrollHeight - scrollTop - clientHeight < 40 || (pinned && scrollTop >= lastTop);
    lastTop = scrollTop;
  });
  document.addEventListener("sent", ({ target }) => {
    pinned ||= target instanceof Element && target.id === "composer";
    settle();
  });
  document.addEventListener("visibilitychange", connect);
  new ResizeObserver(settle).observe(transcript);
  connect();
}

/**
 * Puts each element in the place of the one that has its id, or else at the end of a parent.
 * @param {string} html
 * @param {Element | null} parent
 * @param {boolean} replaces
 * @returns {number} How many are new.
 */
function place(html, parent, replaces) {
  let added = 0;
  for (const fresh of [...parse(html).children]) {
    const old = document.getElementById(fresh.id);
    if (old && replaces) replace(old, fresh);
    if (!old && parent) {
      parent.append(fresh);
      added++;
    }
  }
  return added;
}

/**
 * @param {HTMLElement | null} stream
 * @param {string} text
 * @param {boolean} anew
 */
function write(stream, text, anew) {
  if (!stream) return;
  const all = (anew ? "" : stream.textContent) + text;
  stream.textContent = all.slice(-maxOutputLength);
  stream.scrollTo(0, stream.scrollHeight);
}

const thread = document.querySelector("[data-live]");
const transcript = document.getElementById("transcript");
if (thread instanceof HTMLElement && transcript) follow(thread.dataset.live ?? "", thread.dataset.after ?? "0", transcript);
