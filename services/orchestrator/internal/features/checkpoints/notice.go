package checkpoints

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spindle/spindle/internal/text"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/custody"
	"github.com/spindle/spindle/services/orchestrator/internal/extension"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
)

const (
	maxListedCalls = 100
	maxCallBytes   = 200
)

var noticeForm = extension.Form{Kind: "workspace_moved", Role: spindlev1.Role_ROLE_USER, Marker: "workspace_moved", StandsAlone: true}

// tell logs a move that the model does not know of, and has `say` tell it.
// With onlyLosses, one that lost no call can wait.
func (k keeper) tell(ctx context.Context, turn *extension.Turn, environment custody.Environment, onlyLosses bool, say func(*thread.Log, *spindlev1.ContextMessage)) error {
	id, workspace := environment.Proto.GetId(), environment.Workspace
	var sighting thread.Sighting
	err := turn.Journal.Read(func(log *thread.Log) { sighting = log.Sightings[id] })
	if err != nil || sighting.Generation == 0 || sighting.Generation == workspace.GetGeneration() {
		return err
	}
	lost, err := k.lostCalls(ctx, turn, environment, sighting)
	if err != nil || onlyLosses && len(lost) == 0 {
		return err
	}
	moved := &spindlev1.WorkspaceMoved{EnvironmentId: id, Generation: workspace.GetGeneration(), CheckpointId: workspace.GetBase().GetId()}
	for _, call := range lost {
		moved.LostCallIds = append(moved.LostCallIds, call.id)
	}
	return turn.Journal.Stage(func(log *thread.Log) {
		log.Add(&spindlev1.Event{Kind: &spindlev1.Event_WorkspaceMoved{WorkspaceMoved: moved}})
		say(log, noticeForm.Message(notice(turn, environment, lost)))
	})
}

// A call is what the model needs in order to recognise one of its own.
type call struct {
	id, turnID, description string
	step                    int32
	// to is its last address.
	to thread.Address
}

// lostCalls returns, in order, the calls that ran in a generation that was lost, after its last checkpoint.
func (k keeper) lostCalls(ctx context.Context, turn *extension.Turn, environment custody.Environment, sighting thread.Sighting) ([]*call, error) {
	from, savedThrough := sighting.Seq, map[int64]int64{}
	for _, generation := range environment.Workspace.GetLostGenerations() {
		if generation < sighting.Generation {
			continue
		}
		saved, err := k.store.LastStoredCheckpoint(ctx, turn.Key, environment.Workspace, generation)
		if err != nil {
			return nil, err
		}
		if savedThrough[generation] = saved.Seq; generation == sighting.Generation {
			from = max(from, saved.TurnSeq)
		}
	}
	if len(savedThrough) == 0 {
		return nil, nil
	}
	var through int64
	if err := turn.Journal.Commit(func(log *thread.Log) { through = log.LastSeq() }); err != nil {
		return nil, err
	}
	found := search{environments: turn.Environments, environmentID: environment.Proto.GetId(), savedThrough: savedThrough, open: map[string]*call{}}
	err := k.store.Scan(ctx, turn.Key, from, through, found.see)
	for _, unanswered := range slices.Sorted(maps.Keys(found.open)) { // Ids sort by time.
		found.close(unanswered, through+1)
	}
	return found.lost, err
}

// A search reads a log for lost calls.
type search struct {
	environments  []*spindlev1.Environment
	environmentID string
	// savedThrough has, for each lost generation, the last event whose effects are in a checkpoint.
	savedThrough map[int64]int64

	step int32
	open map[string]*call
	lost []*call
}

func (s *search) see(event *spindlev1.Event) {
	item := event.GetItemCompleted()
	if started := event.GetStepStarted(); started != nil || event.GetTurnStarted() != nil {
		s.step = started.GetStep()
	}
	if asked := item.GetToolCall(); asked != nil {
		description := strings.Join(strings.Fields(asked.GetName()+" "+text.Head(asked.GetArguments(), maxCallBytes)), " ")
		s.open[item.GetId()] = &call{id: item.GetId(), turnID: item.GetTurnId(), step: s.step, description: description}
	}
	if id, to := thread.AddressIn(event, s.environments); s.open[id] != nil {
		s.open[id].to = to
	}
	switch result := item.GetToolResult(); result.GetStatus() {
	case spindlev1.ToolStatus_TOOL_STATUS_FAILED, spindlev1.ToolStatus_TOOL_STATUS_DECLINED: // It changed nothing.
		delete(s.open, result.GetCallId())
	default:
		s.close(result.GetCallId(), event.GetSeq())
	}
}

// close judges a call, if it is open, by where its result stands in the log.
func (s *search) close(id string, seq int64) {
	if closed := s.open[id]; closed != nil {
		if saved, lost := s.savedThrough[closed.to.Generation]; lost && closed.to.EnvironmentID == s.environmentID && seq > saved {
			s.lost = append(s.lost, closed)
		}
		delete(s.open, id)
	}
}

func notice(turn *extension.Turn, environment custody.Environment, lost []*call) string {
	subject := "Your workspace"
	if len(turn.Environments) > 1 {
		subject = "The workspace of environment " + environment.Proto.GetId()
	}
	lines := []string{subject + " has been restored from a checkpoint, perhaps on another machine. " +
		"Processes that you had started there have ended, and your home folder and /tmp may be empty."}
	switch {
	case len(lost) == 0:
		lines = append(lines, "All that your calls did to the workspace's files is still there.")
	case environment.Own():
		lines = append(lines, "The checkpoint is older than the calls below, so their changes to its files are gone. All earlier changes are still there.")
	default:
		lines = append(lines, "The calls below came after your last checkpoint, so their changes to its files are gone, unless another thread's checkpoint has them.")
	}
	for _, c := range lost[:min(len(lost), maxListedCalls)] {
		when := "an earlier turn"
		if c.turnID == turn.ID {
			when = "this turn"
		}
		lines = append(lines, fmt.Sprintf("- step %d of %s: %s", cmp.Or(c.step, 1), when, c.description))
	}
	if more := len(lost) - maxListedCalls; more > 0 {
		lines = append(lines, fmt.Sprintf("- all %d calls since", more))
	}
	if len(lost) > 0 {
		lines = append(lines, "Redo what is still needed. What they did elsewhere, such as a push, has not been undone.")
	}
	return strings.Join(lines, "\n")
}
