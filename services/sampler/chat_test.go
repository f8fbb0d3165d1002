package sampler_test

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/spindle/spindle/internal/config"
	"github.com/spindle/spindle/internal/scripted"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// chunk writes a chunk with a delta, with ' for each ".
func chunk(delta string) string { return quoted(`{'choices':[{'delta':{` + delta + `}}]}`) }

func quoted(text string) string { return strings.ReplaceAll(text, "'", `"`) }

func fragment(fields, function string) string {
	return chunk(`'tool_calls':[{` + fields + `'function':{` + function + `}}]`)
}

func finish(reason string) string {
	return `{"choices":[{"delta":{},"finish_reason":"` + reason + `"}]}`
}

func raw(events ...string) *scripted.Server {
	return always(scripted.Raw(""), scripted.Events(events...), scripted.Cut())
}

func TestSloppyChatStreams(t *testing.T) {
	const named, both = `'name':'t','arguments':`, "call a t [1]; call b t [2]; completed"
	stop := finish("stop")
	two := func(a, b string) []string {
		return []string{fragment(a+`'id':'a',`, named+`'[1'`), fragment(a, `'arguments':']'`), fragment(b+`'id':'b',`, named+`''`), fragment(b, `'arguments':'[2]'`), stop}
	}
	for name, test := range map[string]struct {
		events []string
		want   string
	}{
		"no index":        {two("", ""), both},
		"null index":      {two(`'index':null,`, `'index':null,`), both},
		"both at index 0": {two(`'index':0,`, `'index':0,`), both},
		"interleaved": {[]string{
			fragment(`'index':0,'id':'a',`, named+`'[1'`), fragment(`'index':1,'id':'b',`, named+`'[2]'`), fragment(`'index':0,`, `'arguments':']'`), stop,
		}, both},
		"empty and null":         {[]string{fragment(`'index':0,'id':'a',`, named+`null`), fragment(`'index':0,'id':'',`, `'name':null,'arguments':'[1]'`), fragment(`'id':null,`, `'name':''`), stop}, "call a t [1]; completed"},
		"id and name repeated":   {[]string{fragment(`'id':'a',`, named+`'[1'`), fragment(`'id':'a',`, named+`']'`), stop}, "call a t [1]; completed"},
		"an id for each piece":   {[]string{fragment(`'index':0,'id':'a',`, named+`'[1'`), fragment(`'index':0,'id':'z',`, `'arguments':']'`), stop}, "call a t [1]; completed"},
		"no id and no index":     {[]string{fragment("", named+`'{}'`), fragment("", named+`'{ }'`), stop}, "call  t {}; call  t { }; completed"},
		"a block repeated":       {[]string{fragment(`'id':'a',`, named+`'{}'`), fragment(`'id':'a',`, named+`'{}'`), stop}, "call a t {}; completed"},
		"arguments as an object": {[]string{fragment(`'id':'a',`, named+`{'n':1}`), stop}, `call a t {"n":1}; completed`},
		"arguments alone":        {[]string{fragment("", `'arguments':'{'`), stop}, "STREAM_BROKEN"},
		"tool_calls, but none":   {[]string{chunk(`'content':'hi','tool_calls':[]`), finish("tool_calls")}, "say hi; completed"},
		"white space, then call": {[]string{chunk(`'content':'\n\n'`), fragment(`'id':'a',`, named+`''`), stop}, "call a t {}; completed"},
		"reasoning_content":      {[]string{chunk(`'reasoning_content':'h','content':null`), chunk(`'reasoning_content':'m','content':'hi'`), stop}, "think hm; say hi; completed"},
		"reasoning, twice over":  {[]string{chunk(`'reasoning':'hm','reasoning_content':'hm'`), chunk(`'content':'hi'`), stop}, "think hm; say hi; completed"},
		"content as parts":       {[]string{`{"choices":[],"prompt_filter_results":[]}`, chunk(`'content':[{'type':'text','text':'hi'}]`), stop}, "say hi; completed"},
		"a refusal":              {[]string{chunk(`'refusal':'no'`), stop, "[DONE]"}, "say no; completed"},
		"DONE with no reason":    {[]string{fragment(`'id':'a',`, named+`'{}'`), "[DONE]"}, "STREAM_BROKEN"},
		"an error after the end": {[]string{stop, `{"error":{"code":502,"message":"Lost."}}`}, "PROVIDER_UNAVAILABLE"},
		"an error in the choice": {[]string{`{"choices":[{"error":{"code":429},"finish_reason":"error"}]}`}, "RATE_LIMITED"},
		"an error of vLLM's":     {[]string{`{"object":"error","message":"No.","type":"BadRequestError","code":400}`, "[DONE]"}, "REQUEST_REJECTED"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if got := startIn(t, scripted.Chat, raw(test.events...)).ask(); got.String() != test.want {
				t.Errorf("got  %q (%v)\nwant %q", got, got.last(), test.want)
			}
		})
	}
}

