package api

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/google/uuid"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/fault"
	"github.com/spindle/spindle/services/orchestrator/internal/store"
)

const defaultSilence = 10 * time.Minute

type stuckTurnService struct {
	spindlev1.UnimplementedStuckTurnServiceServer
	*Config
}

func (s *stuckTurnService) ListStuckTurns(ctx context.Context, request *spindlev1.ListStuckTurnsRequest) (*spindlev1.ListStuckTurnsResponse, error) {
	filter, err := s.filterOf(ctx, request)
	if err != nil {
		return nil, err
	}
	running, err := s.Store.RunningThreads(ctx, filter)
	if err != nil {
		return nil, err
	}
	response := &spindlev1.ListStuckTurnsResponse{}
	for _, t := range running {
		newest, err := s.Store.Events(ctx, t.Key, t.GetLastSeq()-1, t.GetLastSeq())
		if fault.Is(err, fault.KindNotFound) {
			continue
		} else if err != nil {
			return nil, err
		}
		turn := diagnose(t, newest[0])
		byDesign := turn.GetCause() == spindlev1.StuckCause_STUCK_CAUSE_QUESTION || turn.GetCause() == spindlev1.StuckCause_STUCK_CAUSE_WAIT
		if turn.Tenant = s.Directory.NameOf(t.Key.Tenant); !turn.GetSilentSince().AsTime().After(filter.UnchangedSince) && (request.GetWaiting() || !byDesign) {
			response.Turns = append(response.Turns, turn)
		}
	}
	if len(running) == int(filter.Limit) {
		response.NextPageToken = running[len(running)-1].Key.ID.String()
	}
	return response, nil
}

func (s *stuckTurnService) filterOf(ctx context.Context, request *spindlev1.ListStuckTurnsRequest) (filter store.RunningFilter, err error) {
	filter = store.RunningFilter{ParkedToo: request.GetWaiting(), UnchangedSince: time.Now().Add(-defaultSilence), Limit: pageSize(request)}
	if request.GetSilentFor() != nil {
		filter.UnchangedSince = time.Now().Add(-request.GetSilentFor().AsDuration())
	}
	if filter.After, err = uuid.Parse(cmp.Or(request.GetPageToken(), uuid.Nil.String())); err != nil {
		return filter, errPageToken
	}
	if filter.Tenant.Valid = request.GetTenant() != ""; filter.Tenant.Valid {
		filter.Tenant.UUID, err = s.tenantNamed(ctx, request.GetTenant())
	}
	return filter, err
}

func diagnose(t store.RunningThread, newest *spindlev1.Event) *spindlev1.StuckTurn {
	turn := &spindlev1.StuckTurn{ThreadId: t.Key.ID.String(), TurnId: t.GetLastTurnId(), SilentSince: newest.GetTime()}
	if t.Owner.Valid {
		turn.OwnerId = t.Owner.UUID.String()
	}
	switch {
	case !t.Owner.Valid && !t.Parked:
		turn.Cause, turn.Detail = spindlev1.StuckCause_STUCK_CAUSE_NO_OWNER, "no orchestrator has taken it over: look for its thread in their logs"
	case t.GetWaitingForExecutor() != "":
		turn.Cause, turn.Detail = spindlev1.StuckCause_STUCK_CAUSE_EXECUTOR, t.GetWaitingForExecutor()
	case t.GetWaitingForShare().GetReason() != "":
		turn.Cause, turn.Detail = spindlev1.StuckCause_STUCK_CAUSE_SHARE, t.GetWaitingForShare().GetReason()
	case len(t.GetQuestions()) > 0:
		turn.Cause, turn.Detail = spindlev1.StuckCause_STUCK_CAUSE_QUESTION, "a question has no answer"
	case len(t.GetWaits()) > 0:
		wait := t.GetWaits()[0]
		turn.Cause = spindlev1.StuckCause_STUCK_CAUSE_WAIT
		turn.Detail = fmt.Sprintf("a call waits (%s) until %s at the latest", cmp.Or(choiceOf(wait, "subject"), "sleep"), wait.GetEndTime().AsTime().Format(time.RFC3339))
	default:
		turn.Cause, turn.Detail = spindlev1.StuckCause_STUCK_CAUSE_WORK, "its newest event is "+cmp.Or(choiceOf(newest, "kind"), "unknown")
		if item := newest.GetItemCompleted(); item != nil {
			turn.Detail += ": " + choiceOf(item, "kind")
		}
	}
	return turn
}

// choiceOf names the field that is set in a oneof, if any is.
func choiceOf(message proto.Message, oneof protoreflect.Name) string {
	m := message.ProtoReflect()
	if field := m.WhichOneof(m.Descriptor().Oneofs().ByName(oneof)); field != nil {
		return string(field.Name())
	}
	return ""
}
