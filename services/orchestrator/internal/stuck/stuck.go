// Package stuck finds the running turns whose logs have stopped growing, and says why.
package stuck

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

// Silence is how long a turn must have logged nothing, unless somebody asks for another time.
const Silence = 10 * time.Minute

// A Finder reads the store alone, so any node finds the same.
type Finder struct {
	Store      *store.Store
	TenantName func(uuid.UUID) string
}

// Find looks at one page of running turns. Those that wait by design count only if the filter takes parked ones.
func (f Finder) Find(ctx context.Context, filter store.RunningFilter) (*spindlev1.ListStuckTurnsResponse, error) {
	running, err := f.Store.RunningThreads(ctx, filter)
	if err != nil {
		return nil, err
	}
	page := &spindlev1.ListStuckTurnsResponse{}
	for _, t := range running {
		newest, err := f.Store.Events(ctx, t.Key, t.GetLastSeq()-1, t.GetLastSeq())
		if fault.Is(err, fault.KindNotFound) {
			continue
		} else if err != nil {
			return nil, err
		}
		turn := diagnose(t, newest[0])
		turn.Tenant = f.TenantName(t.Key.Tenant)
		byDesign := turn.GetCause() == spindlev1.StuckCause_STUCK_CAUSE_QUESTION || turn.GetCause() == spindlev1.StuckCause_STUCK_CAUSE_WAIT
		if !turn.GetSilentSince().AsTime().After(filter.UnchangedSince) && (filter.ParkedToo || !byDesign) {
			page.Turns = append(page.Turns, turn)
		}
	}
	if len(running) == int(filter.Limit) {
		page.NextPageToken = running[len(running)-1].Key.ID.String()
	}
	return page, nil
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
