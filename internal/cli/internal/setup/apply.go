package setup

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"buf.build/go/protovalidate"
	"github.com/spf13/cobra"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/spindle/spindle/client"
	"github.com/spindle/spindle/internal/cli/internal/exit"
	"github.com/spindle/spindle/internal/cli/internal/output"
	"github.com/spindle/spindle/internal/cli/internal/remote"
	"github.com/spindle/spindle/internal/config/recordfile"
	"github.com/spindle/spindle/internal/config/settingsfile"
	"github.com/spindle/spindle/internal/config/tomlfile"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// A declaration is how a file wants one record to be.
type declaration struct {
	kind, name, file string
	wanted           proto.Message
	// read returns the record as the server has it. Its version is for write, which fails if that has changed, where the API can tell.
	read  func(context.Context, *client.Client) (current proto.Message, version int64, _ error)
	write func(ctx context.Context, api *client.Client, version *int64) error

	// Once it is planned, version is nil if the record does not exist, and changes names the keys that differ.
	version *int64
	changes []string
}

func applyCommand() *cobra.Command {
	var dryRun bool
	command := remote.Command(
		"apply FILE|DIR...", "Make tenants, limits, agents and the configuration what files say", cobra.MinimumNArgs(1),
		func(ctx context.Context, api *client.Client, paths []string) error {
			declared, err := readDeclarations(paths)
			if err != nil {
				return err
			}
			return apply(ctx, api, declared, dryRun)
		},
	)
	command.Long = command.Short + `.
A record that a file names is replaced whole, and any other is left alone. Agents and the
configuration are those of the key's own tenant. A folder stands for its .toml files.

  [tenants.search]
  quotas.running_turns = 20
  budget = {usd = 500, period = "month"}

  [agents.reviewer]
  instructions = "Review the change. Do not edit files."

  [config]
  limits.max_steps = 500`
	command.Flags().BoolVar(&dryRun, "dry-run", false, "only say what would change")
	return command
}

// readDeclarations reads and checks all the files, so that a mistake in one changes nothing.
func readDeclarations(paths []string) (all []*declaration, _ error) {
	for _, path := range paths {
		files := []string{path}
		if entries, err := os.ReadDir(path); err == nil {
			files = nil
			for _, entry := range entries {
				if filepath.Ext(entry.Name()) == ".toml" {
					files = append(files, filepath.Join(path, entry.Name()))
				}
			}
		}
		for _, file := range files {
			declared, err := readSettingsFile(file, declarationsIn)
			if err != nil {
				return nil, err
			}
			for _, d := range declared {
				if i := slices.IndexFunc(all, func(other *declaration) bool { return other.kind == d.kind && other.name == d.name }); i >= 0 {
					return nil, exit.Usage.Errorf("both %s and %s have %s: keep it in one", all[i].file, file, d)
				}
				d.file, all = file, append(all, d)
			}
		}
	}
	if len(all) == 0 {
		return nil, exit.Usage.Errorf("the files have no [tenants.NAME], [agents.NAME] or [config]")
	}
	return all, nil
}

func (d *declaration) String() string { return strings.TrimSpace(d.kind + " " + d.name) }

func declarationsIn(reader *settingsfile.Reader, file tomlfile.Table) (declared []*declaration) {
	check := func(table tomlfile.Table, key string, request proto.Message) {
		if err := protovalidate.Validate(request); err != nil {
			table.Fail(key, "is not valid: %s", strings.TrimPrefix(err.Error(), "validation error: "))
		}
	}
	tenants, agents := file.Table("tenants"), file.Table("agents")
	for _, name := range tenants.Keys() {
		request := &spindlev1.CreateTenantRequest{Name: name, Allowance: new(spindlev1.Allowance)}
		recordfile.ReadTable(tenants.Table(name), request.GetAllowance())
		check(tenants, name, request)
		declared = append(declared, declareTenant(request))
	}
	if file.Has("config") { // Before the agents, which may use its profiles.
		request := &spindlev1.PutConfigurationRequest{Policy: reader.Policy(file.Table("config"))}
		reader.Refuse(file.Table("config"))
		check(file, "config", request)
		declared = append(declared, declareConfiguration(request))
	}
	for _, name := range agents.Keys() {
		request := &spindlev1.PutAgentRequest{Name: name, Spec: reader.Agent(agents.Table(name))}
		reader.Refuse(agents.Table(name))
		check(agents, name, request)
		declared = append(declared, declareAgent(request))
	}
	return declared
}

