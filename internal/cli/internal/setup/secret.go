package setup

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"github.com/spindle/spindle/client"
	"github.com/spindle/spindle/internal/cli/internal/cmdline"
	"github.com/spindle/spindle/internal/cli/internal/exit"
	"github.com/spindle/spindle/internal/cli/internal/output"
	"github.com/spindle/spindle/internal/cli/internal/remote"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

type secretFlags struct {
	thread, file, provider string
	hosts                  spindlev1.HostCredential
	own                    spindlev1.OwnProvider
}

func secretCommand() *cobra.Command {
	f := &secretFlags{}
	group := remote.Group(&cobra.Command{
		Use:   "secret",
		Short: "Keep credentials that agents can use and cannot read",
		Long: `A command finds a placeholder in the variable of a secret's name. The proxy puts the value in its
requests to the secret's hosts, and git logs in there by itself. A secret can also be a model provider's key.`,
		Example: `  gh auth token | spindle secret put GITHUB_TOKEN --host github.com --host api.github.com
  spindle secret put GITHUB_TOKEN --from-file new-token.txt
  spindle secret put OPENAI --provider openai`,
	},
		remote.Command("put NAME", "Store a value from standard input or a file, in place of any of that name", onlyAName, f.put),
		remote.Command("list", "List secrets, without their values", cobra.NoArgs, f.list),
		remote.Command("delete NAME", "Delete a secret", cobra.ExactArgs(1), f.delete),
		remote.Command("keys", "As an operator, show which encryption keys are still needed", cobra.NoArgs, listEncryptionKeys),
		remote.Command("reencrypt", "As an operator, move all tenants' secrets to the first encryption key", cobra.NoArgs, reencryptSecrets),
	)
	for _, name := range []string{"put", "list", "delete"} {
		command := cmdline.Subcommand(group, name)
		command.Flags().StringVar(&f.thread, "thread", "", "act on the secrets of the thread with this `ID`, in place of the tenant's")
		command.PreRunE = refuseEmptyFlags
	}
	f.register(cmdline.Subcommand(group, "put"))
	return group
}

func (f *secretFlags) register(put *cobra.Command) {
	put.Long = put.Short + ".\nWith neither --host nor --provider, it keeps the use of the secret that it replaces."
	flags := put.Flags()
	flags.SortFlags = false
	flags.StringVar(&f.file, "from-file", "", "read the value from `FILE`")
	flags.StringArrayVar(&f.hosts.Hosts, "host", nil, "send it to `HOST`, such as github.com, *.example.com or example.com:8443 (repeatable)")
	flags.StringVar(&f.hosts.Username, "username", "", "have git log in as `NAME` (default x-access-token)")
	flags.StringArrayVar(&f.hosts.Headers, "header", nil, "put it only in the header `NAME` (repeatable; default Authorization and the usual ones for API keys)")
	flags.StringArrayVar(&f.hosts.Agents, "agent", nil, "give it only to threads that run the agent `NAME` (repeatable)")
	flags.BoolVar(&f.hosts.PlainHttp, "plain-http", false, "also send it without TLS")
	flags.StringVar(&f.hosts.OauthTokenUrl, "oauth-token-url", "", "let it be traded for an MCP server's OAuth tokens at exactly this `URL`, and be replaced from there")
	flags.StringVar(&f.provider, "provider", "", "use it as the tenant's key for the model provider `ID`")
	flags.StringVar(&f.own.BaseUrl, "base-url", "", "make that a provider of the tenant's own, at `URL`")
	flags.StringVar(&f.own.WireApi, "wire-api", "", "with --base-url, speak this `API`: responses (default), chat or messages")
	flags.StringVar(&f.own.KeyHeader, "key-header", "", "with --base-url, send the key in the header `NAME`")
	flags.BoolVar(&f.own.Websockets, "websockets", false, "with --base-url, use WebSockets")
	flags.StringToInt64Var(&f.own.ContextWindows, "context-window", nil, "with --base-url, give a model its window, as `MODEL=TOKENS` (repeatable)")
	put.MarkFlagsMutuallyExclusive("host", "provider")
	put.PreRunE = func(put *cobra.Command, args []string) error {
		return cmp.Or(refuseEmptyFlags(put, args), cmdline.NeedFlag(put, "host", "username", "header", "agent", "plain-http", "oauth-token-url"),
			cmdline.NeedFlag(put, "provider", "base-url"), cmdline.NeedFlag(put, "base-url", "wire-api", "key-header", "websockets", "context-window"))
	}
}

