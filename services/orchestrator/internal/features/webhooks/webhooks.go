// Package webhooks picks out the events of a commit that its tenant's webhooks take.
package webhooks

import (
	"slices"

	"github.com/google/uuid"
	"google.golang.org/protobuf/proto"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/extension"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
)

const (
	turnEnded      = "turn.ended"
	approvalNeeded = "approval.needed"
	budgetReached  = "budget.reached"

	maxEventBytes = 1 << 20
)

// Types lists all the types of event that a webhook can take.
func Types() []string { return []string{turnEnded, approvalNeeded, budgetReached} }

// Extension takes a function that never waits, and returns a tenant's configuration or nil.
func Extension(known func(uuid.UUID) *spindlev1.TenantConfiguration) extension.Extension {
	return func(r *extension.Registry) {
		r.Announcers = append(r.Announcers, func(key thread.Key, state *thread.State, event *spindlev1.Event) (announced []*spindlev1.WebhookEvent) {
			for _, kind := range typesOf(event) {
				// The event of a tenant that this node has not met is kept, and dropped later if no webhook takes it.
				if tenant := known(key.Tenant); !key.Internal && (tenant == nil || slices.Contains(tenant.GetWebhookEvents(), kind)) {
					announced = append(announced, &spindlev1.WebhookEvent{Type: kind, Timestamp: event.GetTime(), Data: describe(key, state.Summary(), event)})
				}
			}
			return announced
		})
	}
}

func typesOf(event *spindlev1.Event) []string {
	switch turn, question := event.GetTurnEnded(), event.GetQuestionAsked(); {
	case turn.GetError().GetCode() == spindlev1.ErrorCode_ERROR_CODE_BUDGET_EXCEEDED:
		return []string{turnEnded, budgetReached}
	case turn != nil:
		return []string{turnEnded}
	case question != nil && question.GetDecidedBy() == "" && question.GetClientTool() == nil: // Those are for no person.
		return []string{approvalNeeded}
	}
	return nil
}

func describe(key thread.Key, summary *spindlev1.Thread, event *spindlev1.Event) *spindlev1.WebhookData {
	data := &spindlev1.WebhookData{
		TenantId: key.Tenant.String(), ThreadId: key.ID.String(), ThreadKey: summary.GetKey(), Labels: summary.GetLabels(),
		Agent: summary.GetAgent().GetName(), SubAgent: summary.GetSubAgent(),
		Seq: event.GetSeq(), Turn: event.GetTurnEnded(), Question: event.GetQuestionAsked(),
	}
	if data.Abridged = proto.Size(data) > maxEventBytes; !data.GetAbridged() {
		return data
	}
	if turn := data.GetTurn(); turn != nil {
		data.Turn = &spindlev1.Turn{
			Id: turn.GetId(), ThreadId: turn.GetThreadId(), Kind: turn.GetKind(), Status: turn.GetStatus(), Error: turn.GetError(), AbortReason: turn.GetAbortReason(),
			Usage: turn.GetUsage(), Spend: turn.GetSpend(), Profile: turn.GetProfile(), TraceId: turn.GetTraceId(),
			CreateTime: turn.GetCreateTime(), StartTime: turn.GetStartTime(), EndTime: turn.GetEndTime(),
		}
	} else {
		data.Question = &spindlev1.Question{Id: data.GetQuestion().GetId(), TurnId: data.GetQuestion().GetTurnId(), ExpireTime: data.GetQuestion().GetExpireTime()}
	}
	return data
}
