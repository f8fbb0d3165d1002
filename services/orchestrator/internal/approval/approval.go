// Package approval decides when a call needs a person's consent, and gets it.
// What a call may do once it runs is the sandbox's to enforce.
package approval

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/extension"
	"github.com/spindle/spindle/services/orchestrator/internal/permission"
	"github.com/spindle/spindle/services/orchestrator/internal/sandbox"
	"github.com/spindle/spindle/services/orchestrator/internal/settings"
)

const maxGrantPaths = 32

// MayAsk reports whether a turn may ask about a command, a patch or a host.
func MayAsk(turn *extension.Turn) bool {
	return permission.AskingOf(turn.Settings.GetApprovals()).ForCalls
}

// MayRequestPermissions reports whether a turn's model may ask for permissions ahead of its calls.
func MayRequestPermissions(turn *extension.Turn) bool {
	return permission.AskingOf(turn.Settings.GetApprovals()).Ahead
}

// AlwaysAsks reports whether every command and patch of a turn needs consent.
func AlwaysAsks(turn *extension.Turn) bool {
	return permission.AskingOf(turn.Settings.GetApprovals()).Always
}

// CheckBounds returns extension.ErrDeclined for a grant that the requirements, or plan mode, let nobody give.
func CheckBounds(turn *extension.Turn, grant *spindlev1.Permissions) error {
	if _, why := settings.ConfineGrant(grant, turn.Settings, turn.Requirements); why != "" {
		return fmt.Errorf("%w: nobody can approve this, because %s. Ask for less, or do without it", extension.ErrDeclined, why)
	}
	return nil
}

// OffersRerun reports whether Spindle itself asks to repeat a command that the
// sandbox got in the way of. Under ON_REQUEST that is for the model to ask.
func OffersRerun(turn *extension.Turn) bool {
	return MayAsk(turn) && turn.Settings.GetApprovals().GetPolicy() != spindlev1.ApprovalPolicy_APPROVAL_POLICY_ON_REQUEST
}

// Require returns the sandbox in which a call may run once a person has accepted
// the question, and otherwise extension.ErrDeclined. `need` says why, for the model.
func Require(ctx context.Context, turn *extension.Turn, call extension.Call, in sandbox.Sandbox, question *spindlev1.Question, need string) (sandbox.Sandbox, error) {
	if !mayPut(turn, question) {
		return in, fmt.Errorf("%w: %s, and the approval policy lets nobody be asked. Do without it", extension.ErrDeclined, need)
	}
	// What an earlier owner asked stands, though the files have changed since, perhaps by the very call that it allowed.
	if earlier := call.Unreached(); earlier != nil {
		question = earlier
	} else if err := CheckGrant(ctx, turn, in, question.GetGrant()); err != nil {
		return in, err
	}
	question.EnvironmentId = in.Environment().GetId()
	if err := Obtain(ctx, call, question); err != nil {
		return in, err
	}
	return in.With(question.GetGrant()), nil
}

// Obtain puts a question that the policy allows, and returns extension.ErrDeclined unless it is accepted.
func Obtain(ctx context.Context, call extension.Call, question *spindlev1.Question) error {
	switch answer, err := call.Ask(ctx, question); {
	case err != nil:
		return err
	case answer.GetDecision() == spindlev1.Decision_DECISION_EXPIRED:
		return fmt.Errorf("%w: nobody answered the request for approval in time. Do without it, and say what is left undone", extension.ErrDeclined)
	case !extension.Accepted(answer):
		return declined(question, answer)
	}
	return nil
}

// declined returns the extension.ErrDeclined that tells the model who said no, and why.
func declined(question *spindlev1.Question, answer *spindlev1.Answer) error {
	refusal := cmp.Or(question.GetDecidedBy(), "the user") + " said no"
	if answer.GetReason() != "" {
		refusal += " (" + answer.GetReason() + ")"
	}
	return fmt.Errorf("%w: %s. Do not try to reach the same effect another way", extension.ErrDeclined, refusal)
}

func mayPut(turn *extension.Turn, question *spindlev1.Question) bool {
	asking := permission.AskingOf(turn.Settings.GetApprovals())
	if question.GetCommand().GetByRule() {
		return asking.ForRules && (asking.ForCalls || question.GetGrant() == nil)
	}
	return asking.ForCalls
}

// CheckGrant fails, before anyone is asked, for what no approval could give.
func CheckGrant(ctx context.Context, turn *extension.Turn, in sandbox.Sandbox, grant *spindlev1.Permissions) error {
	if err := CheckBounds(turn, grant); err != nil {
		return err
	}
	paths := slices.Concat(grant.GetWritablePaths(), grant.GetReadablePaths())
	if len(paths) == 0 {
		return nil
	}
	if len(paths) > maxGrantPaths {
		return fmt.Errorf("ask for at most %d paths at once", maxGrantPaths)
	}
	// Only from a bound folder may commands be let into others of the host.
	for _, name := range paths {
		if in.Environment().GetSpec().GetBound() == nil && !permission.Within(name, in.Environment().GetRoot()) {
			return fmt.Errorf("%s is outside the workspace, and nothing there can be granted in this environment", name)
		}
	}
	return in.With(grant).Check(ctx)
}

// A Request is permissions as models ask for them.
type Request struct {
	Network struct {
		Enabled bool `json:"enabled,omitempty" jsonschema:"Reach any public host."`
	} `json:"network,omitzero"`
	FileSystem struct {
		Read  []string `json:"read,omitempty" jsonschema:"Paths to read."`
		Write []string `json:"write,omitempty" jsonschema:"Paths to write."`
	} `json:"file_system,omitzero"`
}

// Grant returns what is asked for, with paths resolved against cwd.
func (r Request) Grant(cwd string) *spindlev1.Permissions {
	grant := &spindlev1.Permissions{}
	if r.Network.Enabled {
		grant.AllowedHosts = []string{"*"}
	}
	for _, name := range r.FileSystem.Read {
		grant.ReadablePaths = append(grant.ReadablePaths, permission.Resolve(cwd, name))
	}
	for _, name := range r.FileSystem.Write {
		grant.WritablePaths = append(grant.WritablePaths, permission.Resolve(cwd, name))
	}
	return grant
}
