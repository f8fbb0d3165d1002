package sampler_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/testing/protocmp"

	"github.com/spindle/spindle/internal/captest"
	"github.com/spindle/spindle/internal/scripted"
	samplerv1 "github.com/spindle/spindle/proto/spindle/sampler/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// event writes an event of a type under "response.", with ' for each ".
func event(kind, fields string) string {
	return strings.ReplaceAll(`{'type':'response.`+kind+`',`+fields+`}`, "'", `"`)
}

func added(index, item string) string { return event("output_item.added", index+`'item':{`+item+`}`) }

func done(index, item string) string { return event("output_item.done", index+`'item':{`+item+`}`) }
func arguments(fields string) string { return event("function_call_arguments.delta", fields) }

func completed(items ...string) string {
	for i := range items {
		items[i] = "{" + items[i] + "}"
	}
	return event("completed", `'response':{'output':[`+strings.Join(items, ",")+`]}`)
}

const (
	at0, at1 = `'output_index':0,`, `'output_index':1,`

	callA    = `'type':'function_call','id':'fa','call_id':'a','name':'t'`
	callB    = `'type':'function_call','id':'fb','call_id':'b','name':'t'`
	with1    = `,'arguments':'[1]'`
	with2    = `,'arguments':'[2]'`
	message  = `'type':'message','id':'m','content':[{'type':'output_text','text':'hi'}]`
	thinking = `'type':'reasoning','id':'r','summary':[{'text':'hm'}],'encrypted_content':'x'`
)

func twoCalls(index string) []string {
	return []string{
		added(index, callA), added(index, callB),
		arguments(index + `'item_id':'fa','delta':'[1'`), arguments(index + `'item_id':'fb','delta':'[2]'`), arguments(index + `'item_id':'fa','delta':']'`),
		done(index, callB), done(index, callA), completed(),
	}
}

func TestSloppyStreams(t *testing.T) {
	for name, test := range map[string]struct {
		events []string
		want   string
	}{
		"no index":           {twoCalls(""), "call a t [1]; call b t [2]; completed"},
		"null index":         {twoCalls(`'output_index':null,`), "call a t [1]; call b t [2]; completed"},
		"both at index 0":    {twoCalls(at0), "call a t [1]; call b t [2]; completed"},
		"indexes from 1":     {[]string{done(at1, message), completed(message)}, "say hi; completed"},
		"no id at all":       {[]string{done("", `'type':'function_call','name':'t'`+with1), done("", `'type':'function_call','name':'t'`+with2), completed()}, "call  t [1]; call  t [2]; completed"},
		"empty and null ids": {[]string{added(at0, callA), arguments(`'item_id':'','delta':'[1]'`), done(at0, `'type':'function_call','id':null,'call_id':'','name':null,'arguments':null`), completed()}, "call a t [1]; completed"},
		"ids that change": {[]string{
			added(at0, `'type':'message','id':'1'`), event("output_text.delta", at0+`'item_id':'2','delta':'hi'`),
			done(at0, `'type':'message','id':'3'`), completed(message),
		}, "say hi; completed"},
		"new ids in the list":     {[]string{done(at0, callA+with1), completed(callB + with1)}, "call a t [1]; completed"},
		"a block repeated":        {[]string{added(at0, callA), done(at0, callA+with1), added(at1, callA), done(at1, callA+with1), completed(callA+with1, callA+with1)}, "call a t [1]; completed"},
		"an event repeated":       {[]string{added(at0, message), added(at0, message), done(at0, message), done(at0, message), completed(message)}, "say hi; completed"},
		"one id, two commands":    {[]string{done(at0, callA+with1), done(at1, callA+with2), completed(callA+with1, callA+with2)}, "call a t [1]; call a t [2]; completed"},
		"one command, two ids":    {[]string{done(at0, callA+with1), done(at1, callB+with1), completed(callA+with1, callB+with1)}, "call a t [1]; call b t [1]; completed"},
		"empty arguments":         {[]string{done(at0, callA+`,'arguments':''`), completed()}, "call a t {}; completed"},
		"arguments as an object":  {[]string{done(at0, callA+`,'arguments':{}`), completed()}, "call a t {}; completed"},
		"bad arguments pass":      {[]string{done(at0, callA+`,'arguments':'{'`), completed()}, "call a t {; completed"},
		"arguments only in done":  {[]string{added(at0, callA), event("function_call_arguments.done", at0+`'arguments':'[1]'`), completed()}, "call a t [1]; completed"},
		"items only in the list":  {[]string{completed(thinking, message, callA+with1)}, "think hm; say hi; call a t [1]; completed"},
		"a call only in the list": {[]string{done(at0, message), completed(message, callA+with1)}, "say hi; call a t [1]; completed"},
		"only deltas":             {[]string{event("output_text.delta", `'delta':'h'`), event("output_text.delta", `'delta':'i'`), event("completed", `'response':null`)}, "say hi; completed"},
		"a call, then stop":       {[]string{done(at0, callA+with1), event("completed", `'response':{'end_turn':true,'finish_reason':'stop'}`)}, "call a t [1]; completed"},
		"tool_calls, but none":    {[]string{event("completed", `'response':{'finish_reason':'tool_calls'}`)}, "completed"},
		"a message outruns its reasoning": {
			[]string{added(at0, thinking), added(at1, message), done(at1, message), done(at0, thinking)}, "think hm; say hi; STREAM_BROKEN",
		},
		"reasoning is announced late": {[]string{done(at1, message), done(at0, thinking), completed()}, "think hm; say hi; completed"},
		"reasoning is only listed":    {[]string{done(at1, message), completed(thinking, message)}, "think hm; say hi; completed"},
		"reasoning comes too late":    {[]string{done("", message), completed(thinking, message)}, "say hi; completed"},
		"unknown items and events":    {[]string{added(at0, `'type':'web_search_call'`), event("novel", `'delta':5`), "ping", "{}", done(at1, message)}, "say hi; STREAM_BROKEN"},
		"a refusal":                   {[]string{done(at0, `'type':'message','content':[{'type':'refusal','refusal':'no'}]`), completed()}, "say no; completed"},
		"invalid UTF-8 and NUL":       {[]string{event("output_text.delta", "'delta':'a\xffb\\u0000\\ud800'"), completed()}, "say a\uFFFDb\x00\uFFFD; completed"},
		"DONE after the end":          {[]string{completed(message), "[DONE]"}, "say hi; completed"},
		"DONE in place of the end":    {[]string{done(at0, message), "[DONE]"}, "say hi; STREAM_BROKEN"},
		"half of the last event":      {[]string{completed(message)[:60]}, "STREAM_BROKEN"},
		"a call that is not whole":    {[]string{done(at0, callA+`,'status':'incomplete'`), completed()}, "STREAM_BROKEN"},
		"a call over the token limit": {[]string{done(at0, callA+`,'status':'incomplete'`), event("completed", `'response':{'status':'incomplete','incomplete_details':{'reason':'max_output_tokens'}}`)}, "OUTPUT_LIMIT"},
		"absurd nesting":              {[]string{`{"a":` + strings.Repeat("[", 8<<20)}, "STREAM_BROKEN"},
		"endless items":               {append(strings.Fields(strings.Repeat(added("", `'type':'message'`)+" ", 5000)), completed()), "STREAM_BROKEN"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			captest.Cap(t)
			if got := start(t, always(scripted.Events(test.events...), scripted.Cut())).ask(); got.String() != test.want {
				t.Errorf("got  %q (%v)\nwant %q", got, got.last(), test.want)
			}
		})
	}
}

