// Package review turns a request for a review into a turn that reads and reports, and changes nothing.
package review

import (
	"context"
	"fmt"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/extension"
	"github.com/spindle/spindle/services/orchestrator/internal/fault"
	"github.com/spindle/spindle/services/orchestrator/internal/permission"
	"github.com/spindle/spindle/services/orchestrator/internal/settings"
)

const rubric = `For this turn you are a reviewer, and change nothing. Read the change, and as much of the code around it as you need to be sure.

Report only faults that its author would want to fix: wrong results, lost data, security holes, races, broken callers, serious slowness. Each must come from this change, and you must be able to say what input or state brings it about. Leave out taste, guesses and faults that were there before.

List them worst first. Start each with a priority ([P0] must not ship, to [P3] minor), a one-line title and file:line, and then explain it in a short paragraph. End with one sentence on whether the change is correct. If you found nothing, say so.`

// Register adds the hook.
func Register(registry *extension.Registry) { registry.Admitters = append(registry.Admitters, admit) }

func admit(_ context.Context, into extension.Thread, input *spindlev1.Input) error {
	review := input.GetReview()
	if review == nil {
		return nil
	}
	if len(into.Environments) == 0 {
		return fault.Invalid("review", "the thread has no environment to review")
	}
	if input.GetSettings().GetPermissions() != nil || input.GetSettings().GetApprovals() != nil {
		return fault.Invalid("settings", "a review is read-only and asks nothing, so it takes no permissions or approvals")
	}
	input.Text = target(review) + "\n\n" + rubric
	input.Settings = settings.Amend(input.GetSettings(), &spindlev1.Settings{
		Clear:       []string{"permissions", "approvals", "mode"},
		Permissions: &spindlev1.Permissions{SandboxMode: permission.ReadOnly},
		Approvals:   &spindlev1.Approvals{Policy: spindlev1.ApprovalPolicy_APPROVAL_POLICY_NEVER},
	})
	return nil
}

func target(review *spindlev1.Review) string {
	switch target := review.GetTarget().(type) {
	case *spindlev1.Review_BaseBranch:
		return fmt.Sprintf("Review what the working tree changes since its merge base with the branch %q.", target.BaseBranch)
	case *spindlev1.Review_Commit:
		return fmt.Sprintf("Review the commit %q.", target.Commit)
	case *spindlev1.Review_Instructions:
		return target.Instructions
	default:
		return "Review the changes that are not committed: staged, unstaged and untracked."
	}
}
