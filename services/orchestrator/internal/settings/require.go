package settings

import (
	"cmp"
	"fmt"
	"slices"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/spindle/spindle/internal/config/settingsfile"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/fault"
	"github.com/spindle/spindle/services/orchestrator/internal/permission"
)

const planningReason = "in plan mode the workspace is read-only"

// planning is what plan mode requires.
var planning = []*spindlev1.Requirements{{AllowedSandboxModes: []spindlev1.SandboxMode{permission.ReadOnly}}}

// A rule is one field of one of several Requirements.
type rule struct {
	index int
	name  string
}

// A breach is a field whose value breaks a rule.
type breach struct {
	rule
	field *field
}

// firstBroken returns the first rule that `broken` names.
func firstBroken(requirements []*spindlev1.Requirements, broken func(*spindlev1.Requirements) string) (rule, bool) {
	for i, r := range requirements {
		if name := broken(r); name != "" {
			return rule{i, name}, true
		}
	}
	return rule{}, false
}

func allows[T comparable](list []T, value T) bool {
	return len(list) == 0 || slices.Contains(list, value)
}

// unless names a rule that does not hold.
func unless(holds bool, name string) string {
	if holds {
		return ""
	}
	return name
}

// describe returns such as: requirement allowed_models = ["a", "b"].
func (r rule) describe(requirements []*spindlev1.Requirements) string {
	message := requirements[r.index].ProtoReflect()
	return "requirement " + settingsfile.Assignment(message, message.Descriptor().Fields().ByName(protoreflect.Name(r.name)))
}

// AllowsModel reports whether all the requirements allow a model. It takes the provider and the
// name of the catalog's entry, because only the catalog knows whether PROVIDER/NAME chooses a provider.
func AllowsModel(requirements []*spindlev1.Requirements, provider, model string) bool {
	_, broken := againstModel(requirements, provider, model)
	return !broken
}

func againstModel(requirements []*spindlev1.Requirements, provider, model string) (rule, bool) {
	return firstBroken(requirements, func(r *spindlev1.Requirements) string {
		return cmp.Or(unless(allows(r.GetAllowedModelProviders(), provider), "allowed_model_providers"),
			unless(allows(r.GetAllowedModels(), model) || allows(r.GetAllowedModels(), provider+"/"+model), "allowed_models"))
	})
}

func againstMode(requirements []*spindlev1.Requirements, mode spindlev1.SandboxMode) (rule, bool) {
	return firstBroken(requirements, func(r *spindlev1.Requirements) string {
		return cmp.Or(unless(mode <= permission.ReadOnly || allows(r.GetAllowedSandboxModes(), mode), "allowed_sandbox_modes"),
			unless(mode != permission.FullAccess, againstHosts(r, []string{"*"})))
	})
}

func againstHosts(r *spindlev1.Requirements, hosts []string) string {
	return cmp.Or(unless(len(hosts) == 0 || r == nil || r.AllowNetwork == nil || r.GetAllowNetwork(), "allow_network"),
		unless(len(r.GetAllowedHosts()) == 0 || permission.HostsCover(r.GetAllowedHosts(), hosts), "allowed_hosts"))
}

func againstWriting(r *spindlev1.Requirements) string {
	return unless(allows(r.GetAllowedSandboxModes(), permission.WorkspaceWrite) || allows(r.GetAllowedSandboxModes(), permission.FullAccess), "allowed_sandbox_modes")
}

