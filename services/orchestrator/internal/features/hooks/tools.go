package hooks

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/spindle/spindle/internal/hook"
	"github.com/spindle/spindle/internal/toolname"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/extension"
	"github.com/spindle/spindle/services/orchestrator/internal/settings"
)

// A view is a call as hooks know it.
type view struct {
	// names has the tool's own first.
	names []string
	input any
	// command is the argument that hooks know as tool_input.command, if there is one.
	command string
	// bare is whether the call has that by itself, and no JSON.
	bare bool
}

func viewOf(call *spindlev1.ToolCall) view {
	// These are decoded as the tools do it, so that a hook sees what will run however the model spells or repeats a key.
	var args struct{ Cmd, Shell, Workdir, Input string }
	_ = json.Unmarshal([]byte(call.GetArguments()), &args) // The tool refuses what is wrong with them.
	switch name := toolname.Of(call); {
	case name == "exec_command":
		input := fields{"command": args.Cmd, "shell": args.Shell, "workdir": args.Workdir}
		maps.DeleteFunc(input, func(key string, value any) bool { return key != "command" && value == "" })
		return view{names: []string{"Bash", name}, input: input, command: "cmd"}
	case name == "apply_patch":
		if call.GetFreeform() {
			args.Input = call.GetArguments()
		}
		return view{names: []string{name, "Edit", "Write"}, input: fields{"command": args.Input}, command: "input", bare: call.GetFreeform()}
	case call.GetName() == "spawn_agent":
		return view{names: []string{call.GetName(), "Agent", name}, input: argumentsOf(call)}
	default:
		return view{names: []string{name}, input: argumentsOf(call)}
	}
}

// argumentsOf takes JSON for JSON even if a script has passed it as a string, since the tool does.
func argumentsOf(call *spindlev1.ToolCall) any {
	if arguments := []byte(cmp.Or(strings.TrimSpace(call.GetArguments()), "{}")); json.Valid(arguments) {
		return json.RawMessage(arguments)
	}
	return call.GetArguments()
}

func (v view) occasion(event spindlev1.HookEvent, callID string) occasion {
	return occasion{event: event, id: callID, callID: callID, subjects: v.names, fields: fields{"tool_name": v.names[0], "tool_input": v.input, "tool_use_id": callID}}
}

// rewritten returns the call with a hook's updatedInput.
func (v view) rewritten(call *spindlev1.ToolCall, updated string) (*spindlev1.ToolCall, error) {
	call = proto.CloneOf(call)
	if v.command == "" {
		call.Arguments, call.Freeform = updated, false
		return call, nil
	}
	var given struct{ Command *string }
	if json.Unmarshal([]byte(updated), &given) != nil || given.Command == nil {
		return nil, errors.New("a PreToolUse hook gave an updatedInput with no command")
	}
	if v.bare {
		call.Arguments = *given.Command
		return call, nil
	}
	var args fields
	if json.Unmarshal([]byte(call.GetArguments()), &args) != nil || args == nil {
		args = fields{}
	}
	maps.DeleteFunc(args, func(key string, _ any) bool { return strings.EqualFold(key, v.command) })
	args[v.command] = *given.Command
	call.Arguments = extension.JSON(args)
	return call, nil
}

// intercept leaves out the user's own commands, and scripts, whose calls come here by themselves.
func (f *feature) intercept(ctx context.Context, turn *extension.Turn, tool extension.Tool, call extension.Call,
	next func(context.Context, extension.Call) (*spindlev1.ToolResult, error),
) (*spindlev1.ToolResult, error) {
	s, err := f.setOf(ctx, turn)
	if err != nil {
		return nil, err
	} else if s == nil || tool.Spec == nil || tool.ForUser || tool.Nests {
		return next(ctx, call)
	}
	if call.ToolCall, err = f.before(ctx, turn, s, call); err != nil {
		return nil, err
	}
	result, err := next(ctx, call)
	if err != nil || len(s.of(hook.PostToolUse)) == 0 {
		return result, err
	}
	return result, f.after(ctx, turn, s, call, result)
}

// before returns the call as it is to run. Of several rewrites, the last hook's counts.
func (f *feature) before(ctx context.Context, turn *extension.Turn, s *set, call extension.Call) (*spindlev1.ToolCall, error) {
	if len(s.of(hook.PreToolUse)) == 0 {
		return call.ToolCall, nil
	}
	seen := viewOf(call.ToolCall)
	said, err := f.fire(ctx, turn, s, seen.occasion(hook.PreToolUse, call.ID))
	if err != nil {
		return nil, err
	} else if objection := said.objection(); objection != "" {
		return nil, fmt.Errorf("%w: a hook blocked it: %s", extension.ErrDeclined, objection)
	}
	for _, run := range slices.Backward(said) {
		if run.GetUpdatedInput() != "" {
			return seen.rewritten(call.ToolCall, run.GetUpdatedInput())
		}
	}
	return call.ToolCall, nil
}

func (f *feature) after(ctx context.Context, turn *extension.Turn, s *set, call extension.Call, result *spindlev1.ToolResult) error {
	o := viewOf(call.ToolCall).occasion(hook.PostToolUse, call.ID)
	switch o.fields["tool_response"] = extension.TextOf(result); {
	case result.GetCommand() != nil:
		o.fields["tool_response"] = result.GetCommand().GetOutput()
	case extension.ValueOf(result) != nil:
		o.fields["tool_response"] = extension.ValueOf(result)
	}
	said, err := f.fire(ctx, turn, s, o)
	if feedback := said.reasons(blocked, stopped); feedback != "" {
		result.Parts, result.Structured, result.Withheld = extension.TextResult(feedback).GetParts(), false, true
	}
	return err
}

// decide lets any denial win. A project can only narrow what its threads may do, so its hooks cannot allow.
// Nor can a plugin's, where a requirement has a person see every command.
func (f *feature) decide(ctx context.Context, turn *extension.Turn, call extension.Call, question *spindlev1.Question) (*spindlev1.Answer, error) {
	s, err := f.setOf(ctx, turn)
	if len(s.of(hook.PermissionRequest)) == 0 {
		return nil, err
	}
	seen := viewOf(call.ToolCall)
	if input, isCommand := seen.input.(fields); isCommand && question.GetReason() != "" {
		input["description"] = question.GetReason()
	}
	o := seen.occasion(hook.PermissionRequest, call.ID)
	o.id = question.GetId()
	said, err := f.fire(ctx, turn, s, o)
	allows := func(run *spindlev1.HookRun) bool {
		return run.GetAllows() && run.GetSource() != spindlev1.HookSource_HOOK_SOURCE_PROJECT &&
			(run.GetSource() != spindlev1.HookSource_HOOK_SOURCE_PLUGIN || !settings.DemandAsking(turn.Requirements))
	}
	switch objection := said.objection(); {
	case err != nil:
		return nil, err
	case objection != "":
		return &spindlev1.Answer{Decision: spindlev1.Decision_DECISION_DECLINE, Reason: objection}, nil
	case slices.ContainsFunc(said, allows):
		return &spindlev1.Answer{Decision: spindlev1.Decision_DECISION_ACCEPT}, nil
	}
	return nil, nil
}
