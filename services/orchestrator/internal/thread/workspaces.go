package thread

import (
	"github.com/google/uuid"

	executorv1 "github.com/spindle/spindle/proto/spindle/executor/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/fault"
)

// A Sighting is the generation of a workspace in which the model first
// worked, or of which it was last told, and an event before all its work there.
type Sighting struct{ Generation, Seq int64 }

// A Checkpoint is a managed workspace's files at one place in a thread's log.
type Checkpoint struct {
	ID, Workspace, Family uuid.UUID
	Generation            int64
	EnvironmentID         string
	// Position is the environment's among the thread's, which a fork's copy has too.
	Position int32
	// Seq is the last event before it, and TurnSeq the one that started its turn.
	Seq, TurnSeq int64
	// StoredBytes is what it added to the object store. It is set only among a batch's logged ones.
	StoredBytes int64
}

// Ref names the checkpoint to an executor.
func (c Checkpoint) Ref() *executorv1.Checkpoint {
	return &executorv1.Checkpoint{WorkspaceId: c.Workspace.String(), Id: c.ID.String()}
}

// A Revert takes a thread back to an earlier event.
type Revert struct {
	ThroughSeq int64
	LastTurnID string
	// Files has, by workspace, what it starts from again. Nil is no files.
	Files map[uuid.UUID]*executorv1.Checkpoint
}

// BeginCheckpoint places a checkpoint here in the log. No call may be running.
func (l *Log) BeginCheckpoint(checkpoint Checkpoint) {
	checkpoint.Seq, checkpoint.TurnSeq = l.LastSeq(), l.Turn.StartSeq
	l.batch.Begun = append(l.batch.Begun, checkpoint)
}

// Checkpointed says that a checkpoint is whole in the object store.
func (l *Log) Checkpointed(checkpoint Checkpoint, storedBytes int64) {
	l.Add(&spindlev1.Event{Kind: &spindlev1.Event_WorkspaceCheckpointed{WorkspaceCheckpointed: &spindlev1.WorkspaceCheckpointed{
		EnvironmentId: checkpoint.EnvironmentID, CheckpointId: checkpoint.ID.String(), ThroughSeq: checkpoint.Seq, StoredBytes: storedBytes,
	}}})
	checkpoint.StoredBytes = storedBytes
	l.batch.Logged = append(l.batch.Logged, checkpoint)
}

// AwaitExecutor says why the running turn waits for an executor or, with no reason, that it does not.
func (l *Log) AwaitExecutor(reason string) {
	if reason != l.summary.GetWaitingForExecutor() {
		l.Add(&spindlev1.Event{Kind: &spindlev1.Event_ExecutorWait{ExecutorWait: &spindlev1.ExecutorWait{Reason: reason}}})
	}
}

// Revert takes an idle thread back. The state is that of the thread only once it is folded anew, past what was dropped.
func (l *Log) Revert(revert Revert) error {
	if l.Turn != nil {
		return fault.New(fault.KindConflict, "a turn is running: let it end, or interrupt it, before you revert the thread")
	}
	if err := l.checkNotArchived(); err != nil {
		return err
	}
	thread := l.Summary()
	thread.LastTurnId = revert.LastTurnID
	l.Add(&spindlev1.Event{Kind: &spindlev1.Event_ThreadReverted{ThreadReverted: &spindlev1.ThreadReverted{ThroughSeq: revert.ThroughSeq, Thread: thread}}})
	l.batch.Revert = &revert
	return nil
}

func (s *State) applyToWorkspaces(event *spindlev1.Event) {
	switch kind := event.GetKind().(type) {
	case *spindlev1.Event_WorkspaceMoved:
		id := kind.WorkspaceMoved.GetEnvironmentId() // Calls may have run in the new generation before the model is told of it.
		s.Sightings[id] = Sighting{kind.WorkspaceMoved.GetGeneration(), s.Sightings[id].Seq}
	case *spindlev1.Event_ExecutorWait:
		if s.summary.GetWaitingForExecutor() != "" {
			s.Turn.Queued += event.GetTime().AsTime().Sub(s.Turn.queuedSince)
		}
		s.summary.WaitingForExecutor, s.Turn.queuedSince = kind.ExecutorWait.GetReason(), event.GetTime().AsTime()
	default:
		if _, to := AddressIn(event, s.summary.GetEnvironments()); to.Generation != 0 && s.Sightings[to.EnvironmentID].Generation == 0 {
			s.Sightings[to.EnvironmentID] = Sighting{to.Generation, s.Turn.StartSeq}
		}
	}
}
