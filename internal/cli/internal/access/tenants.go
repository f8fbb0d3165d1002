package access

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/spindle/spindle/client"
	"github.com/spindle/spindle/internal/cli/internal/cmdline"
	"github.com/spindle/spindle/internal/cli/internal/exit"
	"github.com/spindle/spindle/internal/cli/internal/output"
	"github.com/spindle/spindle/internal/cli/internal/remote"
	"github.com/spindle/spindle/internal/config/recordfile"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

const (
	purgePollInterval = 500 * time.Millisecond
	// maxTenantEdits bounds the tries at a change that other changes keep overtaking.
	maxTenantEdits = 5
)

type tenantFlags struct {
	file, reason       string
	deleted, yes, wait bool
}

func tenantCommand() *cobra.Command {
	var f tenantFlags
	group := remote.Group(&cobra.Command{
		Use:   "tenant",
		Short: "Keep tenants, and what each is allowed",
		Long:  "Tenants share a cluster, and see nothing of each other. These commands are for operators.",
		Example: `  spindle tenant create search thread_retention=30d quotas.running_turns=20
  spindle key create alice --tenant search --role admin
  spindle tenant set search host_folders=true thread_retention=`,
	},
		remote.Command("create NAME [KEY=VALUE]...", "Make a tenant, with an allowance", cobra.MinimumNArgs(1), f.create),
		remote.Command("get NAME", "Print a tenant's allowance as a file", cobra.ExactArgs(1), getTenant),
		remote.Command("set NAME [KEY=VALUE]...", "Change a tenant's allowance; a key with no value is cleared", cobra.MinimumNArgs(1), f.set),
		remote.Command("list", "List the tenants", cobra.NoArgs, f.list),
		remote.Command("pause NAME", "Refuse a tenant's inputs, and hold its turns before their next model request", cobra.ExactArgs(1), f.pause),
		remote.Command("resume NAME", "End a tenant's pause", cobra.ExactArgs(1), resumeTenant),
		remote.Command("delete NAME", "End a tenant's keys and turns, and remove all its data", cobra.ExactArgs(1), f.delete),
	)
	for _, name := range []string{"create", "set"} {
		cmdline.Subcommand(group, name).Flags().StringVar(&f.file, "file", "", "start from the whole allowance in the TOML `FILE`")
	}
	cmdline.Subcommand(group, "pause").Flags().StringVar(&f.reason, "reason", "", "show its users this `TEXT`")
	cmdline.Subcommand(group, "list").Flags().BoolVar(&f.deleted, "deleted", false, "list those that have been deleted")
	cmdline.Subcommand(group, "delete").Flags().BoolVar(&f.yes, "yes", false, "confirm that its data will be gone for good")
	cmdline.Subcommand(group, "delete").Flags().BoolVar(&f.wait, "wait", false, "return only once its data is gone")
	return group
}

// edit returns an allowance with the command line's changes.
func (f *tenantFlags) edit(allowance *spindlev1.Allowance, assignments []string) (_ *spindlev1.Allowance, err error) {
	if f.file != "" {
		allowance.Reset()
		err = recordfile.Read(f.file, allowance)
	}
	for _, assignment := range assignments {
		err = cmp.Or(err, recordfile.Assign(assignment, allowance))
	}
	return allowance, exit.Usage.Wrap(err)
}

func (f *tenantFlags) create(ctx context.Context, api *client.Client, args []string) error {
	allowance, err := f.edit(&spindlev1.Allowance{}, args[1:])
	if err != nil {
		return err
	}
	return printTenant(ctx)(api.Tenants.CreateTenant(ctx, &spindlev1.CreateTenantRequest{Name: args[0], Allowance: allowance}))
}

func getTenant(ctx context.Context, api *client.Client, args []string) error {
	return printTenant(ctx)(api.Tenants.GetTenant(ctx, &spindlev1.GetTenantRequest{Tenant: args[0]}))
}

