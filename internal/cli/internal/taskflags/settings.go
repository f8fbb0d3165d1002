// Package taskflags has the flags that describe a task, which several commands take: its settings, its input and its workspace.
package taskflags

import (
	"regexp"
	"strings"

	"buf.build/go/protovalidate"
	"github.com/spf13/cobra"
	"google.golang.org/protobuf/proto"

	"github.com/spindle/spindle/internal/cli/internal/cmdline"
	"github.com/spindle/spindle/internal/cli/internal/exit"
	"github.com/spindle/spindle/internal/cli/internal/toolchain"
	"github.com/spindle/spindle/internal/config/settingsfile"
	"github.com/spindle/spindle/internal/enum"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// registriesPreset stands, among allowed hosts, for the public package registries.
const registriesPreset = "registries"

var granularPolicy = regexp.MustCompile(`^granular\[(?:(?:sandbox_approval|request_permissions|rules)(?:, ?|]$))+$`)

// Settings has the flags that say which model works, and what it may do.
type Settings struct {
	limits                                       limitFlags
	checks                                       checkFlags
	model, profile, mode, approvals, permissions string
	hosts, writable, denied, rules, overrides    []string
	plan, trust                                  bool
}

// Register adds the flags to a command.
func (f *Settings) Register(command *cobra.Command) {
	flags := command.Flags()
	flags.StringVar(&f.model, "model", "", "use the model `NAME`, or PROVIDER/NAME, in place of the configured one")
	flags.StringVar(&f.profile, "profile", "", "use the configured profile `NAME`")
	flags.BoolVar(&f.plan, "plan", false, "only look, ask and propose a plan")
	flags.BoolVar(&f.trust, "trust-project", false, "read the project's .codex/config.toml and .codex/rules")
	f.checks.register(flags)
	f.limits.register(flags)
	flags.StringArrayVarP(&f.overrides, "set", "c", nil, "set a key of config.toml, as `KEY=VALUE` (repeatable)")
	flags.StringVar(&f.mode, "sandbox", "", "run in `MODE`: read-only, workspace-write (default) or danger-full-access")
	flags.StringVar(&f.approvals, "ask-for-approval", "", "ask by `POLICY`: on-request (default), never, untrusted or granular[KIND,...]")
	flags.StringSliceVar(&f.hosts, "allow-host", nil, "let commands reach `HOST`, *.HOST, or the package \""+registriesPreset+"\" (repeatable)")
	flags.StringArrayVar(&f.writable, "writable", nil, "let commands also write `PATH`, such as .git (repeatable)")
	flags.StringArrayVar(&f.denied, "deny", nil, "keep commands from reading or writing `PATTERN`, such as '**/.env' (repeatable)")
	flags.StringVar(&f.permissions, "permissions", "", "use the permission profile `NAME`")
	flags.StringArrayVar(&f.rules, "rules", nil, "also obey the command rules in `FILE` (repeatable)")
}

// Parse leaves unset what no flag names. A setting's own flag wins over -c, and their lists add up.
// The paths of --writable must be there, and are made absolute.
func (f *Settings) Parse(cwd string) (*spindlev1.Settings, error) {
	writable, err := cmdline.ExistingPaths("--writable", f.writable)
	if err != nil {
		return nil, err
	}
	return f.parse(cwd, writable)
}

// ParseForElsewhere is Parse for a workspace that is no copy of a folder here. The paths of --writable stay as they are given.
func (f *Settings) ParseForElsewhere(cwd string) (*spindlev1.Settings, error) {
	return f.parse(cwd, f.writable)
}

func (f *Settings) parse(cwd string, writable []string) (*spindlev1.Settings, error) {
	settings := &spindlev1.Settings{}
	for _, override := range f.overrides {
		key, value, has := strings.Cut(override, "=")
		if !has {
			return nil, exit.Usage.Errorf("-c is %q: use KEY=VALUE, such as model_reasoning_effort=high", override)
		}
		given, err := settingsfile.Override(cwd, strings.TrimSpace(key), settingsfile.ParseValue(value))
		if err != nil {
			return nil, exit.Usage.Errorf("-c: %w", err)
		}
		for name, server := range given.GetMcpServers() {
			if earlier := settings.GetMcpServers()[name]; earlier != nil { // A merge would replace it.
				proto.Merge(earlier, server)
				delete(given.GetMcpServers(), name)
			}
		}
		proto.Merge(settings, given)
	}
	named, err := f.parseNamed(writable)
	if named.GetApprovals() != nil {
		settings.Approvals = nil
	}
	if proto.Merge(settings, named); err != nil {
		return nil, err
	}
	return settings, cmdline.AddRuleFiles(settings, f.rules)
}

func (f *Settings) parseNamed(writable []string) (settings *spindlev1.Settings, err error) {
	settings = &spindlev1.Settings{Model: f.model, Profile: f.profile, DefaultPermissions: f.permissions}
	if settings.Limits, err = f.limits.parse(); err != nil {
		return nil, err
	}
	if settings.Checks, err = f.checks.parse(); err != nil {
		return nil, err
	}
	if f.plan && len(settings.GetChecks()) > 0 {
		return nil, exit.Usage.Errorf("--plan changes nothing, so there would be nothing to check: leave one of them out")
	} else if f.plan {
		settings.Mode = spindlev1.Mode_MODE_PLAN
	}
	if f.trust {
		settings.TrustProject = &f.trust
	}
	if f.approvals != "" {
		if settings.Approvals, err = parseApprovals(f.approvals); err != nil {
			return nil, err
		}
	}
	if f.mode == "" && len(f.hosts)+len(writable)+len(f.denied) == 0 {
		return settings, nil
	}
	settings.Permissions = &spindlev1.Permissions{WritablePaths: writable, DeniedPaths: f.denied}
	if settings.Permissions.SandboxMode, err = parseMode(f.mode); err != nil {
		return nil, err
	}
	settings.Permissions.AllowedHosts, err = parseHosts("--allow-host", f.hosts)
	return settings, err
}

func parseMode(name string) (spindlev1.SandboxMode, error) {
	modes := spindlev1.SandboxMode(0).Descriptor()
	mode := enum.Parse(modes, name)
	if mode == 0 && name != "" {
		return 0, exit.Usage.Errorf("--sandbox is %q: use one of %s", name, strings.Join(enum.Names(modes), ", "))
	}
	return spindlev1.SandboxMode(mode), nil
}

func parseApprovals(policy string) (*spindlev1.Approvals, error) {
	approvals := &spindlev1.Approvals{Policy: spindlev1.ApprovalPolicy_APPROVAL_POLICY_GRANULAR}
	switch {
	case policy == "on-request":
		approvals.Policy = spindlev1.ApprovalPolicy_APPROVAL_POLICY_ON_REQUEST
	case policy == "never":
		approvals.Policy = spindlev1.ApprovalPolicy_APPROVAL_POLICY_NEVER
	case policy == "untrusted":
		approvals.Policy = spindlev1.ApprovalPolicy_APPROVAL_POLICY_UNTRUSTED
	case policy == "granular":
		approvals.SandboxApproval, approvals.RequestPermissions, approvals.Rules = true, true, true
	case granularPolicy.MatchString(policy) && strings.HasSuffix(policy, "]"):
		approvals.Rules = strings.Contains(policy, "rules")
		approvals.SandboxApproval, approvals.RequestPermissions = strings.Contains(policy, "sandbox_approval"), strings.Contains(policy, "request_permissions")
	default:
		return nil, exit.Usage.Errorf("--ask-for-approval is %q: use on-request, never, untrusted, or granular[sandbox_approval,request_permissions,rules] with any of those kinds", policy)
	}
	return approvals, nil
}

func parseHosts(flag string, given []string) ([]string, error) {
	var hosts []string
	for _, host := range given {
		if host == registriesPreset {
			hosts = append(hosts, toolchain.RegistryHosts()...)
			continue
		}
		if protovalidate.Validate(&spindlev1.Permissions{AllowedHosts: []string{host}}) != nil {
			return nil, exit.Usage.Errorf("%s is %q: use a name such as example.com, *.example.com or example.com:8443, or %s", flag, host, registriesPreset)
		}
		hosts = append(hosts, host)
	}
	return hosts, nil
}
