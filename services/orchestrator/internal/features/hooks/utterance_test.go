package hooks

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
	"pgregory.net/rapid"

	"github.com/spindle/spindle/internal/captest"
	"github.com/spindle/spindle/internal/hook"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/extension"
)

func TestWhatHasNoMeaningAtItsEventFails(t *testing.T) {
	for _, row := range []struct {
		event spindlev1.HookEvent
		said  utterance
		want  string
	}{
		{hook.Stop, utterance{stdout: "go on"}, "must print JSON"},
		{hook.Stop, utterance{exitCode: 2}, "code 2"},
		{hook.SessionStart, utterance{exitCode: 2, stderr: "no"}, "code 2: no"},
		{hook.Stop, utterance{stdout: `{"decision": "block"}`}, "takes a reason"},
		{hook.Stop, utterance{stdout: `{} {"decision": "block"}`}, "more after"},
		{hook.Stop, utterance{stdout: `{"hookSpecificOutput": {"additionalContext": "x"}}`}, "takes no additionalContext"},
		{hook.PreToolUse, utterance{stdout: `{"decision": "deny"}`}, "can only be block"},
		{hook.PreToolUse, utterance{stdout: `{"hookSpecificOutput": {"permissionDecision": "ask"}}`}, "allow or deny"},
		{hook.PreToolUse, utterance{stdout: `{"hookSpecificOutput": {"hookEventName": "Stop"}}`}, "the event is PreToolUse"},
		{hook.PreToolUse, utterance{stdout: `{"hookSpecificOutput": {"decision": {"behavior": "allow"}}}`}, "only for PermissionRequest"},
		{hook.PostToolUse, utterance{stdout: `{"hookSpecificOutput": {"updatedInput": {}}}`}, "only for PreToolUse"},
		{hook.PermissionRequest, utterance{stdout: `{"hookSpecificOutput": {"decision": {"behavior": "maybe"}}}`}, "allow or deny"},
	} {
		if err := row.said.interpret(&spindlev1.HookRun{Event: row.event}); err == nil || !strings.Contains(err.Error(), row.want) {
			t.Errorf("%v at %v: got %v, want %q", row.said, row.event, err, row.want)
		}
	}
}

func TestAHookSeesTheCommandThatWouldRun(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var members []string
		for _, key := range rapid.SliceOfN(rapid.SampledFrom([]string{"cmd", "CMD", "Cmd", `c\u006dd`, "workdir"}), 1, 4).Draw(t, "keys") {
			members = append(members, `"`+key+`":`+extension.JSON(rapid.String().Draw(t, "value")))
		}
		runs := func(call *spindlev1.ToolCall) string {
			var args struct {
				Cmd string `json:"cmd"`
			}
			if err := json.Unmarshal([]byte(call.GetArguments()), &args); err != nil {
				t.Fatal(err)
			}
			return args.Cmd
		}
		call := &spindlev1.ToolCall{Name: "exec_command", Arguments: "{" + strings.Join(members, ",") + "}"}
		seen := viewOf(call)
		if got := seen.input.(fields)["command"]; got != runs(call) {
			t.Fatalf("a hook sees %q of %s", got, call.GetArguments())
		}
		if rewritten, err := seen.rewritten(call, `{"command": "other"}`); err != nil || runs(rewritten) != "other" {
			t.Fatalf("a rewrite gives %v (%v)", rewritten, err)
		}
	})
}

func TestPlaceholdersStayData(t *testing.T) {
	captest.Cap(t)
	rapid.Check(t, func(t *rapid.T) {
		command := rapid.OneOf(rapid.String(), rapid.Just(`", "admin": "${n}`)).Draw(t, "command")
		filled, err := expand(`{"whole": "${in}", "list": ["ran ${in.command} ${n} times"]}`, extension.JSON(fields{"in": fields{"command": command}, "n": 2}))
		if got := gjson.Parse(filled); err != nil || len(got.Map()) != 2 || got.Get("whole.command").Str != command || got.Get("list.0").Str != "ran "+command+" 2 times" {
			t.Fatalf("got %s (%v)", filled, err)
		}
	})
	for template, want := range map[string]string{`{"a": "${nope}"}`: "no field for ${nope}", `{"a": "` + strings.Repeat("${big}", 5) + `"}`: "more than 4 MiB"} {
		if _, err := expand(template, extension.JSON(fields{"big": strings.Repeat("x", 1<<20)})); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
