package main

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spindle/spindle/internal/hook"
	"github.com/spindle/spindle/internal/scripted"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

const (
	// scriptModel reaches its tools only through Code Mode.
	scriptModel = "gpt-6.2-sol"
	// sessionHookKey is Codex's for the first hook that a thread is started with.
	sessionHookKey = "/<session-flags>/config.toml:pre_tool_use:0:0"
)

// hookedSteps is commandSteps with a hook before each command. The hook reads its event, and counts itself as a command does.
func (t *trial) hookedSteps(ctx context.Context) (float64, error) {
	h := &spindlev1.Hook{Event: hook.PreToolUse, Matcher: "Bash", Handler: &spindlev1.Hook_Command{Command: "read -r event; " + countCommand}}
	th, err := t.newThread(ctx)
	if err != nil {
		return 0, err
	}
	th.config = object{"hooks": object{
		"PreToolUse": []object{{"matcher": h.GetMatcher(), "hooks": []object{hook.Handler(h)}}},
		"state":      object{sessionHookKey: object{"trusted_hash": hook.Hash(h)}},
	}}
	took, err := median(t.repeats(7), func() (time.Duration, error) {
		th.commands += t.steps
		return t.complete(ctx, th, t.commandTurn(th, t.steps))
	})
	return took / float64(t.steps), err
}

// scriptTurns times a turn whose one script runs some commands, one after the other.
func (t *trial) scriptTurns(ctx context.Context) (float64, error) {
	th, err := t.newThread(ctx)
	if err != nil {
		return 0, err
	}
	th.model = scriptModel
	return median(t.repeats(7), func() (time.Duration, error) {
		var source strings.Builder
		for range t.steps {
			fmt.Fprintf(&source, "text(await tools.exec_command({cmd: %q, login: false}));\n", th.nextCommand())
		}
		return t.complete(ctx, th, t.newTurn(scripted.Reply{scripted.CustomCall("exec", source.String())}))
	})
}