func TestChatReasoningGoesBackUnderItsOwnName(t *testing.T) {
	for want, deltas := range map[string][]string{
		`'reasoning':'hm'`:         {`'reasoning':'hm'`},
		`'reasoning_content':'hm'`: {`'reasoning_content':'hm'`},
		`'thinking_blocks':[{'signature':'s','thinking':'hm','type':'thinking'},{'data':'d','type':'redacted_thinking'}]`: {
			`'reasoning_content':'h','thinking_blocks':[{'type':'thinking','thinking':'h','signature':''}]`,
			`'reasoning_content':'m','thinking_blocks':[{'type':'thinking','thinking':'m'},{'type':'thinking','thinking':'','signature':'s'}]`,
			`'thinking_blocks':[{'type':'redacted_thinking','data':'d'}]`,
		},
	} {
		var events []string
		for _, delta := range append(deltas, `'content':'so'`) {
			events = append(events, chunk(delta))
		}
		h := startIn(t, scripted.Chat, raw(append(events, finish("stop"))...))
		if body := h.render(h.header("p", "m"), h.ask().items()...).GetBody(); !bytes.Contains(body, []byte(quoted(`{'role':'assistant',`+want+`,'content':'so'}`))) {
			t.Errorf("got %s, want %s", gjson.GetBytes(body, "messages.2"), want)
		}
	}
}

func TestAWholeChatRequest(t *testing.T) {
	model, recorder := recorded(always())
	h := startIn(t, scripted.Chat, model, func(p *config.Provider) {
		p.Models = map[string]config.Model{"anthropic/m": {MaxOutputTokens: 2000, DefaultReasoningEffort: "low", ParallelToolCalls: new(false)}}
	})
	header, call := h.header("p", "anthropic/m", function("t")), calling("a", "{}", false)
	header.GetSetup().GetModel().Instructions = "Be good."
	h.sample(header, user(words("hi")), call, answer(call, picture(t, false)), saying(spindlev1.Role_ROLE_DEVELOPER, "Plan."))
	checkBody(t, lastOf(recorder), fmt.Sprintf(`{
		"model": "anthropic/m", "stream": true, "stream_options": {"include_usage": true}, "max_tokens": 2000, "reasoning_effort": "low",
		"parallel_tool_calls": false, "cache_control": {"type": "ephemeral"},
		"tools": [{"type": "function", "function": {"name": "t", "description": "Does it.", "parameters": {"type": "object"}}}],
		"messages": [
			{"role": "system", "content": "Be good."},
			{"role": "user", "content": [{"type": "text", "text": "hi"}]},
			{"role": "assistant", "content": null, "tool_calls": [{"id": "a", "type": "function", "function": {"name": "t", "arguments": "{}"}}]},
			{"role": "tool", "tool_call_id": "a", "content": "The images follow."},
			{"role": "assistant", "content": "(Tool results received.)"},
			{"role": "user", "content": [
				{"type": "text", "text": "<tool_images call_id=\"a\"/>"}, {"type": "image_url", "image_url": {"url": "data:image/png;base64,%s"}},
				{"type": "text", "text": "<developer_message>\nPlan.\n</developer_message>"}]}]}`,
		base64.StdEncoding.EncodeToString(picture(t, false).GetImage().GetData())))
}
