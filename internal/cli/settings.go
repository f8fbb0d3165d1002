package cli

import (
	"regexp"
	"slices"
	"strings"

	"buf.build/go/protovalidate"
	"github.com/spf13/cobra"
	"google.golang.org/protobuf/proto"

	"github.com/spindle/spindle/frontends/terminal"
	"github.com/spindle/spindle/internal/config/settingsfile"
	"github.com/spindle/spindle/internal/toolchain"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// registriesPreset stands, among allowed hosts, for the public package registries.
const registriesPreset = "registries"

var granularPolicy = regexp.MustCompile(`^granular\[(sandbox_approval|request_permissions)(?:, ?(sandbox_approval|request_permissions))?]$`)

// settingsFlags say which model works, and what it may do.
type settingsFlags struct {
	model, profile, mode, approvals string
	hosts, writable, overrides      []string
	plan, trust                     bool
}

func (f *settingsFlags) register(command *cobra.Command) {
	flags := command.Flags()
	flags.StringVar(&f.model, "model", "", "use the model `NAME`, or PROVIDER/NAME, in place of the configured one")
	flags.StringVar(&f.profile, "profile", "", "use the configured profile `NAME`")
	flags.BoolVar(&f.plan, "plan", false, "only look, ask and propose a plan")
	flags.BoolVar(&f.trust, "trust-project", false, "read the project's .codex/config.toml")
	flags.StringArrayVarP(&f.overrides, "set", "c", nil, "set a key of config.toml, as `KEY=VALUE` (repeatable)")
	flags.StringVar(&f.mode, "sandbox", "", "run in `MODE`: read-only, workspace-write (default) or danger-full-access")
	flags.StringVar(&f.approvals, "ask-for-approval", "", "ask by `POLICY`: on-request (default), never, untrusted or granular[KIND,...]")
	flags.StringSliceVar(&f.hosts, "allow-host", nil, "let commands reach `HOST`, *.HOST, or the package \""+registriesPreset+"\" (repeatable)")
	flags.StringArrayVar(&f.writable, "writable", nil, "let commands also write `PATH`, such as .git (repeatable)")
}

// parse leaves unset what no flag names. A setting's own flag wins over -c, and their lists add up.
func (f *settingsFlags) parse(cwd string) (*spindlev1.Settings, error) {
	settings := &spindlev1.Settings{}
	for _, override := range f.overrides {
		key, value, has := strings.Cut(override, "=")
		if !has {
			return nil, exitUsage.errorf("-c is %q: use KEY=VALUE, such as model_reasoning_effort=high", override)
		}
		given, err := settingsfile.Override(cwd, strings.TrimSpace(key), settingsfile.ParseValue(value))
		if err != nil {
			return nil, exitUsage.errorf("-c: %w", err)
		}
		proto.Merge(settings, given)
	}
	named, err := f.parseNamed()
	if named.GetApprovals() != nil {
		settings.Approvals = nil
	}
	proto.Merge(settings, named)
	return settings, err
}

func (f *settingsFlags) parseNamed() (settings *spindlev1.Settings, err error) {
	settings = &spindlev1.Settings{Model: f.model, Profile: f.profile}
	if f.plan {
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
	if f.mode == "" && len(f.hosts)+len(f.writable) == 0 {
		return settings, nil
	}
	settings.Permissions = new(spindlev1.Permissions)
	if settings.Permissions.SandboxMode, err = parseMode(f.mode); err != nil {
		return nil, err
	}
	if settings.Permissions.AllowedHosts, err = parseHosts(f.hosts); err != nil {
		return nil, err
	}
	settings.Permissions.WritablePaths, err = existingPaths("--writable", f.writable)
	return settings, err
}

func parseMode(name string) (spindlev1.SandboxMode, error) {
	if name == "" {
		return spindlev1.SandboxMode_SANDBOX_MODE_UNSPECIFIED, nil
	}
	var names []string
	for mode := spindlev1.SandboxMode(1); spindlev1.SandboxMode_name[int32(mode)] != ""; mode++ {
		if terminal.ModeName(mode) == name {
			return mode, nil
		}
		names = append(names, terminal.ModeName(mode))
	}
	return 0, exitUsage.errorf("--sandbox is %q: use one of %s", name, strings.Join(names, ", "))
}

func parseApprovals(policy string) (*spindlev1.Approvals, error) {
	approvals := &spindlev1.Approvals{Policy: spindlev1.ApprovalPolicy_APPROVAL_POLICY_GRANULAR}
	switch list := granularPolicy.FindStringSubmatch(policy); {
	case policy == "on-request":
		approvals.Policy = spindlev1.ApprovalPolicy_APPROVAL_POLICY_ON_REQUEST
	case policy == "never":
		approvals.Policy = spindlev1.ApprovalPolicy_APPROVAL_POLICY_NEVER
	case policy == "untrusted":
		approvals.Policy = spindlev1.ApprovalPolicy_APPROVAL_POLICY_UNTRUSTED
	case policy == "granular":
		approvals.SandboxApproval, approvals.RequestPermissions = true, true
	case list != nil:
		approvals.SandboxApproval, approvals.RequestPermissions = slices.Contains(list, "sandbox_approval"), slices.Contains(list, "request_permissions")
	default:
		return nil, exitUsage.errorf("--ask-for-approval is %q: use on-request, never, untrusted, or granular[sandbox_approval,request_permissions] with either kind or both", policy)
	}
	return approvals, nil
}

func parseHosts(given []string) ([]string, error) {
	var hosts []string
	for _, host := range given {
		if host == registriesPreset {
			hosts = append(hosts, toolchain.RegistryHosts()...)
			continue
		}
		if protovalidate.Validate(&spindlev1.Permissions{AllowedHosts: []string{host}}) != nil {
			return nil, exitUsage.errorf("--allow-host is %q: use a name such as example.com, *.example.com or example.com:8443, or %s", host, registriesPreset)
		}
		hosts = append(hosts, host)
	}
	return hosts, nil
}
