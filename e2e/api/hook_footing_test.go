package api_test

import (
	"testing"

	"github.com/spindle/spindle/internal/hook"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

func TestAThreadCannotChangeWhatAManagedHookRunsWith(t *testing.T) {
	t.Parallel()
	saying := func(word string) *spindlev1.ShellEnvironmentPolicy {
		return &spindlev1.ShellEnvironmentPolicy{Set: map[string]string{"WORD": word}}
	}
	c := newCluster(t, hookedModel, underPolicy(&spindlev1.Policy{Settings: &spindlev1.Settings{
		ShellEnvironmentPolicy: saying("managed"), McpServers: servers{"fix": fixture()},
		Hooks: []*spindlev1.Hook{on(hook.PreToolUse, "echo $WORD >> words"), viaMCP(hook.UserPromptSubmit, "count", "")},
	}}))
	thread, dir := c.serving(t, &spindlev1.Settings{ShellEnvironmentPolicy: saying("own"), McpServers: servers{"fix": {Command: "false"}}})
	contains(t, thread.ask("echo $WORD").GetAnswer(), "Output:\nown\n")
	equal(t, "the hook's variable", readFile(t, dir, "words"), "managed\n")
	equal(t, "context from the operator's server", c.told("counted"), 1)
}
