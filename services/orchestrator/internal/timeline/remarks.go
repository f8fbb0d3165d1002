package timeline

import (
	"google.golang.org/protobuf/proto"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

const (
	maxRemarks     = 200
	maxRemarkBytes = 1 << 20
)

// isRemark reports whether an event tells something that no item does, and that still matters once it is past.
func isRemark(event *spindlev1.Event) bool {
	switch kind := event.GetKind().(type) {
	case *spindlev1.Event_StepRetried, *spindlev1.Event_Warning, *spindlev1.Event_HistoryRepaired, *spindlev1.Event_InputRefused,
		*spindlev1.Event_SignalReceived, *spindlev1.Event_CheckEnded:
		return true
	case *spindlev1.Event_WorkspaceMoved:
		return len(kind.WorkspaceMoved.GetLostCallIds()) > 0
	case *spindlev1.Event_QuestionAnswered:
		answer := kind.QuestionAnswered.GetAnswer()
		return answer.GetActor() != nil || answer.GetDecision() == spindlev1.Decision_DECISION_EXPIRED
	case *spindlev1.Event_ApprovalReviewed:
		return kind.ApprovalReviewed.GetEndTime() != nil
	case *spindlev1.Event_HookEnded:
		return kind.HookEnded.GetSystemMessage() != "" || kind.HookEnded.GetStatus() != spindlev1.HookStatus_HOOK_STATUS_COMPLETED
	}
	return false
}

// remark keeps an event, and drops the oldest that no longer fit.
func (r *Recorder) remark(event *spindlev1.Event) {
	size := proto.Size(event)
	if size > maxRemarkBytes {
		return
	}
	kept := append(r.timeline.GetRemarks(), event)
	for r.remarkBytes += size; len(kept) > maxRemarks || r.remarkBytes > maxRemarkBytes; kept = kept[1:] {
		r.remarkBytes -= proto.Size(kept[0])
	}
	r.timeline.Remarks = kept
}