func declareTenant(request *spindlev1.CreateTenantRequest) *declaration {
	return &declaration{
		kind: "tenant", name: request.GetName(), wanted: request.GetAllowance(),
		read: func(ctx context.Context, api *client.Client) (proto.Message, int64, error) {
			tenant, err := api.Tenants.GetTenant(ctx, &spindlev1.GetTenantRequest{Tenant: request.GetName()})
			return tenant.GetAllowance(), tenant.GetVersion(), err
		},
		write: func(ctx context.Context, api *client.Client, version *int64) (err error) {
			if version == nil {
				_, err = api.Tenants.CreateTenant(ctx, request)
			} else {
				_, err = api.Tenants.UpdateTenant(ctx, &spindlev1.UpdateTenantRequest{Tenant: request.GetName(), Allowance: request.GetAllowance(), ExpectedVersion: version})
			}
			return err
		},
	}
}

func declareConfiguration(request *spindlev1.PutConfigurationRequest) *declaration {
	return &declaration{
		kind: "config", wanted: request.GetPolicy(),
		read: func(ctx context.Context, api *client.Client) (proto.Message, int64, error) {
			configuration, err := api.Configuration.GetConfiguration(ctx, &spindlev1.GetConfigurationRequest{})
			return configuration.GetPolicy(), configuration.GetVersion(), err
		},
		// It expects no version, since a change of the key's own tenant in the same run raises that.
		write: func(ctx context.Context, api *client.Client, _ *int64) error {
			_, err := api.Configuration.PutConfiguration(ctx, request)
			return err
		},
	}
}

func declareAgent(request *spindlev1.PutAgentRequest) *declaration {
	return &declaration{
		kind: "agent", name: request.GetName(), wanted: request.GetSpec(),
		read: func(ctx context.Context, api *client.Client) (proto.Message, int64, error) {
			agent, err := api.Agents.GetAgent(ctx, &spindlev1.GetAgentRequest{Name: request.GetName()})
			return agent.GetSpec(), agent.GetVersion(), err
		},
		write: func(ctx context.Context, api *client.Client, _ *int64) error {
			_, err := api.Agents.PutAgent(ctx, request)
			return err
		},
	}
}

// plan compares the record with the server's.
func (d *declaration) plan(ctx context.Context, api *client.Client) error {
	current, version, err := d.read(ctx, api)
	if status.Code(err) == codes.NotFound {
		return nil
	} else if err != nil {
		return fmt.Errorf("nothing was changed: %s in %s: %w", d, d.file, exit.Refusal(err))
	}
	d.version, d.changes = &version, differences(current.ProtoReflect(), d.wanted.ProtoReflect())
	return nil
}

func (d *declaration) action() string {
	if d.version == nil {
		return "create"
	} else if len(d.changes) > 0 {
		return "update"
	}
	return "none"
}

// apply shows what it has done even if it fails halfway. It can then be run again.
func apply(ctx context.Context, api *client.Client, declared []*declaration, dryRun bool) (failure error) {
	order := []string{"tenant", "config", "agent"}
	slices.SortStableFunc(declared, func(a, b *declaration) int {
		return cmp.Compare(slices.Index(order, a.kind), slices.Index(order, b.kind))
	})
	for _, d := range declared {
		if err := d.plan(ctx, api); err != nil {
			return err
		}
	}
	table, records := output.NewTable("KIND", "NAME", "ACTION", "KEYS"), []any{}
	for _, d := range declared {
		if !dryRun && d.action() != "none" {
			if err := d.write(ctx, api, d.version); err != nil {
				failure = fmt.Errorf("only what is listed was applied: %s in %s: %w", d, d.file, exit.Refusal(err))
				break
			}
		}
		table.Row(d.kind, d.name, d.action(), strings.Join(d.changes, " "))
		records = append(records, map[string]any{"kind": d.kind, "name": d.name, "action": d.action(), "keys": strings.Join(d.changes, " ")})
	}
	report, err := structpb.NewStruct(map[string]any{"dry_run": dryRun, "records": records})
	if err == nil {
		err = table.Show(ctx, report)
	}
	return cmp.Or(failure, err)
}

// differences names the keys whose values differ, as a file has them: a record's settings are at its top.
func differences(a, b protoreflect.Message) (keys []string) {
	for i := range b.Descriptor().Fields().Len() {
		field := b.Descriptor().Fields().Get(i)
		name := string(field.Name())
		if field.Message() == nil || field.IsList() || field.IsMap() || field.Message().ParentFile().Package() != b.Descriptor().ParentFile().Package() {
			if a.Has(field) != b.Has(field) || !a.Get(field).Equal(b.Get(field)) {
				keys = append(keys, name)
			}
			continue
		}
		if !a.Has(field) && !b.Has(field) {
			continue
		}
		inner := differences(a.Get(field).Message(), b.Get(field).Message())
		for _, key := range inner {
			keys = append(keys, strings.TrimPrefix(name+"."+key, "settings."))
		}
		if len(inner) == 0 && a.Has(field) != b.Has(field) && name != "settings" {
			keys = append(keys, name)
		}
	}
	return keys
}
