package setup

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/spindle/spindle/client"
	"github.com/spindle/spindle/frontends/terminal"
	"github.com/spindle/spindle/internal/cli/internal/action"
	"github.com/spindle/spindle/internal/cli/internal/cmdline"
	"github.com/spindle/spindle/internal/cli/internal/output"
	"github.com/spindle/spindle/internal/cli/internal/remote"
	"github.com/spindle/spindle/internal/rules"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

func rulesCommand() *cobra.Command {
	group := remote.Group(&cobra.Command{
		Use:   "rules",
		Short: "Try rules for commands, and keep the tenant's on a server",
		Long:  "Rules allow a command, forbid it or have a person asked, by the words that it starts with. The files are Codex's.",
		Example: `  spindle rules check 'cd app && git push' team.rules
  spindle rules put team.rules`,
	},
		remote.Command("list", "List the tenant's rules", cobra.NoArgs, listRules),
		remote.Command("put FILE...", "Replace the tenant's rules with those of the files", cobra.MinimumNArgs(1), putRules),
	)
	group.AddCommand(&cobra.Command{
		Use: "check SCRIPT FILE...", Short: "Say what the rules of the files decide about a shell script", Args: cobra.MinimumNArgs(2),
		RunE: action.Of(func(_ context.Context, args []string) error { return checkScript(args[0], args[1:]) }),
	})
	return group
}

func checkScript(source string, paths []string) error {
	settings := &spindlev1.Settings{}
	if err := cmdline.AddRuleFiles(settings, paths); err != nil {
		return err
	}
	answer := "undecided: the approval policy holds"
	if verdict := rules.NewBook(settings.GetRules()).Judge(source); verdict.Decision != rules.Undecided {
		answer = rules.DecisionName(verdict.Decision) + ": " + verdict.Reason
	}
	_, err := fmt.Println(terminal.Harmless(answer))
	return err
}

func listRules(ctx context.Context, api *client.Client, _ []string) error {
	configuration, err := api.Configuration.GetConfiguration(ctx, &spindlev1.GetConfigurationRequest{})
	if err != nil {
		return err
	}
	table := output.NewTable("DECISION", "PATTERN", "ORIGIN", "JUSTIFICATION")
	for _, rule := range configuration.GetPolicy().GetSettings().GetRules() {
		table.Row(rules.DecisionName(rule.GetDecision()), rules.Pattern(rule), rule.GetOrigin(), rule.GetJustification())
	}
	return table.Show(ctx, &spindlev1.Settings{Rules: configuration.GetPolicy().GetSettings().GetRules()})
}

func putRules(ctx context.Context, api *client.Client, paths []string) error {
	current, err := api.Configuration.GetConfiguration(ctx, &spindlev1.GetConfigurationRequest{})
	if err != nil {
		return err
	}
	policy := cmp.Or(current.GetPolicy(), &spindlev1.Policy{})
	policy.Settings = cmp.Or(policy.GetSettings(), &spindlev1.Settings{})
	policy.Settings.Rules = nil
	open := policy.GetSettings().GetPermissions().GetAllowedHosts()
	if err := cmdline.AddRuleFiles(policy.GetSettings(), paths); err != nil {
		return err
	}
	// The next put could not tell them from the tenant's other hosts, and so would leave them open.
	if permissions := policy.GetSettings().GetPermissions(); !slices.Equal(permissions.GetAllowedHosts(), open) {
		permissions.AllowedHosts = open
		output.Warn("`rules put` opens no host: name the files in the [rules] of the tenant's configuration, or the hosts in its allowed_hosts")
	}
	changed, err := api.Configuration.PutConfiguration(ctx, &spindlev1.PutConfigurationRequest{Policy: policy, ExpectedVersion: new(current.GetVersion())})
	if err != nil {
		return err
	}
	return output.Say(ctx, changed, "version %d", changed.GetVersion())
}