func TestSloppyFraming(t *testing.T) {
	wire := "\uFEFF: comment\r\nid: 1\r\nevent: response.output_text.delta\r\ndata:{\"delta\":\r\ndata: \"hi\"}\r\n\r\n\r\ndata: " + completed()
	if got := start(t, always(scripted.Raw(wire), scripted.Header("Content-Type", "text/plain"), scripted.Cut())).ask(); got.String() != "say hi; completed" {
		t.Errorf("got %q", got)
	}
}

func TestACallIDMayRecurInLaterResponses(t *testing.T) {
	var replies []scripted.Reply
	for i := range 3 {
		replies = append(replies, scripted.Reply{scripted.CallWithID("a", "t", []int{i})})
	}
	h := start(t, &scripted.Server{Respond: scripted.Sequence(replies...)})
	for i := range replies {
		if got, want := h.ask().String(), fmt.Sprintf("call a t [%d]; completed", i); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestAResponseThatArrivesAtOnceLeavesAtOnce(t *testing.T) {
	got := start(t, always(
		scripted.Phase("commentary"), scripted.TextIn(3, "abc"), scripted.Continue(),
		scripted.Usage(scripted.Tokens{Input: 9, Cached: 4, Output: 3, Reasoning: 1}),
	)).ask()
	want := &samplerv1.Completed{Continues: true, Usage: &spindlev1.Usage{
		InputTokens: 9, CachedInputTokens: 4, OutputTokens: 3, ReasoningOutputTokens: 1, TotalTokens: 12,
	}}
	if diff := cmp.Diff(want, got.last().GetCompleted(), protocmp.Transform()); diff != "" {
		t.Error(diff)
	}
	if got.messages != 1 || len(got.events) != 4 || got.events[0].GetItemAdded() == nil ||
		got.events[1].GetDelta().GetText() != "abc" || got.items()[0].GetMessage().GetPhase() != "commentary" {
		t.Errorf("got %d messages: %v", got.messages, got.events)
	}
}

func TestUsageIsUnsetIfNoneIsReported(t *testing.T) {
	if got := start(t, always(scripted.NoUsage())).ask().last(); got.GetCompleted() == nil || got.GetCompleted().GetUsage() != nil {
		t.Errorf("got %v", got)
	}
}

func TestSummaryDeltasAddUp(t *testing.T) {
	part := func(kind string, index int, field string) string {
		return event("reasoning_summary_text."+kind, fmt.Sprintf(`'summary_index':%d,%s`, index, field))
	}
	got := start(t, always(scripted.Events(part("delta", 0, `'delta':'a'`), part("done", 0, `'text':'a'`), part("done", 1, `'text':'b'`)))).ask()
	if text := got.deltas(spindlev1.DeltaKind_DELTA_KIND_REASONING_SUMMARY); text != "a\n\nb" || got.String() != "think a+b; completed" {
		t.Errorf("got %q with deltas %q", got, text)
	}
	got = start(t, always(scripted.Events(part("done", 0, `'text':''`)))).ask()
	if got.events[0].GetDelta().GetKind() != spindlev1.DeltaKind_DELTA_KIND_REASONING_SUMMARY {
		t.Errorf("an empty summary gave no delta: %v", got.events)
	}
}

func TestTheEndDoesNotWaitForTheConnectionToClose(t *testing.T) {
	release := make(chan struct{})
	h := start(t, always(scripted.Events(completed(message)), scripted.Hold(release), scripted.Cut()))
	defer close(release)
	if got := h.ask(); got.String() != "say hi; completed" {
		t.Errorf("got %q", got)
	}
}