func (f *tenantFlags) set(ctx context.Context, api *client.Client, args []string) error {
	if len(args) == 1 && f.file == "" {
		return exit.Usage.Errorf("nothing to change: give KEY=VALUE or --file")
	}
	for try := 1; ; try++ {
		tenant, err := api.Tenants.GetTenant(ctx, &spindlev1.GetTenantRequest{Tenant: args[0]})
		if err != nil {
			return err
		}
		request := &spindlev1.UpdateTenantRequest{Tenant: args[0], ExpectedVersion: new(tenant.GetVersion())}
		if request.Allowance, err = f.edit(cmp.Or(tenant.GetAllowance(), &spindlev1.Allowance{}), args[1:]); err != nil {
			return err
		}
		if tenant, err = api.Tenants.UpdateTenant(ctx, request); status.Code(err) != codes.FailedPrecondition || try == maxTenantEdits {
			return printTenant(ctx)(tenant, err)
		}
	}
}

func (f *tenantFlags) pause(ctx context.Context, api *client.Client, args []string) error {
	return printTenant(ctx)(api.Tenants.PauseTenant(ctx, &spindlev1.PauseTenantRequest{Tenant: args[0], Reason: f.reason}))
}

func resumeTenant(ctx context.Context, api *client.Client, args []string) error {
	return printTenant(ctx)(api.Tenants.ResumeTenant(ctx, &spindlev1.ResumeTenantRequest{Tenant: args[0]}))
}

func printTenant(ctx context.Context) func(*spindlev1.Tenant, error) error {
	return func(tenant *spindlev1.Tenant, err error) error {
		if err != nil {
			return err
		}
		heading := fmt.Sprintf("%s (%s), version %d", tenant.GetName(), tenant.GetId(), tenant.GetVersion())
		if pause := tenant.GetPause(); pause != nil {
			if heading += ", paused since " + output.Time(pause.GetStartTime()); pause.GetReason() != "" {
				heading += fmt.Sprintf(" for the reason %q", pause.GetReason())
			}
		}
		return printRecordFile(ctx, tenant, heading, tenant.GetAllowance())
	}
}

func allTenants(ctx context.Context, api *client.Client, deleted bool) ([]*spindlev1.Tenant, error) {
	listed, err := remote.AllPages(ctx, api.Tenants.ListTenants, &spindlev1.ListTenantsRequest{Deleted: deleted}, 0)
	return listed.GetTenants(), err
}

func (f *tenantFlags) list(ctx context.Context, api *client.Client, _ []string) error {
	tenants, err := allTenants(ctx, api, f.deleted)
	if err != nil {
		return err
	}
	if f.deleted {
		table := output.NewTable("NAME", "ID", "DELETED", "PURGED")
		for _, tenant := range tenants {
			table.Row(tenant.GetName(), tenant.GetId(), output.Time(tenant.GetDeleteTime()), output.Time(tenant.GetPurgeTime()))
		}
		return table.Show(ctx, &spindlev1.ListTenantsResponse{Tenants: tenants})
	}
	table := output.NewTable("NAME", "ID", "CREATED", "PAUSED")
	for _, tenant := range tenants {
		table.Row(tenant.GetName(), tenant.GetId(), output.Time(tenant.GetCreateTime()), output.Time(tenant.GetPause().GetStartTime()))
	}
	return table.Show(ctx, &spindlev1.ListTenantsResponse{Tenants: tenants})
}

func (f *tenantFlags) delete(ctx context.Context, api *client.Client, args []string) error {
	tenant, err := api.Tenants.GetTenant(ctx, &spindlev1.GetTenantRequest{Tenant: args[0]})
	if err != nil {
		return err
	}
	if !f.yes {
		return exit.Usage.Errorf("this removes the threads, workspaces, secrets and audit log of %s for good: add --yes to go on", tenant.GetName())
	}
	if _, err := api.Tenants.DeleteTenant(ctx, &spindlev1.DeleteTenantRequest{Tenant: args[0]}); err != nil || !f.wait {
		return err
	}
	for ; ; time.Sleep(purgePollInterval) {
		deleted, err := allTenants(ctx, api, true)
		if err != nil || slices.ContainsFunc(deleted, func(t *spindlev1.Tenant) bool { return t.GetId() == tenant.GetId() && t.GetPurgeTime() != nil }) {
			return err
		}
	}
}
