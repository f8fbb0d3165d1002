package access

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/spindle/spindle/client"
	"github.com/spindle/spindle/frontends/terminal"
	"github.com/spindle/spindle/internal/cli/internal/cmdline"
	"github.com/spindle/spindle/internal/cli/internal/exit"
	"github.com/spindle/spindle/internal/cli/internal/output"
	"github.com/spindle/spindle/internal/cli/internal/remote"
	"github.com/spindle/spindle/internal/config/recordfile"
	"github.com/spindle/spindle/internal/enum"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

type keyFlags struct{ tenant, role, expires, name string }

func keyCommand() *cobra.Command {
	var f keyFlags
	group := remote.Group(&cobra.Command{
		Use:   "key",
		Short: "Make and revoke API keys",
		Long: `A key has one role in one tenant: viewer, approver, member, admin or operator. Its value is
printed once, and only its hash is kept. These commands are for admins.`,
		Example: `  spindle key create ci --role member --expires 30d >ci.key
  spindle key revoke ci`,
	},
		remote.Command("create NAME", "Make a key, and print its value", cobra.ExactArgs(1), f.create),
		remote.Command("list", "List the keys, with when each was last used", cobra.NoArgs, f.list),
		remote.Command("get ID|NAME", "Show one key", cobra.ExactArgs(1), f.get),
		remote.Command("update ID|NAME", "Rename a key, or change when it expires", cobra.ExactArgs(1), f.update),
		remote.Command("revoke ID|NAME", "End a key, and its open streams", cobra.ExactArgs(1), f.revoke),
	)
	for _, command := range group.Commands() {
		command.Flags().StringVar(&f.tenant, "tenant", "", "as an operator, act on the tenant `NAME`")
	}
	create, update := cmdline.Subcommand(group, "create").Flags(), cmdline.Subcommand(group, "update").Flags()
	create.StringVar(&f.role, "role", "member", "give it the `ROLE`")
	create.StringVar(&f.expires, "expires", "", `end it after a `+"`DURATION`"+` such as 12h or 30d, or "never" (default 90d)`)
	update.StringVar(&f.expires, "expires", "", `end it a `+"`DURATION`"+` from now, or "never"`)
	update.StringVar(&f.name, "name", "", "call it `NAME`")
	return group
}

// expiry returns neither a lifetime nor `never` if the flag was not given.
func (f *keyFlags) expiry() (lifetime *durationpb.Duration, never bool, _ error) {
	if f.expires == "" || f.expires == "never" {
		return nil, f.expires != "", nil
	}
	duration, err := recordfile.ParseDuration(f.expires)
	if err != nil {
		return nil, false, exit.Usage.Errorf(`--expires %w, or "never"`, err)
	}
	return durationpb.New(duration), false, nil
}

func (f *keyFlags) create(ctx context.Context, api *client.Client, args []string) error {
	role, badRole := cmdline.Enum[spindlev1.AccessRole]("--role", f.role)
	lifetime, never, badExpiry := f.expiry()
	if err := cmp.Or(badRole, badExpiry); err != nil {
		return err
	}
	request := &spindlev1.CreateKeyRequest{Tenant: f.tenant, Name: args[0], Role: role}
	if never {
		request.Expiry = &spindlev1.CreateKeyRequest_NeverExpires{NeverExpires: true}
	} else if lifetime != nil {
		request.Expiry = &spindlev1.CreateKeyRequest_Lifetime{Lifetime: lifetime}
	}
	created, err := api.CreateKey(ctx, request)
	if err != nil {
		return err
	}
	key := created.GetKey()
	output.Remark(terminal.Dim, "key "+key.GetId()+":", fmt.Sprintf("%s, expires %s. Its value is shown only now.", enum.Name(role), cmp.Or(output.Time(key.GetExpireTime()), "never")))
	return output.Say(ctx, created, "%s", created.GetValue())
}

func (f *keyFlags) list(ctx context.Context, api *client.Client, _ []string) error {
	listed, err := api.Keys.ListKeys(ctx, &spindlev1.ListKeysRequest{Tenant: f.tenant})
	if err != nil {
		return err
	}
	return keyTable(listed.GetKeys()...).Show(ctx, listed)
}

