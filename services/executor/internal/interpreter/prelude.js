// Defines a script's globals, and returns the function by which the interpreter drives it.
(function (toolNames, maxOpenCalls, maxCalls) {
  "use strict";
  const { host } = globalThis;
  const { parse, stringify } = JSON;
  const { now } = Date;
  delete globalThis.host;

  // Calls are numbered as they are made, and sent in that order as earlier ones are settled.
  const unsent = [];
  const open = new Map();
  let made = 0;
  let sent = 0;

  function call(name, input) {
    return new Promise((resolve, reject) => {
      if (++made > maxCalls) throw new RangeError(`a script may make at most ${maxCalls} calls`);
      const freeform = typeof input === "string";
      // The error is made here, to have the caller's stack.
      unsent.push({ name, freeform, input: freeform ? input : stringify(input ?? {}), resolve, reject, error: new Error() });
      sendCalls();
    });
  }

  function sendCalls() {
    while (unsent.length > 0 && open.size < maxOpenCalls) {
      const next = unsent.shift();
      try {
        host("call", next.name, next.input, sent + 1, next.freeform);
        open.set(++sent, next);
      } catch (error) {
        next.reject(error);
      }
    }
  }

  // Timers of one time fire in the order in which they were set.
  const timers = new Map();
  let lastTimer = 0;

  function firstTimer() {
    let first;
    for (const timer of timers.values()) if (!first || timer.at < first.at) first = timer;
    return first;
  }

  function show(value) {
    if (typeof value === "string") return value;
    if (value instanceof Error) return String(value);
    try {
      return stringify(value) ?? String(value);
    } catch {
      return String(value);
    }
  }

  function text(value) {
    host("text", "", show(value));
  }

  function image(item, detail) {
    const url = typeof item === "string" ? item : (item?.image_url ?? `data:;base64,${item?.data ?? ""}`);
    const start = /^data:[^,]*;base64,(?=.)/.exec(url);
    if (!start) throw new TypeError("image takes a base64 data: URL, an object with one as image_url, or an MCP image block");
    host("image", String(detail ?? item.detail ?? item._meta?.["codex/imageDetail"] ?? ""), url.slice(start[0].length));
  }

  Object.assign(globalThis, {
    tools: Object.fromEntries(toolNames.map((name) => [name, (input) => call(name, input)])),
    text,
    notify: text,
    image,
    audio: () => text("[Audio was left out: the model cannot be given any.]"),
    generatedImage(result) {
      image(result);
      if (result.output_hint) text(result.output_hint);
    },
    store: (key, value) => void host("store", String(key), stringify(value) ?? ""),
    load(key) {
      const held = host("load", String(key));
      return held === "" ? undefined : parse(held);
    },
    yield_control: () => void host("yield"),
    exit: () => host("completed"),
    setTimeout(callback, delay, ...args) {
      if (typeof callback !== "function") throw new TypeError("setTimeout takes a function");
      const id = ++lastTimer;
      timers.set(id, { id, at: now() + Math.min(Math.max(Number(delay) || 0, 0), 2 ** 31 - 1), run: () => callback(...args) });
      return id;
    },
    clearTimeout: (id) => void timers.delete(id),
  });

  // QuickJS lacks it, and models have it in V8.
  Array.fromAsync ??= async (items, map = (item) => item) => {
    const all = [];
    for await (const item of items[Symbol.asyncIterator] ? items : Array.from(items)) all.push(await map(item, all.length));
    return all;
  };

  // What takes time to make, and is seldom used, is made at its first use.
  function lazily(name, make) {
    const set = (value) => Object.defineProperty(globalThis, name, { value, writable: true, configurable: true });
    Object.defineProperty(globalThis, name, { configurable: true, get: () => (delete globalThis[name], set(make())[name]), set });
  }
  lazily("ALL_TOOLS", () => parse(host("catalog")));
  lazily("Intl", () => (host("intl"), globalThis.Intl));
  for (const [type, ...methods] of [
    [Number, "toLocaleString"],
    [Date, "toLocaleString", "toLocaleDateString", "toLocaleTimeString"],
  ]) {
    for (const method of methods) {
      type.prototype[method] = function (...args) {
        void Intl; // It replaces this function.
        return type.prototype[method].apply(this, args);
      };
    }
  }

  const operations = {
    settle(number, json, failed) {
      const { resolve, reject, error } = open.get(number);
      open.delete(number);
      if (failed) reject(Object.assign(error, { message: parse(json) }));
      else resolve(parse(json));
      sendCalls();
    },
    fire() {
      const timer = firstTimer();
      timers.delete(timer.id);
      timer.run();
    },
    // The milliseconds until the next timer or, with none, whether any call is open.
    due: () => (timers.size > 0 ? Math.max(firstTimer().at - now(), 0) | 0 : open.size > 0),
    describe: (thrown) => (thrown instanceof Error ? `${thrown}\n${thrown.stack ?? ""}` : show(thrown)),
  };
  return (operation, ...args) => operations[operation](...args);
});
