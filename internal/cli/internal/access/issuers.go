package access

import (
	"context"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/spindle/spindle/client"
	"github.com/spindle/spindle/internal/cli/internal/exit"
	"github.com/spindle/spindle/internal/cli/internal/output"
	"github.com/spindle/spindle/internal/cli/internal/remote"
	"github.com/spindle/spindle/internal/config/recordfile"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

func issuerCommand() *cobra.Command {
	return remote.Group(&cobra.Command{
		Use:   "issuer",
		Short: "Take an OpenID Connect provider's tokens in place of keys",
		Long: `An issuer's file names the provider, and gives roles to claims. These commands are for operators.

  url = "https://login.example.com"
  audiences = ["spindle"]

  [[rules]]
  claims = {groups = "search-engineers"}
  tenant = "search"
  role = "member"`,
		Example: `  spindle issuer put company company.toml`,
	},
		remote.Command("put NAME FILE", "Make an issuer from the file, or replace it", cobra.ExactArgs(2), putIssuer),
		remote.Command("get NAME", "Print an issuer as a file", cobra.ExactArgs(1), getIssuer),
		remote.Command("list", "List the issuers", cobra.NoArgs, listIssuers),
		remote.Command("delete NAME", "Stop taking an issuer's tokens", cobra.ExactArgs(1), deleteIssuer),
	)
}

func putIssuer(ctx context.Context, api *client.Client, args []string) error {
	spec := &spindlev1.IssuerSpec{}
	if err := recordfile.Read(args[1], spec); err != nil {
		return exit.Usage.Wrap(err)
	}
	issuer, err := api.Issuers.PutIssuer(ctx, &spindlev1.PutIssuerRequest{Name: args[0], Spec: spec})
	if err != nil {
		return err
	}
	return output.Say(ctx, issuer, "stored %s", issuer.GetName())
}

func getIssuer(ctx context.Context, api *client.Client, args []string) error {
	issuer, err := api.Issuers.GetIssuer(ctx, &spindlev1.GetIssuerRequest{Name: args[0]})
	if err != nil {
		return err
	}
	return printRecordFile(ctx, issuer, issuer.GetName(), issuer.GetSpec())
}

func listIssuers(ctx context.Context, api *client.Client, _ []string) error {
	listed, err := api.Issuers.ListIssuers(ctx, &spindlev1.ListIssuersRequest{})
	if err != nil {
		return err
	}
	table := output.NewTable("NAME", "URL", "AUDIENCES", "RULES")
	for _, issuer := range listed.GetIssuers() {
		spec := issuer.GetSpec()
		table.Row(issuer.GetName(), spec.GetUrl(), strings.Join(spec.GetAudiences(), ","), strconv.Itoa(len(spec.GetRules())))
	}
	return table.Show(ctx, listed)
}

func deleteIssuer(ctx context.Context, api *client.Client, args []string) error {
	_, err := api.Issuers.DeleteIssuer(ctx, &spindlev1.DeleteIssuerRequest{Name: args[0]})
	return err
}
