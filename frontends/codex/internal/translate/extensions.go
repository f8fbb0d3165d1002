package translate

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/spindle/spindle/frontends/codex/internal/wire"
	"github.com/spindle/spindle/internal/toolcall"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// reviewStatuses has the nearest of the protocol's words.
var reviewStatuses = map[spindlev1.ApprovalReviewStatus]string{
	spindlev1.ApprovalReviewStatus_APPROVAL_REVIEW_STATUS_IN_PROGRESS: "inProgress",
	spindlev1.ApprovalReviewStatus_APPROVAL_REVIEW_STATUS_APPROVED:    "approved",
	spindlev1.ApprovalReviewStatus_APPROVAL_REVIEW_STATUS_TIMED_OUT:   "timedOut",
	spindlev1.ApprovalReviewStatus_APPROVAL_REVIEW_STATUS_ABORTED:     "aborted",
}

// reviewer names who answers approvals under the first of some layers that says.
func reviewer(own, defaults *spindlev1.Settings) string {
	if cmp.Or(own.GetApprovalsReviewer(), defaults.GetApprovalsReviewer()) == spindlev1.ApprovalsReviewer_APPROVALS_REVIEWER_AUTO_REVIEW {
		return "auto_review"
	}
	return "user"
}

// changeReviewer leaves out the one that the thread has already.
func changeReviewer(settings *spindlev1.Settings, asked, current string) error {
	switch asked {
	case "", current:
	case "user":
		settings.ApprovalsReviewer = spindlev1.ApprovalsReviewer_APPROVALS_REVIEWER_USER
	case "auto_review", "guardian_subagent":
		settings.ApprovalsReviewer = spindlev1.ApprovalsReviewer_APPROVALS_REVIEWER_AUTO_REVIEW
	default:
		return fmt.Errorf("approvalsReviewer cannot be %q: use user or auto_review", asked)
	}
	return nil
}

func (t *turn) reviewed(out Listener, review *spindlev1.ApprovalReview) {
	question, method := review.GetQuestion(), "item/autoApprovalReview/started"
	told := wire.AutoReview{
		TurnRef: t.ref, ReviewID: question.GetId(), TargetItemID: question.GetCallId(), StartedAtMS: millis(review.GetStartTime()), Action: t.action(question),
		Review: wire.Verdict{
			Status:    cmp.Or(reviewStatuses[review.GetStatus()], "denied"),
			RiskLevel: review.GetRiskLevel(), UserAuthorization: review.GetUserAuthorization(), Rationale: review.GetRationale(),
		},
	}
	if review.GetEndTime() != nil {
		method, told.CompletedAtMS, told.DecisionSource = "item/autoApprovalReview/completed", millis(review.GetEndTime()), "agent"
	}
	t.learnQuestion(out, question)
	out.Notify(method, told)
}

func (t *turn) action(question *spindlev1.Question) map[string]any {
	switch command := question.GetCommand(); {
	case command.GetStdin() != "":
		return map[string]any{"type": "writeStdin", "approvalId": question.GetId(), "processId": "", "stdin": command.GetStdin(), "cwd": cmp.Or(command.GetCwd(), t.cwd)}
	case command != nil:
		return map[string]any{"type": "command", "source": "unifiedExec", "command": commandLine(command.GetCommand()), "cwd": cmp.Or(command.GetCwd(), t.cwd)}
	case question.GetPatch() != nil:
		var files wire.List[string]
		for _, change := range question.GetPatch().GetChanges() {
			files = append(files, resolve(t.cwd, change.GetPath()))
		}
		return map[string]any{"type": "applyPatch", "cwd": t.cwd, "files": files}
	case question.GetMcpTool() != nil:
		return map[string]any{"type": "mcpToolCall", "server": question.GetMcpTool().GetServer(), "toolName": question.GetMcpTool().GetTool()}
	}
	return map[string]any{"type": "requestPermissions", "reason": question.GetReason(), "permissions": requested(question.GetGrant())}
}

func (c *call) webSearch(result *spindlev1.ToolResult) wire.Item {
	told := wire.WebSearch{ItemHead: c.head("webSearch")}
	told.Action.Queries = toolcall.ArgsOf(c.item.GetToolCall()).Queries()
	told.Action.Type, told.Query = "search", strings.Join(told.Action.Queries, "; ")
	for _, source := range result.GetWebSearch().GetSources() {
		told.Results = append(told.Results, wire.WebSource{URL: source.GetUrl(), Title: source.GetTitle()})
	}
	return told
}

func (c *call) imageGeneration(result *spindlev1.ToolResult) wire.Item {
	args := toolcall.ArgsOf(c.item.GetToolCall())
	told := wire.ImageGeneration{ItemHead: c.head("imageGeneration"), Status: "in_progress", RevisedPrompt: args.Prompt, SavedPath: result.GetGeneratedImage().GetPath()}
	if result.GetGeneratedImage() != nil {
		told.Status = wire.StatusCompleted
	} else if result != nil {
		told.Status = wire.StatusFailed
	}
	return told
}
