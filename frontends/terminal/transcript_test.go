package terminal_test

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"
	"pgregory.net/rapid"

	"github.com/spindle/spindle/frontends/terminal"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// parse reads one event from each line.
func parse(t rapid.TB, source string) (events []*spindlev1.Event) {
	for line := range strings.Lines(strings.TrimSpace(source)) {
		event := new(spindlev1.Event)
		if err := prototext.Unmarshal([]byte(line), event); err != nil {
			t.Fatalf("%s: %v", line, err)
		}
		events = append(events, event)
	}
	return events
}

func render(t rapid.TB, look terminal.Look, source string) string {
	var out strings.Builder
	transcript := terminal.NewTranscript(&out, look)
	for _, event := range parse(t, source) {
		if err := transcript.Show(event); err != nil {
			t.Fatal(err)
		}
	}
	return out.String()
}

func TestParallelCallsDoNotMingle(t *testing.T) {
	got := render(t, terminal.Look{}, `
		item_completed {id: "a" tool_call {name: "exec_command" arguments: '{"cmd": "first"}'}}
		item_completed {id: "b" tool_call {name: "exec_command" arguments: '{"cmd": "second"}'}}
		delta {item_id: "b" kind: DELTA_KIND_COMMAND_OUTPUT text: "b1\n"}
		delta {item_id: "a" kind: DELTA_KIND_COMMAND_OUTPUT text: "a1\r\na"}
		item_completed {tool_result {call_id: "b" command {session_id: 4 output: "b1\n10%\r100%\n"}}}
		delta {item_id: "m" kind: DELTA_KIND_MESSAGE text: "Mean"}
		item_completed {id: "m" agent_message {text: "Meanwhile.\n\n"}}
		item_completed {tool_result {call_id: "a" command {exit_code: 0 output: "a1\r\na2"}}}`)
	want := `$ first
  │ a1

Meanwhile.

$ first
  │ a2
  ✓ exit 0 · 0 ms

$ second
  │ b1
  │ 100%
  … still running, as session 4 · 0 ms
`
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

// An imported history can have any result.
func TestAFailedScriptNeedNotSayWhy(t *testing.T) {
	got := render(t, terminal.Look{}, `
		item_completed {id: "a" tool_call {name: "exec"}}
		item_completed {id: "b" tool_result {call_id: "a" script {state: SCRIPT_STATE_FAILED}}}`)
	if got != "• Script\n" {
		t.Errorf("it shows %q", got)
	}
}

// everyText has an event for each place where outside text is shown.
const everyText = `
	turn_started {settings {model: TEXT model_provider: TEXT}}
	delta {item_id: "m" kind: DELTA_KIND_MESSAGE text: TEXT}
	step_retried {error {message: TEXT}}
	history_repaired {cause {message: TEXT}}
	warning {message: TEXT}
	item_completed {id: "r" reasoning {summary: TEXT}}
	item_completed {id: "a" tool_call {name: TEXT arguments: TEXT}}
	item_completed {id: "b" tool_call {name: "apply_patch"}}
	item_completed {id: "c" tool_call {name: "update_plan"}}
	item_completed {id: "d" tool_call {name: "apply_patch"}}
	delta {item_id: "a" kind: DELTA_KIND_COMMAND_OUTPUT text: TEXT}
	item_completed {tool_result {call_id: "a" command {output: TEXT}}}
	item_completed {tool_result {call_id: "b" patch {changes {path: TEXT move_path: TEXT diff: TEXT}}}}
	item_completed {tool_result {call_id: "c" plan {explanation: TEXT steps {step: TEXT}}}}
	item_completed {tool_result {call_id: "d" status: TOOL_STATUS_FAILED parts {text: TEXT}}}
	turn_ended {diffs {patch: TEXT warning: TEXT}}`

func TestNoTextCommandsTheTerminal(t *testing.T) {
	pieces := rapid.SampledFrom([]string{"\x1b", "[2J", "[31m", "]0;", "\a", "\b", "\r", "\n", "\x00", "\x7f", "\u009b", "\u202e", "é", "+"})
	commands := func(r rune) bool { return r != '\n' && unicode.In(r, unicode.Cc, unicode.Bidi_Control) }
	rapid.Check(t, func(t *rapid.T) {
		source := strings.ReplaceAll(everyText, "TEXT", strconv.QuoteToASCII(strings.Join(rapid.SliceOf(pieces).Draw(t, "text"), "")))
		if shown := render(t, terminal.Look{}, source); strings.ContainsFunc(shown, commands) {
			t.Fatalf("the transcript has %q", shown)
		}
		for _, event := range parse(t, source) {
			var line strings.Builder
			read := new(spindlev1.Event)
			err := errors.Join(terminal.JSONLines{Out: &line}.Show(event), protojson.Unmarshal([]byte(line.String()), read))
			if err != nil || !proto.Equal(read, event) || strings.ContainsFunc(line.String(), commands) || strings.Count(line.String(), "\n") != 1 {
				t.Fatalf("%v became %q (%v)", event, line.String(), err)
			}
		}
	})
}

func TestSummaryFitsTheTerminal(t *testing.T) {
	styles := regexp.MustCompile(`\x1b\[[0-9;]*m`)
	rapid.Check(t, func(t *rapid.T) {
		width, ms := rapid.IntRange(24, 200).Draw(t, "width"), rapid.SliceOfN(rapid.IntRange(1, 5_000_000), 3, 3).Draw(t, "ms")
		shown := render(t, terminal.Look{Colour: true, Width: width},
			fmt.Sprintf("turn_ended {profile {sampling_ms: %d tool_blocking_ms: %d after_last_sampling_ms: %d}}", ms[0], ms[1], ms[2]))
		if cells := strings.Count(shown, "█"); cells != min(width, 72) {
			t.Fatalf("the bar has %d cells", cells)
		}
		for line := range strings.SplitSeq(styles.ReplaceAllString(shown, ""), "\n") {
			if strings.Contains(line, "■") && utf8.RuneCountInString(line) > width {
				t.Fatalf("the legend overflows: %q", line)
			}
		}
	})
}
