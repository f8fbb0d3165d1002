package setup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/spindle/spindle/client"
	"github.com/spindle/spindle/internal/cli/internal/action"
	"github.com/spindle/spindle/internal/cli/internal/cmdline"
	"github.com/spindle/spindle/internal/cli/internal/exit"
	"github.com/spindle/spindle/internal/cli/internal/output"
	"github.com/spindle/spindle/internal/cli/internal/pluginsource"
	"github.com/spindle/spindle/internal/cli/internal/remote"
	"github.com/spindle/spindle/internal/hook"
	"github.com/spindle/spindle/internal/plugin"
	"github.com/spindle/spindle/internal/skill"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// listedHashDigits are as many as a plugin's folder has.
const listedHashDigits = 12

// An installer has the flags of the commands that fetch plugins.
type installer struct {
	ref, path, sha256 string
	trustHooks        bool
}

func pluginCommand() *cobra.Command {
	var in installer
	group := remote.Group(&cobra.Command{
		Use: "plugin", Short: "Manage the plugins that give a tenant's threads skills, MCP servers and hooks",
		Long: "A SOURCE is a folder or a git URL, which holds a plugin or a marketplace. It is read or fetched on this machine.",
	},
		remote.Command("install SOURCE [NAME...]", "Install a plugin, or some of a marketplace's", cobra.MinimumNArgs(1), in.install),
		remote.Command("update ID", "Install a plugin again, as its source has it now", cobra.ExactArgs(1), in.update),
		remote.Command("list", "List the tenant's plugins", cobra.NoArgs, listPlugins),
		remote.Command("show ID", "Show where a plugin is from, and what it brings", cobra.ExactArgs(1), showPlugin),
		remote.Command("uninstall ID", "Remove a plugin", cobra.ExactArgs(1), uninstallPlugin),
	)
	group.AddCommand(&cobra.Command{Use: "browse SOURCE", Short: "List the plugins of a marketplace", Args: cobra.ExactArgs(1), RunE: action.Of(in.browse)})
	for _, name := range []string{"install", "browse"} {
		flags := cmdline.Subcommand(group, name).Flags()
		flags.StringVar(&in.ref, "ref", "", "fetch the branch, tag or commit `REF`")
		flags.StringVar(&in.path, "path", "", "use the folder `DIR` within the source")
	}
	for _, name := range []string{"install", "update"} {
		flags := cmdline.Subcommand(group, name).Flags()
		flags.StringVar(&in.sha256, "sha256", "", "refuse files whose hash is not `HASH`")
		flags.BoolVar(&in.trustHooks, "trust-hooks", false, "let the hooks of these very files run")
	}
	return group
}

func (in *installer) install(ctx context.Context, api *client.Client, args []string) error {
	requests, err := gatherPlugins(ctx, &spindlev1.PluginSource{Location: args[0], Ref: in.ref, Path: in.path}, args[1:])
	if err != nil {
		return exit.Usage.Errorf("nothing was installed: %w", err)
	}
	return in.send(ctx, api, requests...)
}

func (in *installer) update(ctx context.Context, api *client.Client, args []string) error {
	old, err := findPlugin(ctx, api, args[0])
	if err != nil {
		return err
	} else if old.GetSource().GetLocation() == "" {
		return exit.Usage.Errorf("%s was installed with no note of its source: install it again", old.GetId())
	}
	var names []string
	if old.GetSource().GetMarketplace() != "" {
		names = []string{old.GetName()}
	}
	requests, err := gatherPlugins(ctx, old.GetSource(), names)
	if err != nil {
		return exit.Usage.Errorf("nothing was installed: %w", err)
	}
	switch now, err := plugin.Load(requests[0]); {
	case err != nil:
		return exit.Usage.Errorf("nothing was installed: %w", err)
	case now.GetId() != old.GetId():
		return exit.Usage.Errorf("nothing was installed: the source of %s now has %s", old.GetId(), now.GetId())
	case now.GetSha256() == old.GetSha256() && !in.trustHooks && cmp.Or(in.sha256, old.GetSha256()) == old.GetSha256():
		return output.Say(ctx, old, "%s is up to date", old.GetId())
	case !in.trustHooks && slices.ContainsFunc(old.GetHooks(), (*spindlev1.Hook).GetInstalledAsTrusted) && len(now.GetHooks()) > 0:
		return exit.Usage.Errorf("nothing was installed: %s has changed, and its hooks would stop running. Read it, and run %s", old.GetId(), trustCommand(now))
	}
	return in.send(ctx, api, requests[0])
}

// trustCommand names the hash, since an update fetches again, and the source may have changed since it was read.
func trustCommand(p *spindlev1.Plugin) string {
	return fmt.Sprintf("`spindle plugin update %s --trust-hooks --sha256 %s`", p.GetId(), p.GetSha256())
}

// gatherPlugins returns at least one. With no names, that is the source's own plugin, or else its marketplace's defaults.
func gatherPlugins(ctx context.Context, where *spindlev1.PluginSource, names []string) (requests []*spindlev1.InstallPluginRequest, _ error) {
	from, err := pluginsource.Open(ctx, where)
	if err != nil {
		return nil, err
	}
	defer from.Close()
	market, err := from.Marketplace()
	if len(names) == 0 && (from.IsPlugin() || errors.Is(err, pluginsource.ErrNoMarketplace)) {
		request, err := from.Plugin()
		return append(requests, request), err
	} else if err != nil {
		return nil, err
	}
	if len(names) == 0 {
		for _, entry := range market.Entries {
			if entry.ByDefault() {
				names = append(names, entry.Name)
			}
		}
	}
	if len(names) == 0 {
		return nil, errors.New("it is a marketplace: name some of the plugins that `spindle plugin browse` lists")
	}
	for _, name := range names {
		request, err := market.Plugin(ctx, name)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		requests = append(requests, request)
	}
	return requests, nil
}