// onlyAName does not repeat what it refuses, which is likely to be the value.
func onlyAName(_ *cobra.Command, args []string) error {
	if len(args) != 1 || strings.Contains(args[0], "=") {
		return errors.New("give only the secret's name: its value comes from standard input or --from-file, since others can see an argument")
	}
	return nil
}

// refuseEmptyFlags keeps an unset shell variable from widening a secret, such as from one thread to all.
func refuseEmptyFlags(command *cobra.Command, _ []string) error {
	return cmdline.RefuseEmpty(command, "thread", "from-file", "provider", "base-url")
}

func (f *secretFlags) use() *spindlev1.SecretUse {
	credential := &spindlev1.ProviderCredential{Id: f.provider}
	switch {
	case len(f.hosts.GetHosts()) > 0:
		return &spindlev1.SecretUse{Kind: &spindlev1.SecretUse_Hosts{Hosts: &f.hosts}}
	case f.provider == "":
		return nil
	case f.own.GetBaseUrl() != "":
		credential.Own = &f.own
	}
	return &spindlev1.SecretUse{Kind: &spindlev1.SecretUse_Provider{Provider: credential}}
}

func (f *secretFlags) put(ctx context.Context, api *client.Client, args []string) error {
	value, err := cmdline.ReadSecret(ctx, args[0], f.file)
	if err != nil {
		return exit.Usage.Wrap(err)
	}
	return storeSecret(ctx, api, f.thread, &spindlev1.PutSecretRequest{Name: args[0], Value: value, Use: f.use()})
}

// storeSecret makes it a thread's own, if one is named.
func storeSecret(ctx context.Context, api *client.Client, thread string, put *spindlev1.PutSecretRequest) (err error) {
	var stored *spindlev1.Secret
	if thread == "" {
		stored, err = api.Secrets.PutSecret(ctx, put)
	} else {
		stored, err = api.Secrets.PutThreadSecret(ctx, &spindlev1.PutThreadSecretRequest{ThreadId: thread, Name: put.GetName(), Value: put.GetValue(), Use: put.GetUse()})
	}
	if err != nil {
		return err
	}
	return output.Say(ctx, stored, "stored %s for %s", stored.GetName(), describeUse(stored.GetUse()))
}

func describeUse(use *spindlev1.SecretUse) string {
	if provider := use.GetProvider(); provider.GetOwn() != nil {
		return "the provider " + provider.GetId() + " at " + provider.GetOwn().GetBaseUrl()
	} else if provider != nil {
		return "the provider " + provider.GetId()
	}
	about := strings.Join(use.GetHosts().GetHosts(), ", ")
	if use.GetHosts().GetPlainHttp() {
		about += ", also without TLS"
	}
	if address := use.GetHosts().GetOauthTokenUrl(); address != "" {
		about += ", and OAuth at " + address
	}
	if agents := use.GetHosts().GetAgents(); len(agents) > 0 {
		about += " (agents: " + strings.Join(agents, ", ") + ")"
	}
	return about
}

func (f *secretFlags) list(ctx context.Context, api *client.Client, _ []string) (err error) {
	var listed *spindlev1.ListSecretsResponse
	if f.thread == "" {
		listed, err = api.Secrets.ListSecrets(ctx, &spindlev1.ListSecretsRequest{})
	} else {
		listed, err = api.Secrets.ListThreadSecrets(ctx, &spindlev1.ListThreadSecretsRequest{ThreadId: f.thread})
	}
	if err != nil {
		return err
	}
	table := output.NewTable("NAME", "UPDATED", "STATE", "FOR")
	for _, s := range listed.GetSecrets() {
		state := "ok"
		if s.GetUnreadable() {
			state = "unreadable: put it again"
		}
		table.Row(s.GetName(), output.Time(s.GetUpdateTime()), state, describeUse(s.GetUse()))
	}
	return table.Show(ctx, listed)
}

func (f *secretFlags) delete(ctx context.Context, api *client.Client, args []string) (err error) {
	if f.thread == "" {
		_, err = api.Secrets.DeleteSecret(ctx, &spindlev1.DeleteSecretRequest{Name: args[0]})
	} else {
		_, err = api.Secrets.DeleteThreadSecret(ctx, &spindlev1.DeleteThreadSecretRequest{ThreadId: f.thread, Name: args[0]})
	}
	return err
}
