package view

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/spindle/spindle/internal/enum"
	"github.com/spindle/spindle/internal/wording"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// A Notice is a line of the transcript, for an event that is no item. It takes the place of any that has its ID.
type Notice struct {
	ID, Text string
	// Calm is true of what needs nobody's attention.
	Calm bool
}

// NoticeOf returns one with no text for an event that needs no line.
func NoticeOf(event *spindlev1.Event) Notice {
	id := fmt.Sprint(event.GetSeq())
	switch kind := event.GetKind().(type) {
	case *spindlev1.Event_StepRetried:
		return Notice{ID: id, Text: fmt.Sprintf("Attempt %d failed: %s", kind.StepRetried.GetAttempt(), kind.StepRetried.GetError().GetMessage())}
	case *spindlev1.Event_TurnStopRequested:
		return Notice{ID: "stop-" + event.GetTurnId(), Text: "Stopping the turn."}
	case *spindlev1.Event_QuestionAnswered:
		return answerNotice(id, kind.QuestionAnswered.GetAnswer())
	case *spindlev1.Event_ApprovalReviewed:
		return reviewNotice(kind.ApprovalReviewed)
	case *spindlev1.Event_HookStarted:
		return hookNotice(kind.HookStarted)
	case *spindlev1.Event_HookEnded:
		return hookNotice(kind.HookEnded)
	case *spindlev1.Event_SignalReceived:
		return Notice{id, joined("The signal "+kind.SignalReceived.GetName()+" has come", kind.SignalReceived.GetText()), true}
	}
	return Notice{ID: id, Text: wording.News(event)}
}

// answerNotice says who has answered, since that may not be whoever watches. What no person decided has a line of its own, or is in the call's result.
func answerNotice(id string, answer *spindlev1.Answer) Notice {
	if answer.GetDecision() == spindlev1.Decision_DECISION_EXPIRED {
		return Notice{ID: id, Text: "Nobody answered in time."}
	} else if answer.GetActor() == nil {
		return Notice{}
	}
	return Notice{id, joined(answer.GetActor().GetName()+" chose to "+enum.Words(answer.GetDecision()), answer.GetReason()), true}
}

func reviewNotice(review *spindlev1.ApprovalReview) Notice {
	n := Notice{"review-" + review.GetQuestion().GetId(), "Guardian is reviewing this.", true}
	if review.GetEndTime() != nil {
		verdict := "Guardian's review: " + enum.Words(review.GetStatus())
		if risk := review.GetRiskLevel(); risk != "" {
			verdict += " (" + risk + " risk)"
		}
		n.Text, n.Calm = joined(verdict, review.GetRationale()), review.GetStatus() == spindlev1.ApprovalReviewStatus_APPROVAL_REVIEW_STATUS_APPROVED
	}
	return n
}

// hookNotice has only what a hook has to say. A failure comes as a warning.
func hookNotice(run *spindlev1.HookRun) Notice {
	said, calm := cmp.Or(run.GetSystemMessage(), run.GetStatusMessage()), run.GetSystemMessage() == ""
	if status := run.GetStatus(); status == spindlev1.HookStatus_HOOK_STATUS_BLOCKED || status == spindlev1.HookStatus_HOOK_STATUS_STOPPED {
		said, calm = strings.TrimSpace(joined(enum.Words(status), run.GetReason())+"\n"+run.GetSystemMessage()), false
	}
	if said == "" {
		return Notice{}
	}
	return Notice{"hook-" + run.GetId(), joined("Hook at "+enum.Words(run.GetEvent()), said), calm}
}

func joined(what, why string) string {
	if why == "" {
		return what + "."
	}
	return what + ": " + why
}