// send installs none unless all are sound.
func (in *installer) send(ctx context.Context, api *client.Client, requests ...*spindlev1.InstallPluginRequest) error {
	for _, request := range requests {
		request.Sha256, request.TrustHooks = in.sha256, in.trustHooks
		if _, err := plugin.Load(request); err != nil {
			return exit.Usage.Errorf("nothing was installed: %s: %w", request.GetDefaultName(), err)
		}
	}
	for _, request := range requests {
		stored, err := api.Plugins.InstallPlugin(ctx, request)
		if err != nil {
			return err
		}
		for _, warning := range stored.GetWarnings() {
			output.Warn(stored.GetId() + ": " + warning)
		}
		if len(stored.GetHooks()) > 0 && !in.trustHooks {
			output.Warn(fmt.Sprintf("%[1]s: its hooks run only once they are trusted: read them with `spindle plugin show %[1]s`, and run %s", stored.GetId(), trustCommand(stored)))
		}
		if err := output.Say(ctx, stored, "installed %s with the hash %s", stored.GetId(), stored.GetSha256()); err != nil {
			return err
		}
	}
	return nil
}

func (in *installer) browse(ctx context.Context, args []string) error {
	from, err := pluginsource.Open(ctx, &spindlev1.PluginSource{Location: args[0], Ref: in.ref, Path: in.path})
	if err != nil {
		return exit.Usage.Wrap(err)
	}
	defer from.Close()
	market, err := from.Marketplace()
	if err != nil {
		return exit.Usage.Wrap(err)
	}
	table := output.NewTable("PLUGIN", "CATEGORY", "STATE", "DESCRIPTION")
	for _, entry := range market.Entries {
		state, about := "available", skill.Shorten(entry.Description, listedDescriptionChars)
		if err := entry.Available(); err != nil {
			state, about = "unavailable", err.Error()
		} else if entry.ByDefault() {
			state = "default"
		}
		table.Row(entry.Name+"@"+market.Name, entry.Category, state, about)
	}
	return table.Flush()
}

// findPlugin also takes a name that only one plugin has.
func findPlugin(ctx context.Context, api *client.Client, id string) (*spindlev1.Plugin, error) {
	listed, err := api.Plugins.ListPlugins(ctx, &spindlev1.ListPluginsRequest{})
	if err != nil {
		return nil, err
	}
	switch found := slices.DeleteFunc(listed.GetPlugins(), func(p *spindlev1.Plugin) bool { return p.GetId() != id && p.GetName() != id }); len(found) {
	case 0:
		return nil, exit.Usage.Errorf("no plugin %q is installed", id)
	case 1:
		return found[0], nil
	default:
		return nil, exit.Usage.Errorf("%d plugins are named %s: give an id, such as %s", len(found), id, found[0].GetId())
	}
}

func listPlugins(ctx context.Context, api *client.Client, _ []string) error {
	listed, err := api.Plugins.ListPlugins(ctx, &spindlev1.ListPluginsRequest{})
	if err != nil {
		return err
	}
	table := output.NewTable("PLUGIN", "VERSION", "HASH", "SKILLS", "SERVERS", "HOOKS", "DESCRIPTION")
	for _, p := range listed.GetPlugins() {
		table.Row(p.GetId(), p.GetVersion(), p.GetSha256()[:listedHashDigits], strconv.Itoa(len(p.GetSkills())), strconv.Itoa(len(p.GetMcpServers())),
			strconv.Itoa(len(p.GetHooks())), skill.Shorten(p.GetDescription(), listedDescriptionChars))
	}
	return table.Show(ctx, listed)
}

func showPlugin(ctx context.Context, api *client.Client, args []string) error {
	p, err := findPlugin(ctx, api, args[0])
	if err != nil {
		return err
	}
	if output.WantsJSON(ctx) { // A script gets the files too.
		if p, err = api.Plugins.GetPlugin(ctx, &spindlev1.GetPluginRequest{PluginId: p.GetId()}); err != nil {
			return err
		}
	}
	from, table := p.GetSource(), output.NewTable("plugin", p.GetId())
	table.Fields("version", p.GetVersion(), "description", p.GetDescription(), "hash", p.GetSha256(), "folder", p.GetRoot(),
		"source", from.GetLocation(), "path", from.GetPath(), "ref", from.GetRef(), "commit", from.GetCommit())
	for _, each := range p.GetSkills() {
		table.Row("skill", each.GetName()+": "+skill.Shorten(each.GetDescription(), listedDescriptionChars))
	}
	for _, name := range slices.Sorted(maps.Keys(p.GetMcpServers())) {
		server := p.GetMcpServers()[name]
		table.Row("server", name+": "+cmp.Or(server.GetUrl(), fmt.Sprintf("%q", append([]string{server.GetCommand()}, server.GetArgs()...))))
	}
	for _, h := range p.GetHooks() {
		table.Row("hook", hook.EventName(h.GetEvent())+": "+strconv.Quote(cmp.Or(h.GetCommand(), hook.Name(h))))
	}
	for _, warning := range p.GetWarnings() {
		table.Row("warning", warning)
	}
	return table.Show(ctx, p)
}

func uninstallPlugin(ctx context.Context, api *client.Client, args []string) error {
	p, err := findPlugin(ctx, api, args[0])
	if err == nil {
		_, err = api.Plugins.UninstallPlugin(ctx, &spindlev1.UninstallPluginRequest{PluginId: p.GetId()})
	}
	return err
}
