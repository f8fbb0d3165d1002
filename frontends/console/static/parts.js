// An element with data-poll is loaded again from that address every few seconds, and a link with data-load loads the element of that id.
import { load, loading, toast } from "./page.js";

const pollMs = 3000;
let failing = false;

/** @param {string} selector */
export async function poll(selector = "[data-poll]") {
  const due = [...document.querySelectorAll(selector)].filter(({ id }) => !document.hidden && !loading.has(id));
  if (due.length === 0) return;
  try {
    await Promise.all(due.map((part) => load(part.id, part.getAttribute("data-poll") ?? "")));
    if (failing) toast();
    failing = false;
  } catch (problem) {
    failing = true;
    toast(problem);
  }
}

setInterval(poll, pollMs);
document.addEventListener("visibilitychange", () => poll());
poll("[data-eager]");

document.addEventListener("click", async (event) => {
  const link = event.target instanceof Element && event.target.closest("a[data-load]");
  if (!(link instanceof HTMLAnchorElement)) return;
  event.preventDefault();
  const id = link.dataset.load ?? "";
  // What comes in above must not push away what is being read.
  const below = link.closest(`#${id}`)?.nextElementSibling;
  const top = below?.getBoundingClientRect().top ?? 0;
  await load(id, link.href).catch(toast);
  if (below) {
    document.getElementById("transcript")?.scrollBy(0, below.getBoundingClientRect().top - top);
    /** @type {HTMLElement | null} */ (document.querySelector(`#${id} a[data-load], #transcript`))?.focus({ preventScroll: true });
  } else {
    document.getElementById(id)?.scrollIntoView({ block: "nearest" });
  }
});
