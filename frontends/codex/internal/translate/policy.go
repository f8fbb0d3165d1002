package translate

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"

	"github.com/spindle/spindle/frontends/codex/internal/wire"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

const (
	anyHost = "*"

	// A policy is the whole truth about these, so it clears what earlier layers have.
	hostsPath    = "permissions.allowed_hosts"
	writablePath = "permissions.writable_paths"
)

// A mode has a name for each of the three parameters that can choose it.
type mode struct {
	spindle                  spindlev1.SandboxMode
	sandbox, policy, profile string
}

// modes starts with the API's default.
var modes = []mode{
	{spindlev1.SandboxMode_SANDBOX_MODE_WORKSPACE_WRITE, "workspace-write", "workspaceWrite", ":workspace"},
	{spindlev1.SandboxMode_SANDBOX_MODE_READ_ONLY, "read-only", "readOnly", ":read-only"},
	{spindlev1.SandboxMode_SANDBOX_MODE_DANGER_FULL_ACCESS, "danger-full-access", "dangerFullAccess", ":danger-full-access"},
}

// Profiles lists those that a user may choose.
func (c *Catalog) Profiles() (profiles []wire.Profile) {
	for _, m := range modes {
		profiles = append(profiles, wire.Profile{ID: m.profile, Allowed: true})
	}
	for _, name := range slices.Sorted(maps.Keys(c.listed.GetDefaults().GetPermissionProfiles())) {
		profiles = append(profiles, wire.Profile{ID: name, Description: c.profile(name).GetDescription(), Allowed: true})
	}
	return profiles
}

// profile returns nil unless the operator or the tenant has defined it.
func (c *Catalog) profile(name string) *spindlev1.PermissionProfile {
	return c.listed.GetDefaults().GetPermissionProfiles()[name]
}

func (c *Catalog) activeProfile(thread *spindlev1.Thread) *wire.Profile {
	own, permissions := thread.GetSettings(), c.permissions(thread)
	if name := cmp.Or(own.GetDefaultPermissions(), c.listed.GetDefaults().GetDefaultPermissions()); c.profile(name) != nil && own.GetPermissions() == nil {
		return &wire.Profile{ID: name}
	}
	if slices.Contains(permissions.GetAllowedHosts(), anyHost) || len(permissions.GetWritablePaths()) > 0 {
		return nil
	}
	return &wire.Profile{ID: modeOf(permissions).profile}
}

// changeSandbox gives settings whatever makes a thread's sandbox the one that is asked for.
// A built-in profile is only a mode, which clients send unasked, so it lifts no other profile's denials.
func (c *Catalog) changeSandbox(settings *spindlev1.Settings, thread *spindlev1.Thread, asked *wire.Overrides, config *config, cwd string) error {
	if c.profile(asked.Permissions) != nil && asked.SandboxPolicy == nil && asked.Sandbox == "" {
		if active := c.activeProfile(thread); active == nil || active.ID != asked.Permissions {
			settings.DefaultPermissions, settings.Clear = asked.Permissions, []string{"permissions"}
		}
		return nil
	}
	policy, err := askedPolicy(asked, sandboxPolicy(c.permissions(thread)))
	if err != nil {
		return err
	}
	if settings.Permissions, err = changePermissions(c.permissions(thread), config.applyTo(policy), cwd); settings.GetPermissions() != nil {
		settings.Clear = []string{hostsPath, writablePath}
	}
	return err
}

func modeOf(permissions *spindlev1.Permissions) mode {
	return modes[max(0, slices.IndexFunc(modes, func(m mode) bool { return m.spindle == permissions.GetSandboxMode() }))]
}

func findMode(parameter, given string, name func(mode) string) (mode, error) {
	if i := slices.IndexFunc(modes, func(m mode) bool { return name(m) == given }); i >= 0 {
		return modes[i], nil
	}
	return mode{}, fmt.Errorf("%s %q is not supported: use %s, %s or %s", parameter, given, name(modes[0]), name(modes[1]), name(modes[2]))
}

func sandboxPolicy(permissions *spindlev1.Permissions) wire.SandboxPolicy {
	m := modeOf(permissions)
	policy := wire.SandboxPolicy{Type: m.policy}
	if m.spindle != spindlev1.SandboxMode_SANDBOX_MODE_DANGER_FULL_ACCESS {
		policy.NetworkAccess = slices.Contains(permissions.GetAllowedHosts(), anyHost)
	}
	if m.spindle == spindlev1.SandboxMode_SANDBOX_MODE_WORKSPACE_WRITE {
		// The protocol has only absolute paths.
		policy.WritableRoots = slices.DeleteFunc(slices.Clone(permissions.GetWritablePaths()), func(name string) bool { return !path.IsAbs(name) })
	}
	return policy
}

