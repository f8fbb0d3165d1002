package permission

import spindlev1 "github.com/spindle/spindle/proto/spindle/v1"

const (
	never     = spindlev1.ApprovalPolicy_APPROVAL_POLICY_NEVER
	onRequest = spindlev1.ApprovalPolicy_APPROVAL_POLICY_ON_REQUEST
	granular  = spindlev1.ApprovalPolicy_APPROVAL_POLICY_GRANULAR
	untrusted = spindlev1.ApprovalPolicy_APPROVAL_POLICY_UNTRUSTED
)

// Asking is what an approval policy comes to.
type Asking struct {
	// Always is whether every command and patch needs consent.
	Always bool
	// ForCalls is whether a person may be asked about a command, a patch or a host.
	ForCalls bool
	// Ahead is whether the model may ask for permissions ahead of its calls.
	Ahead bool
	// ForRules is whether a person may be asked about a command because a rule says so.
	ForRules bool
	// ForMCP is whether a person may be asked about an MCP tool, or by its server.
	ForMCP bool
}

// AskingOf returns what approvals come to.
func AskingOf(approvals *spindlev1.Approvals) Asking {
	switch policy := approvals.GetPolicy(); policy {
	case onRequest, untrusted:
		return Asking{Always: policy == untrusted, ForCalls: true, Ahead: true, ForRules: true, ForMCP: true}
	case granular:
		return Asking{ForCalls: approvals.GetSandboxApproval(), Ahead: approvals.GetRequestPermissions(), ForRules: approvals.GetRules(), ForMCP: approvals.GetMcpElicitations()}
	default:
		return Asking{}
	}
}

// NarrowsApprovals reports whether `to` lets nothing run unasked, and nothing be asked for, that `from` does not.
func NarrowsApprovals(to, from *spindlev1.Approvals) bool {
	a, b := AskingOf(to), AskingOf(from)
	return (a.Always || !b.Always) && (b.ForCalls || !a.ForCalls) && (b.Ahead || !a.Ahead) && (b.ForRules || !a.ForRules) && (b.ForMCP || !a.ForMCP)
}

// ApprovalsInPlaceOf lists, nearest first, the other policies under which nothing runs unasked that would not under this one.
// Those that narrow it come before those under which a person could grant more.
func ApprovalsInPlaceOf(approvals *spindlev1.Approvals) []*spindlev1.Approvals {
	asking := AskingOf(approvals)
	same := &spindlev1.Approvals{Policy: granular, SandboxApproval: asking.ForCalls, RequestPermissions: asking.Ahead, Rules: asking.ForRules, McpElicitations: asking.ForMCP}
	switch {
	case asking.Always:
		return nil
	case asking.ForCalls && asking.Ahead:
		return []*spindlev1.Approvals{same, {Policy: onRequest}, {Policy: untrusted}, {Policy: never}}
	default:
		return []*spindlev1.Approvals{same, {Policy: never}, {Policy: onRequest}, {Policy: untrusted}}
	}
}