// confine returns the most of some permissions that all the requirements allow.
func confine(wanted *spindlev1.Permissions, requirements []*spindlev1.Requirements) (confined *spindlev1.Permissions, breaches []breach) {
	confined = &spindlev1.Permissions{}
	proto.Merge(confined, wanted)
	if broken, is := againstMode(requirements, wanted.GetSandboxMode()); is {
		breaches = append(breaches, breach{broken, sandboxModeField})
		for ; is; _, is = againstMode(requirements, confined.GetSandboxMode()) {
			confined.SandboxMode--
		}
	}
	if broken, is := firstBroken(requirements, func(r *spindlev1.Requirements) string { return againstHosts(r, wanted.GetAllowedHosts()) }); is {
		breaches = append(breaches, breach{broken, hostsField})
		for _, r := range requirements {
			switch againstHosts(r, confined.GetAllowedHosts()) {
			case "allow_network":
				confined.AllowedHosts = nil
			case "allowed_hosts":
				confined.AllowedHosts = permission.CommonHosts(confined.GetAllowedHosts(), r.GetAllowedHosts())
			}
		}
	}
	if broken, is := firstBroken(requirements, againstWriting); is && len(wanted.GetWritablePaths()) > 0 {
		breaches, confined.WritablePaths = append(breaches, breach{broken, writablePathsField}), nil
	}
	return confined, breaches
}

// ConfineGrant returns as much of a grant as a turn may have and, if that is not all of it, why.
func ConfineGrant(grant *spindlev1.Permissions, settings *spindlev1.Settings, requirements []*spindlev1.Requirements) (_ *spindlev1.Permissions, why string) {
	if grant == nil {
		return nil, ""
	}
	if confined, breaches := confine(grant, requirements); len(breaches) > 0 {
		grant, why = confined, "the "+breaches[0].describe(requirements)+" forbids that"
	}
	if confined, breaches := confine(grant, planning); Planning(settings) && len(breaches) > 0 {
		grant, why = confined, planningReason
	}
	return grant, why
}

// blame returns the author of a rule, and a sentence that names both.
func (c *composition) blame(broken rule) (by author, why string) {
	by.layer = spindlev1.Layer_LAYER_OPERATOR + spindlev1.Layer(broken.index)
	return author{by.layer, "(requirement " + broken.name + ")"}, fmt.Sprintf("%s's %s forbids it", by, broken.describe(c.requirements))
}

// enforce gives a field that breaks a rule the value that it has in `allowed`.
func (c *composition) enforce(f *field, broken rule, allowed *spindlev1.Settings) {
	by, why := c.blame(broken)
	c.object(f, why)
	c.substitute(f, allowed, by, why)
}

func (c *composition) requirePermissions() {
	confined, breaches := confine(c.merged.GetPermissions(), c.requirements)
	for _, b := range breaches {
		c.enforce(b.field, b.rule, &spindlev1.Settings{Permissions: confined})
	}
}

func (c *composition) requireTrust() {
	broken, is := firstBroken(c.requirements, func(r *spindlev1.Requirements) string {
		return unless(r == nil || r.AllowProjectTrust == nil || r.GetAllowProjectTrust(), "allow_project_trust")
	})
	if is && c.merged.GetTrustProject() {
		c.enforce(trustField, broken, &spindlev1.Settings{TrustProject: new(false)})
	}
}

func againstApprovals(requirements []*spindlev1.Requirements, approvals *spindlev1.Approvals) (rule, bool) {
	return firstBroken(requirements, func(r *spindlev1.Requirements) string {
		return unless(allows(r.GetAllowedApprovalPolicies(), approvals.GetPolicy()), "allowed_approval_policies")
	})
}

func (c *composition) requireApprovals() error {
	broken, is := againstApprovals(c.requirements, c.merged.GetApprovals())
	if !is {
		return nil
	}
	by, why := c.blame(broken)
	for _, nearest := range permission.ApprovalsInPlaceOf(c.merged.GetApprovals()) {
		if _, is := againstApprovals(c.requirements, nearest); !is {
			c.object(policyField, why)
			c.withdraw("approvals", why)
			c.apply(by, nil, entriesOf(by, &spindlev1.Settings{Approvals: nearest}))
			return nil
		}
	}
	wanted := c.holding(policyField, "")
	return fault.Invalid(policyField.path, "%s sets it to %s: %s, and allows none that is as strict",
		wanted.author, policyField.show(wanted.value), why)
}