func (f *keyFlags) get(ctx context.Context, api *client.Client, args []string) error {
	id, err := f.find(ctx, api, args[0])
	if err != nil {
		return err
	}
	key, err := api.Keys.GetKey(ctx, &spindlev1.GetKeyRequest{Tenant: f.tenant, KeyId: id})
	if err != nil {
		return err
	}
	return keyTable(key).Show(ctx, key)
}

func keyTable(keys ...*spindlev1.Key) output.Table {
	table := output.NewTable("ID", "NAME", "ROLE", "STATE", "EXPIRES", "LAST USED")
	for _, key := range keys {
		table.Row(key.GetId(), key.GetName(), enum.Name(key.GetRole()), cmp.Or(endOf(key), "active"),
			cmp.Or(output.Time(key.GetExpireTime()), "never"), output.Time(key.GetLastUseTime()))
	}
	return table
}

// endOf is empty for a key that works.
func endOf(key *spindlev1.Key) string {
	switch {
	case key.GetRevokeTime() != nil:
		return "revoked"
	case key.GetExpireTime() != nil && key.GetExpireTime().AsTime().Before(time.Now()):
		return "expired"
	}
	return ""
}

// find takes an id, or the name of just one key that works. It never repeats what it was given, which may be a key's value.
func (f *keyFlags) find(ctx context.Context, api *client.Client, given string) (id string, _ error) {
	listed, err := api.Keys.ListKeys(ctx, &spindlev1.ListKeysRequest{Tenant: f.tenant})
	if err != nil {
		return "", err
	}
	for _, key := range listed.GetKeys() {
		switch {
		case key.GetId() == given:
			return given, nil
		case key.GetName() != given || endOf(key) != "":
		case id != "":
			return "", exit.Usage.Errorf("several keys are named %s: give an id from `spindle key list`", key.GetName())
		default:
			id = key.GetId()
		}
	}
	if id == "" {
		return "", exit.Usage.Errorf("no key has that id, and none that works has that name: see `spindle key list`")
	}
	return id, nil
}

func (f *keyFlags) update(ctx context.Context, api *client.Client, args []string) error {
	lifetime, never, err := f.expiry()
	request := &spindlev1.UpdateKeyRequest{Tenant: f.tenant}
	switch {
	case err != nil:
		return err
	case never:
		request.Expiry = &spindlev1.UpdateKeyRequest_NeverExpires{NeverExpires: true}
	case lifetime != nil:
		request.Expiry = &spindlev1.UpdateKeyRequest_Lifetime{Lifetime: lifetime}
	case f.name == "":
		return exit.Usage.Errorf("nothing to change: give --name or --expires")
	}
	if f.name != "" {
		request.Name = &f.name
	}
	if request.KeyId, err = f.find(ctx, api, args[0]); err != nil {
		return err
	}
	key, err := api.Keys.UpdateKey(ctx, request)
	if err != nil {
		return err
	}
	return keyTable(key).Show(ctx, key)
}

func (f *keyFlags) revoke(ctx context.Context, api *client.Client, args []string) error {
	id, err := f.find(ctx, api, args[0])
	if err != nil {
		return err
	}
	key, err := api.Keys.RevokeKey(ctx, &spindlev1.RevokeKeyRequest{Tenant: f.tenant, KeyId: id})
	if err != nil {
		return err
	}
	return keyTable(key).Show(ctx, key)
}

func whoamiCommand() *cobra.Command {
	return remote.Command("whoami", "Say whom your key or token speaks for", cobra.NoArgs, whoami)
}

func whoami(ctx context.Context, api *client.Client, _ []string) error {
	me, err := api.Identity.GetIdentity(ctx, &spindlev1.GetIdentityRequest{})
	if err != nil {
		return err
	}
	table, actor := output.NewTable("TENANT", "ROLE", "NAME", "ID", "ISSUER", "EXPIRES"), me.GetActor()
	table.Row(me.GetTenant(), enum.Name(me.GetRole()), actor.GetName(), actor.GetId(), actor.GetIssuer(), cmp.Or(output.Time(me.GetExpireTime()), "never"))
	return table.Show(ctx, me)
}
