package sampler_test

import (
	"bytes"
	"fmt"
	"testing"

	"github.com/spindle/spindle/internal/config"
	"github.com/spindle/spindle/internal/scripted"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

func TestSloppyMessagesStreams(t *testing.T) {
	block := func(event, fields string) string {
		return quoted(`{` + fields + `'type':'content_block_` + event + `'}`)
	}
	use := func(index, id, input string) string {
		return block("start", index+`'content_block':{'type':'tool_use','id':'`+id+`','name':'t','input':`+input+`},`)
	}
	input := func(index, piece string) string {
		return block("delta", index+`'delta':{'type':'input_json_delta','partial_json':'`+piece+`'},`)
	}
	end := func(reason string, events ...string) []string {
		return append(events, `{"type":"message_delta","delta":{"stop_reason":"`+reason+`"}}`, `{"type":"message_stop"}`)
	}
	const first, second, both = `'index':0,`, `'index':1,`, "call a t [1]; call b t [2]; completed"
	two := func(index string) []string {
		return end("end_turn", use(index, "a", "{}"), input(index, "[1]"), block("stop", index), use(index, "b", "{}"), input(index, "[2]"), block("stop", index))
	}
	text := block("delta", `'delta':{'type':'text_delta','text':'hi'},`)
	for name, test := range map[string]struct {
		events []string
		want   string
	}{
		"no index":        {two(""), both},
		"both at index 0": {two(first), both},
		"interleaved": {
			end("tool_use", use(first, "a", "{}"), use(second, "b", "{}"), input(second, "[2]"), block("stop", second), input(first, "[1]"), block("stop", first)), both,
		},
		"input at the start":     {end("tool_use", use(first, "a", `{'n':1}`), input(first, ""), block("stop", first)), `call a t {"n":1}; completed`},
		"tool_use, but none":     {end("tool_use", text), "say hi; completed"},
		"an empty text block":    {end("tool_use", block("start", first+`'content_block':{'type':'text','text':''},`), block("stop", first), use(second, "a", "{}"), block("stop", second)), "call a t {}; completed"},
		"unknown blocks":         {end("end_turn", block("start", first+`'content_block':{'type':'server_tool_use'},`), input(first, "{"), block("stop", first), `{"type":"novel"}`, text), "say hi; completed"},
		"half a call":            {end("tool_use", use(first, "a", "{}"), input(first, "[1")), "STREAM_BROKEN"},
		"a call over the limit":  {end("max_tokens", use(first, "a", "{}"), block("stop", first)), "OUTPUT_LIMIT"},
		"the window is full":     {end("model_context_window_exceeded", text), "CONTEXT_OVERFLOW"},
		"no message_stop":        {end("end_turn", text)[:2], "STREAM_BROKEN"},
		"the balance is too low": {[]string{`{"type":"error","error":{"type":"invalid_request_error","message":"Your credit balance is too low."}}`}, "QUOTA_EXCEEDED"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if got := startIn(t, scripted.Messages, raw(test.events...)).ask(); got.String() != test.want {
				t.Errorf("got  %q (%v)\nwant %q", got, got.last(), test.want)
			}
		})
	}
}

func TestAWholeMessagesRequest(t *testing.T) {
	model, recorder := recorded(always(scripted.Reasoning("hm"), scripted.Text(" \n"), scripted.CallWithID("a", "t", `{"s":"\ud800"}`)))
	h := startIn(t, scripted.Messages, model)
	header := h.header("p", config.DefaultClaudeModel, function("t"))
	header.GetSetup().GetModel().Instructions = "Be good."
	items := h.sample(header, user(words("one")), saying(spindlev1.Role_ROLE_ASSISTANT, "two"), user(words("hi")), user(words("there"))).items()
	h.sample(extending(0, 1), append(items, answer(items[2], words("ok")))...)
	r := lastOf(recorder)
	checkBody(t, r, fmt.Sprintf(`{
		"model": "claude-opus-5-5", "stream": true, "max_tokens": 128000,
		"thinking": {"type": "adaptive", "display": "summarized"}, "output_config": {"effort": "medium"},
		"tools": [{"name": "t", "description": "Does it.", "input_schema": {"type": "object"}}],
		"system": [{"type": "text", "text": "Be good.", %[1]s}],
		"messages": [
			{"role": "user", "content": [{"type": "text", "text": "one"}]},
			{"role": "assistant", "content": [{"type": "text", "text": "two"}]},
			{"role": "user", "content": [{"type": "text", "text": "hi"}, {"type": "text", "text": "there", %[1]s}]},
			{"role": "assistant", "content": [%[2]s, {"type": "tool_use", "id": "a", "name": "t", "input": {"s": "\ufffd"}}]},
			{"role": "user", "content": [{"type": "tool_result", "tool_use_id": "a", "content": [{"type": "text", "text": "ok"}], %[1]s}]}]}`,
		`"cache_control": {"type": "ephemeral"}`, items[0].GetReasoning().GetOpaque().GetData()))
	if r.Header.Get("X-Api-Key") != testKey || r.Header.Get("Authorization") != "" || bytes.Contains(r.Body, []byte(`\ud800`)) {
		t.Errorf("got %v and %s", r.Header, r.Body)
	}
}

func TestAnOlderClaudeGetsABudgetForThinking(t *testing.T) {
	model, recorder := recorded(always())
	h := startIn(t, scripted.Messages, model)
	for effort, want := range map[string]string{"": "", "low": `{"type":"enabled","budget_tokens":4096}`, "max": `{"type":"enabled","budget_tokens":48000}`} {
		header := h.header("p", "claude-haiku-4-5-20251001")
		header.GetSetup().ReasoningEffort = effort
		h.sample(header, user(words("hi")))
		if r := lastOf(recorder); r.Refusal != nil || r.Field("thinking").Raw != want || r.Field("output_config").Exists() {
			t.Errorf("%q: got %s (%v)", effort, r.Field("thinking"), r.Refusal)
		}
	}
}

func TestAPausedTurnContinues(t *testing.T) {
	if got := startIn(t, scripted.Messages, always(scripted.Text("so"), scripted.Continue())).ask(); !got.last().GetCompleted().GetContinues() {
		t.Errorf("got %v", got.last())
	}
}
