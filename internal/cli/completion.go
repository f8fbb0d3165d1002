package cli

import (
	"context"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/spindle/spindle/client"
	"github.com/spindle/spindle/frontends/terminal"
	"github.com/spindle/spindle/internal/cli/internal/cmdline"
	"github.com/spindle/spindle/internal/cli/internal/output"
	"github.com/spindle/spindle/internal/cli/internal/remote"
	"github.com/spindle/spindle/internal/enum"
	"github.com/spindle/spindle/internal/text"
	"github.com/spindle/spindle/internal/wording"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// completionTimeout keeps a server that is away from holding up a shell.
const completionTimeout = 2 * time.Second

// A lister returns what can come after some arguments. A completion has nowhere to complain, so a failure gives nothing.
type lister func(ctx context.Context, api *client.Client, args []string) []cobra.Completion

func namesOf[Record interface{ GetName() string }](records []Record) (names []cobra.Completion) {
	for _, record := range records {
		names = append(names, record.GetName())
	}
	return names
}

// listers are by a word of a command's usage, with the name of its group before it if the word alone says too little, or by a flag.
var listers = map[string]lister{
	"THREAD": threadChoices, "--thread": threadChoices, "TURN": turnChoices, "QUESTION": questionChoices,
	"AGENT": agentChoices, "agent NAME": agentChoices, "--agent": agentChoices, "tenant NAME": tenantChoices, "--tenant": tenantChoices,
	"environment ID": environmentChoices, "--environment": environmentChoices,
	"webhook NAME": func(ctx context.Context, api *client.Client, _ []string) []cobra.Completion {
		listed, _ := api.Webhooks.ListWebhooks(ctx, &spindlev1.ListWebhooksRequest{})
		return namesOf(listed.GetWebhooks())
	},
	"secret NAME": func(ctx context.Context, api *client.Client, _ []string) []cobra.Completion {
		listed, _ := api.Secrets.ListSecrets(ctx, &spindlev1.ListSecretsRequest{})
		return namesOf(listed.GetSecrets())
	},
	"skill NAME": func(ctx context.Context, api *client.Client, _ []string) []cobra.Completion {
		listed, _ := api.Skills.ListSkills(ctx, &spindlev1.ListSkillsRequest{})
		return namesOf(listed.GetSkills())
	},
}

// fixedChoices are by flag.
var fixedChoices = map[string][]cobra.Completion{
	"sandbox": {"read-only", "workspace-write", "danger-full-access"}, "ask-for-approval": {"on-request", "never", "untrusted", "granular"},
	"role": {"viewer", "approver", "member", "admin", "operator"}, "event": {"turn.ended", "approval.needed", "budget.reached"},
	"decision": {"accept", "accept-for-thread", "accept-prefix", "decline", "cancel"}, "if-busy": {"steer", "queue", "refuse"},
}

func threadChoices(ctx context.Context, api *client.Client, _ []string) (choices []cobra.Completion) {
	listed, _ := api.Threads.ListThreads(ctx, &spindlev1.ListThreadsRequest{ByUpdateTime: true})
	for _, thread := range listed.GetThreads() {
		choices = append(choices, cobra.CompletionWithDesc(thread.GetId(), terminal.Harmless(text.OneLine(output.Abridged(wording.Title(thread))))))
	}
	return choices
}

func turnChoices(ctx context.Context, api *client.Client, args []string) (choices []cobra.Completion) {
	listed, _ := api.Threads.ListTurns(ctx, &spindlev1.ListTurnsRequest{ThreadId: cmdline.Arg(args, 0), NewestFirst: true})
	for _, turn := range listed.GetTurns() {
		choices = append(choices, cobra.CompletionWithDesc(turn.GetId(), enum.Name(turn.GetStatus())))
	}
	return choices
}

func questionChoices(ctx context.Context, api *client.Client, args []string) (choices []cobra.Completion) {
	thread, _ := remote.Thread(ctx, api, cmdline.Arg(args, 0))
	for _, question := range thread.GetQuestions() {
		choices = append(choices, question.GetId())
	}
	return choices
}

func agentChoices(ctx context.Context, api *client.Client, _ []string) []cobra.Completion {
	listed, _ := remote.AllPages(ctx, api.Agents.ListAgents, &spindlev1.ListAgentsRequest{}, remote.MaxPageSize)
	return namesOf(listed.GetAgents())
}

func tenantChoices(ctx context.Context, api *client.Client, _ []string) []cobra.Completion {
	listed, _ := remote.AllPages(ctx, api.Tenants.ListTenants, &spindlev1.ListTenantsRequest{}, remote.MaxPageSize)
	return namesOf(listed.GetTenants())
}

func environmentChoices(ctx context.Context, api *client.Client, _ []string) (choices []cobra.Completion) {
	listed, _ := remote.AllPages(ctx, api.Environments.ListEnvironments, &spindlev1.ListEnvironmentsRequest{}, remote.MaxPageSize)
	for _, environment := range listed.GetEnvironments() {
		choices = append(choices, environment.GetId())
	}
	return choices
}

func (list lister) complete(command *cobra.Command, args []string, _ string) ([]cobra.Completion, cobra.ShellCompDirective) {
	ctx, cancel := context.WithTimeout(command.Context(), completionTimeout)
	defer cancel()
	api, err := remote.Dial(ctx, command.Flag("server").Value.String())
	if err != nil {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	defer api.Close()
	return list(ctx, api, args), cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveKeepOrder
}

// addCompletions has the commands that call a server complete their arguments and flags from it.
func addCompletions(command *cobra.Command) {
	for _, child := range command.Commands() {
		addCompletions(child)
	}
	if command.Flags().Lookup("server") == nil {
		return
	}
	command.Flags().VisitAll(func(flag *pflag.Flag) {
		var complete cobra.CompletionFunc
		switch list, fixed := listers["--"+flag.Name], fixedChoices[flag.Name]; {
		case list != nil:
			complete = list.complete
		case fixed != nil:
			complete = cobra.FixedCompletions(fixed, cobra.ShellCompDirectiveNoFileComp)
		case flag.Name == "server":
			complete = remote.CompleteContexts
		default:
			return
		}
		_ = command.RegisterFlagCompletionFunc(flag.Name, complete) // One that the flag has already stays.
	})
	command.ValidArgsFunction = func(command *cobra.Command, args []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
		word, _, _ := strings.Cut(strings.Trim(cmdline.Arg(strings.Fields(command.Use), 1+len(args)), "[]"), "[")
		for _, name := range []string{word, command.Parent().Name() + " " + word} {
			if list := listers[name]; list != nil {
				return list.complete(command, args, typed)
			}
		}
		return nil, cobra.ShellCompDirectiveDefault
	}
}
