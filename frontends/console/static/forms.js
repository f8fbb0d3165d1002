// Forms are sent from here, so that one that is refused keeps what was typed and shows why.
import { ask, toast } from "./page.js";
import { poll } from "./parts.js";

/**
 * What each form last sent without success. Sending the same again repeats the key, so it takes effect once.
 * @type {WeakMap<HTMLFormElement, {request: string, key: string}>}
 */
const attempts = new WeakMap();

/**
 * @param {HTMLFormElement} form
 * @param {string} address
 * @param {URLSearchParams} body
 * @returns {Promise<string | null>} Where to go next.
 */
async function send(form, address, body) {
  const request = `${address}?${body}`;
  const last = attempts.get(form);
  const key = last?.request === request ? last.key : crypto.getRandomValues(new Uint32Array(4)).join("-");
  attempts.set(form, { request, key });
  const response = await ask(address, { method: "POST", body, headers: { "Idempotency-Key": key } });
  attempts.delete(form);
  return response.headers.get("Location");
}

/**
 * @param {HTMLFormElement} form
 * @param {unknown} problem
 */
function complain(form, problem) {
  const line = Object.assign(document.createElement("p"), { className: "problem", role: "alert" });
  line.textContent = problem instanceof Error ? problem.message : String(problem);
  if (form.isConnected && !form.closest(".heading, .top")) form.append(line);
  else toast(problem);
}

document.addEventListener("submit", async (event) => {
  const { target: form, submitter: button } = event;
  if (!(form instanceof HTMLFormElement) || form.method !== "post") return;
  event.preventDefault();
  if (form.ariaBusy || (button?.dataset.confirm && !confirm(button.dataset.confirm))) return;
  const elsewhere = button?.getAttribute("formaction");
  const body = new URLSearchParams([...new FormData(form, button)].map(([name, value]) => [name, String(value)]));
  form.querySelector(":scope > .problem")?.remove();
  form.ariaBusy = "true";
  try {
    const next = await send(form, elsewhere ?? form.action, body);
    if (next) return location.assign(next);
    // Whatever has been typed since stays.
    const message = form.querySelector("textarea");
    if (!elsewhere && message?.value === body.get("text")) form.reset();
    form.dispatchEvent(new Event("sent", { bubbles: true }));
    poll();
  } catch (problem) {
    complain(form, problem);
  } finally {
    form.ariaBusy = null;
  }
});

document.addEventListener("change", ({ target }) => {
  if (target instanceof HTMLSelectElement && target.form?.role === "search") target.form.requestSubmit();
});

// By a double click's second half, the next question may have moved under the pointer.
document.addEventListener("click", (event) => {
  if (event.detail > 1 && event.target instanceof Element && event.target.closest("form.question button")) event.preventDefault();
});
