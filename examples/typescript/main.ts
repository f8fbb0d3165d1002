// Gives Spindle a task, prints what the agent says and then the patch, and fails unless the turn completes.
import { EventSourceParserStream } from "eventsource-parser/stream";
import createClient from "openapi-fetch";

import type { components, paths } from "./generated/schema.js";

type Schemas = components["schemas"];

const spindle = createClient<paths>({
  baseUrl: process.env.SPINDLE_SERVER ?? "http://127.0.0.1:7480",
  headers: { Authorization: `Bearer ${process.env.SPINDLE_TOKEN ?? ""}` },
});

function checked<Data>({ data, error }: { data?: Data; error?: Schemas["Status"] }): NonNullable<Data> {
  if (data === undefined || data === null) throw new Error(error?.message ?? "the server sent no answer");
  return data;
}

/** Yields a thread's events until no turn is running. To resume a stream that breaks, give the last `seq` as `after`. */
async function* follow(thread_id: string): AsyncGenerator<Schemas["Event"]> {
  const params = { path: { thread_id }, query: { until_idle: true } };
  const body = checked(await spindle.GET("/v1/threads/{thread_id}/events", { params, parseAs: "stream" }));
  for await (const message of body.pipeThrough(new TextDecoderStream()).pipeThrough(new EventSourceParserStream())) {
    if (message.event === "error") throw new Error(message.data);
    yield JSON.parse(message.data) as Schemas["Event"];
  }
}

const { thread } = checked(await spindle.POST("/v1/threads", { body: { input: { text: process.argv.slice(2).join(" ") } } }));

let turn: Schemas["Turn"] | undefined;
for await (const event of follow(thread?.id ?? "")) {
  const said = event.item_completed?.agent_message?.text;
  if (said !== undefined) console.log(said);
  turn = event.turn_ended ?? turn;
}
for (const diff of turn?.diffs ?? []) console.log(diff.patch);
if (turn?.status !== "TURN_STATUS_COMPLETED") throw new Error(turn?.error?.message ?? "the turn did not complete");
