package thread

import (
	"cmp"
	"fmt"

	"github.com/google/uuid"
	"google.golang.org/protobuf/proto"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/fault"
)

const maxPastEntries = 100_000

// CheckPast refuses turns that no thread could have had. They come from a caller, who is not trusted with events.
func CheckPast(turns []*spindlev1.PastTurn) error {
	ids, entries := idSet{}, len(turns)
	for i, past := range turns {
		if entries += len(past.GetItems()); entries > maxPastEntries {
			return fault.Invalid("turns", "a history may have %d turns and items together", maxPastEntries)
		}
		if err := cmp.Or(fault.Within("turn", checkEnded(past.GetTurn(), ids)), checkItems(past.GetItems(), ids)); err != nil {
			return fault.Within(fmt.Sprintf("turns[%d]", i), err)
		}
	}
	return nil
}

type idSet map[string]bool

func (s idSet) claim(id string) error {
	if parsed, err := uuid.Parse(id); err != nil || parsed.String() != id || s[id] {
		return fault.Invalid("id", "it must be a UUID in lower case that nothing else in the history has")
	}
	s[id] = true
	return nil
}

func checkEnded(turn *spindlev1.Turn, ids idSet) error {
	switch turn.GetStatus() {
	case spindlev1.TurnStatus_TURN_STATUS_COMPLETED, spindlev1.TurnStatus_TURN_STATUS_FAILED, spindlev1.TurnStatus_TURN_STATUS_INTERRUPTED:
		if turn.GetStartTime().IsValid() && turn.GetEndTime().IsValid() {
			return ids.claim(turn.GetId())
		}
	}
	return fault.Invalid("status", "the turn must have ended, and have a start_time and an end_time")
}

func checkItems(items []*spindlev1.Item, ids idSet) error {
	open := map[string]bool{}
	for i, item := range items {
		err, answered := ids.claim(item.GetId()), item.GetToolResult().GetCallId()
		switch role := item.GetContextMessage().GetRole(); {
		case item.GetKind() == nil || !item.GetStartTime().IsValid() || !item.GetEndTime().IsValid():
			err = fault.New(fault.KindInvalid, "an item needs a kind that this server knows, a start_time and an end_time")
		case item.GetContextMessage() != nil && (role < spindlev1.Role_ROLE_DEVELOPER || role > spindlev1.Role_ROLE_ASSISTANT):
			err = fault.Invalid("context_message.role", "it must be a role")
		case item.GetToolCall() != nil:
			open[item.GetId()] = true
		case item.GetToolResult() != nil && !open[answered]:
			err = fault.Invalid("tool_result.call_id", "it must name an earlier call of the turn that has no result")
		}
		if delete(open, answered); err != nil {
			return fault.Within(fmt.Sprintf("items[%d]", i), err)
		}
	}
	if len(open) > 0 {
		return fault.Invalid("items", "every call needs a result")
	}
	return nil
}

// Recall gives a log that has only its creation some turns that CheckPast has passed. They have been
// paid for elsewhere, so they have no facts, and nothing that was approved or running in them goes on.
func (l *Log) Recall(turns []*spindlev1.PastTurn) {
	for _, past := range turns {
		ended := proto.CloneOf(past.GetTurn())
		ended.ThreadId, ended.FirstStep = l.key.ID.String(), 0
		started := &spindlev1.Turn{
			Id: ended.GetId(), ThreadId: ended.GetThreadId(), Kind: ended.GetKind(), Status: spindlev1.TurnStatus_TURN_STATUS_RUNNING,
			Settings: ended.GetSettings(), CreateTime: ended.GetCreateTime(), StartTime: ended.GetStartTime(),
		}
		opening := &spindlev1.InputAccepted{InputId: NewID().String(), Route: spindlev1.Route_ROUTE_STARTED, Input: &spindlev1.Input{}}
		for _, item := range past.GetItems() { // The fold finds the thread's files and its preview there.
			opening.Input.Parts = append(opening.Input.Parts, item.GetUserMessage().GetParts()...)
		}
		l.Add(&spindlev1.Event{Time: ended.GetStartTime(), TurnId: ended.GetId(), Kind: &spindlev1.Event_InputAccepted{InputAccepted: opening}})
		l.Add(&spindlev1.Event{Time: ended.GetStartTime(), TurnId: ended.GetId(), Kind: &spindlev1.Event_TurnStarted{TurnStarted: started}})
		for _, item := range past.GetItems() {
			item = proto.CloneOf(item)
			if call := item.GetToolCall(); call != nil {
				call.ExecutorIncarnation, call.WorkspaceGeneration = "", 0
			}
			item.TurnId = ended.GetId()
			l.Add(&spindlev1.Event{Time: item.GetEndTime(), Kind: &spindlev1.Event_ItemCompleted{ItemCompleted: item}})
		}
		l.Add(&spindlev1.Event{Time: ended.GetEndTime(), Kind: &spindlev1.Event_TurnEnded{TurnEnded: ended}})
	}
	if len(turns) > 0 { // Retention counts from the thread's last change, which must not be a time of long ago.
		l.Update(&spindlev1.ThreadUpdated{})
	}
}
