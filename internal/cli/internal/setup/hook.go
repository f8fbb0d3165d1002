package setup

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/spindle/spindle/client"
	"github.com/spindle/spindle/internal/cli/internal/output"
	"github.com/spindle/spindle/internal/cli/internal/remote"
	"github.com/spindle/spindle/internal/enum"
	"github.com/spindle/spindle/internal/hook"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

func hookCommand() *cobra.Command {
	return remote.Group(&cobra.Command{Use: "hook", Short: "See which hooks run", Long: "Hooks are given in config.toml or hooks.json."},
		remote.Command("list [THREAD]", "List the operator's and the tenant's hooks, or all of a thread's", cobra.MaximumNArgs(1), listHooks),
		remote.Command("hash THREAD", "Print the settings that would trust the hooks of a thread's project and plugins as they are now", cobra.ExactArgs(1), hashHooks),
	)
}

func fetchHooks(ctx context.Context, api *client.Client, thread []string) ([]*spindlev1.ListedHook, error) {
	listed, err := api.Hooks.ListHooks(ctx, &spindlev1.ListHooksRequest{ThreadId: strings.Join(thread, "")})
	for _, warning := range listed.GetWarnings() {
		output.Warn(warning)
	}
	return listed.GetHooks(), err
}

func listHooks(ctx context.Context, api *client.Client, args []string) error {
	hooks, err := fetchHooks(ctx, api, args)
	if err != nil {
		return err
	}
	table := output.NewTable("EVENT", "MATCHER", "SOURCE", "TRUST", "HOOK")
	for _, listed := range hooks {
		h, trust := listed.GetHook(), enum.Name(listed.GetTrust())
		if !listed.GetEnabled() {
			trust = "disabled"
		}
		table.Row(hook.EventName(h.GetEvent()), h.GetMatcher(), enum.Name(h.GetSource()), trust, hook.Name(h))
	}
	return table.Show(ctx, &spindlev1.ListHooksResponse{Hooks: hooks})
}

func hashHooks(ctx context.Context, api *client.Client, args []string) error {
	hooks, err := fetchHooks(ctx, api, args)
	if err != nil {
		return err
	}
	states := map[string]*spindlev1.HookState{}
	for _, listed := range hooks {
		if key := listed.GetHook().GetKey(); key != "" && listed.GetEnabled() {
			states[key] = &spindlev1.HookState{TrustedHash: listed.GetHash()}
		}
	}
	if len(states) == 0 {
		return fmt.Errorf("thread %s has no hook that needs trust. A project's are read only with trust_project", args[0])
	}
	policy := &spindlev1.Policy{Settings: &spindlev1.Settings{HookStates: states}}
	return printSettingsFile(ctx, policy, "Read each hook before you add this to a configuration.", policy)
}
