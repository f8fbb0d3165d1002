package translate

import (
	"fmt"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/spindle/spindle/frontends/codex/internal/wire"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// A transcript has a line for each message, and the text of each item's deltas.
type transcript struct {
	lines []string
	texts map[string]string
}

func (t *transcript) Request(_, method string, params any) { t.Notify(method, params) }

func (t *transcript) Notify(method string, params any) {
	switch params := params.(type) {
	case wire.Delta:
		t.texts[params.ItemID] += params.Delta
	case wire.ItemStarted:
		method += fmt.Sprintf(" %T", params.Item)
	case wire.ItemCompleted:
		method += fmt.Sprintf(" %T", params.Item)
	}
	t.lines = append(t.lines, method)
}

// joined returns a narrator in a turn of which the client has read some items.
func joined(recent ...*spindlev1.Item) (*Narrator, *transcript) {
	n, out := NewNarrator(NewCatalog(nil), &spindlev1.Thread{Id: "thread"}), &transcript{texts: map[string]string{}}
	n.Join(out, &spindlev1.Turn{Id: "turn"}, recent)
	return n, out
}

func (t *transcript) want(tb testing.TB, lines ...string) {
	tb.Helper()
	if got, want := strings.Join(t.lines, "\n"), strings.Join(lines, "\n"); got != want {
		tb.Errorf("told:\n%s\nwant:\n%s", got, want)
	}
}

func completions(items ...*spindlev1.Item) (events []*spindlev1.Event) {
	for _, item := range items {
		events = append(events, &spindlev1.Event{Kind: &spindlev1.Event_ItemCompleted{ItemCompleted: item}})
	}
	return events
}

func deltaOf(id, text string) *spindlev1.Event {
	return &spindlev1.Event{Kind: &spindlev1.Event_Delta{Delta: &spindlev1.Delta{ItemId: id, Kind: spindlev1.DeltaKind_DELTA_KIND_MESSAGE, Text: text}}}
}

func execCall(arguments string) *spindlev1.Item {
	return &spindlev1.Item{Id: "call", Kind: &spindlev1.Item_ToolCall{ToolCall: &spindlev1.ToolCall{Name: "exec_command", Arguments: arguments}}}
}

func resultOf(result *spindlev1.ToolResult) *spindlev1.Item {
	result.CallId = "call"
	return &spindlev1.Item{Id: "result", Kind: &spindlev1.Item_ToolResult{ToolResult: result}}
}

func TestDeltasAddUpHoweverTheyAreBatched(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		n, out := joined()
		want := map[string]string{}
		for range rapid.IntRange(1, 5).Draw(t, "batches") {
			var batch []*spindlev1.Event
			for _, id := range rapid.SliceOf(rapid.SampledFrom([]string{"a", "b"})).Draw(t, "items") {
				text := rapid.String().Draw(t, "text")
				batch, want[id] = append(batch, deltaOf(id, text)), want[id]+text
			}
			n.Tell(out, batch)
		}
		if fmt.Sprint(out.texts) != fmt.Sprint(want) || strings.Count(strings.Join(out.lines, " "), "item/started") != len(want) {
			t.Fatalf("told %q in %q, want %q", out.texts, out.lines, want)
		}
	})
}

func TestHistoryIsNotToldAgain(t *testing.T) {
	message := &spindlev1.Item{Id: "message", Kind: &spindlev1.Item_AgentMessage{AgentMessage: &spindlev1.AgentMessage{Text: "Hi"}}}
	call := execCall(`{"cmd":"true"}`)
	n, out := joined(message, call)
	n.Tell(out, append([]*spindlev1.Event{deltaOf("message", "Hi")}, completions(message, call, resultOf(&spindlev1.ToolResult{}))...))
	out.want(t, "item/completed wire.CommandExecution")
}

func TestAPatchInACommandIsWhatItsResultSays(t *testing.T) {
	call := execCall(`{"cmd":"apply_patch <<E\n*** Begin Patch\n..."}`)
	for item, result := range map[string]*spindlev1.ToolResult{
		"wire.FileChange":       {Detail: &spindlev1.ToolResult_Patch{Patch: &spindlev1.PatchResult{}}},
		"wire.CommandExecution": {Detail: &spindlev1.ToolResult_Command{Command: &spindlev1.CommandResult{}}},
	} {
		n, out := joined()
		n.Tell(out, completions(call, resultOf(result)))
		out.want(t, "item/started "+item, "item/completed "+item)
	}
}

func TestAQueuedTurnEndsWithoutTheRunningOne(t *testing.T) {
	n, out := joined()
	for _, id := range []string{"queued", "turn"} {
		n.Tell(out, []*spindlev1.Event{{Kind: &spindlev1.Event_TurnEnded{TurnEnded: &spindlev1.Turn{Id: id}}}})
	}
	out.want(t, "turn/completed", "thread/status/changed", "turn/completed")
}

func TestACallBeginsOnceAndKeepsItsType(t *testing.T) {
	ran := &spindlev1.ToolResult{Detail: &spindlev1.ToolResult_Command{Command: &spindlev1.CommandResult{Command: "make"}}}
	for item, test := range map[string]struct {
		namespace, name string
		result          *spindlev1.ToolResult
	}{
		"wire.CommandExecution": {"", "wait_for_process", ran},
		"wire.McpToolCall":      {"mcp__s", "echo", &spindlev1.ToolResult{}},
		"wire.CollabCall":       {"collaboration", "wait_agent", &spindlev1.ToolResult{}},
		"wire.Sleep":            {"clock", "sleep", &spindlev1.ToolResult{}},
		"wire.WebSearch":        {"web", "run", &spindlev1.ToolResult{}},
		"wire.ImageGeneration":  {"image_gen", "imagegen", &spindlev1.ToolResult{}},
	} {
		call := &spindlev1.Item{Id: "call", Kind: &spindlev1.Item_ToolCall{ToolCall: &spindlev1.ToolCall{Namespace: test.namespace, Name: test.name}}}
		n, out := joined()
		n.Tell(out, completions(call, resultOf(test.result)))
		out.want(t, "item/started "+item, "item/completed "+item)

		// A client that joins has the call's start from the history, if that shows it.
		n, out = joined(call)
		for _, entry := range Entries(n.Thread(), []*spindlev1.Item{call}) {
			out.Notify("item/started", wire.ItemStarted{Item: entry.Item})
		}
		n.Tell(out, completions(resultOf(test.result)))
		out.want(t, "item/started "+item, "item/completed "+item)
	}
}