// askedPolicy reads whichever parameter chooses the sandbox. A bare mode keeps its options
// if it is the current one, and a profile has none.
func askedPolicy(asked *wire.Overrides, current wire.SandboxPolicy) (policy wire.SandboxPolicy, err error) {
	var m mode
	switch {
	case asked.Permissions != "" && (asked.SandboxPolicy != nil || asked.Sandbox != ""):
		return policy, fmt.Errorf("permissions %q cannot be given together with a sandbox", asked.Permissions)
	case asked.SandboxPolicy != nil:
		return *asked.SandboxPolicy, nil
	case asked.Permissions != "":
		m, err = findMode("permissions", asked.Permissions, func(m mode) string { return m.profile })
	case asked.Sandbox != "":
		m, err = findMode("sandbox", asked.Sandbox, func(m mode) string { return m.sandbox })
	default:
		return current, nil
	}
	if m.policy == current.Type && asked.Permissions == "" {
		return current, nil
	}
	return wire.SandboxPolicy{Type: m.policy}, err
}

// changePermissions returns nil if a policy says what the permissions do already.
// It keeps what a policy has no words for: single hosts, readable paths and denials.
func changePermissions(current *spindlev1.Permissions, policy wire.SandboxPolicy, cwd string) (*spindlev1.Permissions, error) {
	m, err := findMode("sandboxPolicy", policy.Type, func(m mode) string { return m.policy })
	if err != nil {
		return nil, err
	}
	next := &spindlev1.Permissions{
		SandboxMode: m.spindle, ReadablePaths: current.GetReadablePaths(), AllowedHosts: without(current.GetAllowedHosts(), anyHost),
		DeniedPaths: current.GetDeniedPaths(), ReadOnlyPaths: current.GetReadOnlyPaths(), DeniedHosts: current.GetDeniedHosts(),
	}
	if enabled, _ := policy.NetworkAccess.(bool); enabled {
		next.AllowedHosts = append(next.AllowedHosts, anyHost)
	}
	if m.spindle == spindlev1.SandboxMode_SANDBOX_MODE_WORKSPACE_WRITE {
		next.WritablePaths = without(policy.WritableRoots, cwd)
	}
	was, is := sandboxPolicy(current), sandboxPolicy(next)
	if was.Type == is.Type && was.NetworkAccess == is.NetworkAccess && slices.Equal(without(was.WritableRoots, cwd), is.WritableRoots) {
		return nil, nil
	}
	return next, nil
}

func without(list []string, entry string) []string {
	return slices.DeleteFunc(slices.Clone(list), func(s string) bool { return s == entry })
}

var policyNames = map[spindlev1.ApprovalPolicy]string{
	spindlev1.ApprovalPolicy_APPROVAL_POLICY_NEVER:      "never",
	spindlev1.ApprovalPolicy_APPROVAL_POLICY_ON_REQUEST: "on-request",
	spindlev1.ApprovalPolicy_APPROVAL_POLICY_UNTRUSTED:  "untrusted",
}

func approvalPolicy(approvals *spindlev1.Approvals) wire.ApprovalPolicy {
	if approvals.GetPolicy() == spindlev1.ApprovalPolicy_APPROVAL_POLICY_GRANULAR {
		return wire.ApprovalPolicy{Granular: &wire.Granular{
			SandboxApproval: approvals.GetSandboxApproval(), RequestPermissions: approvals.GetRequestPermissions(),
			Rules: approvals.GetRules(), MCPElicitations: approvals.GetMcpElicitations(),
		}}
	}
	return wire.ApprovalPolicy{Name: cmp.Or(policyNames[approvals.GetPolicy()], "never")}
}

func approvals(policy *wire.ApprovalPolicy) (*spindlev1.Approvals, error) {
	if granular := policy.Granular; granular != nil {
		return &spindlev1.Approvals{
			Policy: spindlev1.ApprovalPolicy_APPROVAL_POLICY_GRANULAR, SandboxApproval: granular.SandboxApproval, RequestPermissions: granular.RequestPermissions, Rules: granular.Rules,
			McpElicitations: granular.MCPElicitations,
		}, nil
	}
	for value, name := range policyNames {
		if name == policy.Name {
			return &spindlev1.Approvals{Policy: value}, nil
		}
	}
	return nil, fmt.Errorf("approvalPolicy %q is not supported: use on-request, never, untrusted or granular", policy.Name)
}
