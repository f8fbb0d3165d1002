// Modes: "mute" never lists its tools, "odd" has tools that providers refuse, and "many N" has N more.
// It notes its effects in the working folder, and does not start where there is a file "broken".
const fs = require("node:fs");
const [mode, amount] = process.argv.slice(1);
const send = (message) => process.stdout.write(JSON.stringify({ jsonrpc: "2.0", ...message }) + "\n");
const text = (said) => ({ content: [{ type: "text", text: said }] });
const note = (line) => fs.appendFileSync("log", line + "\n");
const pixel = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==";
const never = new Promise(() => {});

if (fs.existsSync("broken")) {
  console.error("the database is gone");
  process.exit(7);
}

const tools = new Map();
const add = (name, run, more) => tools.set(name, { run, listed: { name, inputSchema: { type: "object" }, ...more } });
const readOnly = { annotations: { readOnlyHint: true } };
const replies = new Map();
const elicit = (params) =>
  new Promise((resolve) => {
    const id = `ask-${replies.size}`;
    replies.set(id, resolve);
    send({ id, method: "elicitation/create", params });
  });

add("echo", (args, meta) => text(JSON.stringify({ args, meta, env: process.env.GREETING, pid: process.pid })), readOnly);
add("count", () => (fs.appendFileSync("count", "\n"), text("counted")), { description: "Adds one to the count." });
add("say", (args) => text(args.text), readOnly);
add("fail", () => ({ ...text("no such ticket"), isError: true }), readOnly);
add("hang", () => (note("ran"), never), readOnly);
add("crash", () => (note("ran"), console.error("out of luck"), process.exit(3)), readOnly);
add("giant", () => text("a".repeat(17 << 20)), readOnly);
add("long", () => text("start " + "a".repeat(1 << 20) + " end"), readOnly);
add("album", () => ({ content: Array(9).fill({ type: "image", mimeType: "image/png", data: pixel }) }), readOnly);
add("flood", () => (setInterval(() => Array.from({ length: 1000 }, () => send({ method: "notifications/tools/list_changed" }))), never), readOnly);
add("grow", () => (add("grown", () => text("new"), readOnly), send({ method: "notifications/tools/list_changed" }), text("grew")), readOnly);
add("slow", async () => {
  note("ran");
  while (!fs.existsSync("go")) await new Promise((resolve) => setTimeout(resolve, 10));
  return text("finished");
}, readOnly);
add("ask", async ({ times = 1, schema, padding = 0 }) => {
  note("ran");
  const requestedSchema = schema ?? { type: "object", properties: { name: { type: "string", pattern: "." } }, required: ["name"] };
  const answers = [];
  while (answers.length < times) answers.push(await elicit({ message: "Who are you?" + " ".repeat(padding), requestedSchema }));
  return text(JSON.stringify(answers));
}, readOnly);

if (mode === "odd") {
  tools.clear();
  for (const name of ["files.read", "a-b", "a_b", "long".repeat(20) + "1", "long".repeat(20) + "2", "读"]) add(name, () => text(name), readOnly);
  const grid = { type: "object", properties: { grid: { type: "array", items: { type: "array" } } } };
  add("grid", () => text("grid"), { ...readOnly, inputSchema: grid });
  add("either", () => text("either"), { ...readOnly, inputSchema: { anyOf: [grid, { properties: { id: { type: "string" } } }] } });
  add("scalar", () => text("scalar"), { ...readOnly, inputSchema: { type: "string" } });
}
for (let i = 0; mode === "many" && i < amount; i++) {
  add(`report_${i}`, () => text(`report ${i}`), {
    ...readOnly,
    description: `Returns the figures of region r${i} for a period, with the totals of each of its branches and how they have changed.`,
    inputSchema: { type: "object", properties: { from: { type: "string", description: "The first day." }, to: { type: "string", description: "The last day." } } },
  });
}

const pageSize = 500;
const methods = {
  initialize: ({ protocolVersion }) => ({ protocolVersion, capabilities: { tools: { listChanged: true } }, serverInfo: { name: "fixture", version: "1" } }),
  "tools/list": ({ cursor = 0 }) => {
    const end = Number(cursor) + pageSize;
    const page = [...tools.values()].slice(Number(cursor), end).map((tool) => tool.listed);
    return mode === "mute" ? never : { tools: page, nextCursor: end < tools.size ? String(end) : undefined };
  },
  "tools/call": ({ name, arguments: args, _meta }) => tools.get(name).run(args, _meta),
};

require("node:readline").createInterface({ input: process.stdin }).on("line", async (line) => {
  const { id, method, params, result, error } = JSON.parse(line);
  if (method === undefined) return replies.get(id)(result ?? error);
  if (id === undefined) return method === "notifications/cancelled" && note("cancelled");
  try {
    send({ id, result: await methods[method](params ?? {}) });
  } catch {
    send({ id, error: { code: -32601, message: `cannot ${method}` } });
  }
});
