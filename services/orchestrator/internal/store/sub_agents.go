package store

import (
	"context"
	"errors"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"
	"google.golang.org/protobuf/proto"

	storedv1 "github.com/spindle/spindle/proto/spindle/stored/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/fault"
	"github.com/spindle/spindle/services/orchestrator/internal/store/db"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
	"github.com/spindle/spindle/services/orchestrator/internal/tree"
)

// ErrHasChildren reports that a thread cannot be deleted before its sub-agents.
var ErrHasChildren = errors.New("the thread has sub-agents")

// joinTree adds a new thread to the agent graph, and gives it its parent's blobs.
func joinTree(ctx context.Context, queries *db.Queries, key thread.Key, place *spindlev1.SubAgent, mostAtWork int) error {
	root, parent := key.Root(place), key.Relative(place.GetParentThreadId())
	census, err := lockTree(ctx, queries, root, key, place.GetPath())
	if err != nil {
		return err
	}
	if err := census.AdmitNew(place.GetPath(), mostAtWork); err != nil {
		return err
	}
	if state, err := queries.LockParent(ctx, db.LockParentParams{TenantID: key.Tenant, ThreadID: parent.ID}); err != nil {
		return err
	} else if spindlev1.ThreadState(state) == spindlev1.ThreadState_THREAD_STATE_ARCHIVED {
		return fault.New(fault.KindConflict, "your thread has been archived")
	}
	payload, err := proto.Marshal(place)
	if err != nil {
		return err
	}
	return queries.InsertSubAgent(ctx, db.InsertSubAgentParams{
		TenantID: key.Tenant, ThreadID: key.ID, ParentID: parent.ID, RootID: root.ID, Path: place.GetPath(), CallID: place.GetCallId(), Payload: payload,
	})
}

// lockTree returns a census, less one agent, that no agent's being set to work can outdate.
func lockTree(ctx context.Context, queries *db.Queries, root, except thread.Key, path string) (tree.Census, error) {
	if err := queries.LockTree(ctx, root.ID.String()); err != nil {
		return tree.Census{}, err
	}
	return countTree(ctx, queries, root, except, path)
}

// Census counts the sub-agents of a tree. It goes on through an outage until ctx ends.
func (s *Store) Census(ctx context.Context, root thread.Key) (census tree.Census, err error) {
	err = s.persist(ctx, "count sub-agents", func(ctx context.Context) error {
		census, err = countTree(ctx, s.queries, root, root, "")
		return err
	})
	return census, err
}

// Limits returns those of a thread's own layer of settings, or none if it is gone. It goes on through an outage until ctx ends.
func (s *Store) Limits(ctx context.Context, key thread.Key) (*spindlev1.Limits, error) {
	var found *spindlev1.Thread
	err := s.persist(ctx, "read a thread's limits", func(ctx context.Context) (err error) {
		if found, err = s.Thread(ctx, key); fault.Is(err, fault.KindNotFound) {
			return nil
		}
		return err
	})
	return found.GetSettings().GetLimits(), err
}

func countTree(ctx context.Context, queries *db.Queries, root, except thread.Key, path string) (tree.Census, error) {
	row, err := queries.CountTree(ctx, db.CountTreeParams{TenantID: root.Tenant, RootID: root.ID, ExceptID: except.ID, Path: path})
	return tree.Census{Agents: int(row.Agents), AtWork: int(row.AtWork), PathTaken: row.OfPath > 0}, err
}

// PostTask is Post for a letter that sets a sub-agent to work, which it refuses if too many others are.
func (s *Store) PostTask(ctx context.Context, root thread.Key, letter thread.Letter, mostAtWork int) error {
	return s.persist(ctx, "post task", func(ctx context.Context) error {
		return s.inTransaction(ctx, func(queries *db.Queries) error {
			census, err := lockTree(ctx, queries, root, letter.To, "")
			if err != nil {
				return err
			}
			if err := census.AdmitTask(mostAtWork); err != nil {
				return err
			}
			return insertLetter(ctx, queries, letter)
		})
	})
}

// SpawnOf returns the sub-agent that a thread's call has spawned, without its status, or nil.
func (s *Store) SpawnOf(ctx context.Context, parent thread.Key, callID string) (*spindlev1.SubAgentState, error) {
	var row db.GetSpawnOfCallRow
	err := s.persist(ctx, "find a call's sub-agent", func(ctx context.Context) (err error) {
		row, err = s.queries.GetSpawnOfCall(ctx, db.GetSpawnOfCallParams{TenantID: parent.Tenant, ParentID: parent.ID, CallID: callID})
		return err
	})
	if errors.Is(err, pgx.ErrNoRows) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	spawned := &spindlev1.SubAgentState{ThreadId: row.ThreadID.String(), SubAgent: &spindlev1.SubAgent{}}
	return spawned, wrap("decode sub-agent", proto.Unmarshal(row.Payload, spawned.GetSubAgent()))
}

// SubAgents returns how some agents of a tree stand, in the order of their paths. It goes on through an outage until ctx ends.
func (s *Store) SubAgents(ctx context.Context, root thread.Key, choice tree.Choice) ([]*spindlev1.SubAgentState, error) {
	var rows []db.ListSubAgentsRow
	err := s.persist(ctx, "list sub-agents", func(ctx context.Context) (err error) {
		rows, err = s.queries.ListSubAgents(ctx, db.ListSubAgentsParams{
			TenantID: root.Tenant, RootID: root.ID, ThreadIds: append([]uuid.UUID{}, choice.IDs...), Path: choice.Path, Prefix: choice.Prefix,
		})
		return err
	})
	if err != nil {
		return nil, err
	}
	return decodeAll(rows, func(row db.ListSubAgentsRow) (*spindlev1.SubAgentState, error) {
		var (
			place    spindlev1.SubAgent
			lastTurn spindlev1.Event
		)
		err := errors.Join(proto.Unmarshal(row.Payload, &place), proto.Unmarshal(row.LastTurn, &lastTurn))
		state := &spindlev1.SubAgentState{ThreadId: row.ThreadID.String(), SubAgent: &place, Status: tree.Running}
		if spindlev1.ThreadState(row.State) == spindlev1.ThreadState_THREAD_STATE_ARCHIVED {
			state.Status = tree.Shutdown
		} else if !row.AtWork {
			state.Status, state.Message = tree.Outcome(lastTurn.GetTurnEnded(), choice.MessageBytes)
		}
		return state, wrap("decode sub-agent", err)
	})
}

// Leaves returns those of a thread's descendants that have no children.
func (s *Store) Leaves(ctx context.Context, key thread.Key) (leaves []thread.Key, _ error) {
	ids, err := s.queries.ListLeaves(ctx, db.ListLeavesParams{TenantID: key.Tenant, ThreadID: key.ID})
	for _, id := range ids {
		leaves = append(leaves, key.Relative(id.String()))
	}
	return leaves, wrap("list sub-agents", err)
}

// inheritAfter follows each event of a fold, and gives a sub-agent that has just been created what its parent left it.
func (s *Store) inheritAfter(ctx context.Context, key thread.Key, event *spindlev1.Event, state *thread.State) error {
	name := event.GetThreadCreated().GetSubAgent().GetInheritanceSha256()
	if name == "" {
		return nil
	}
	encoded, err := s.Blobs(key).Get(ctx, name)
	if err != nil {
		return err
	}
	var inheritance storedv1.Inheritance
	err = proto.Unmarshal(encoded, &inheritance)
	state.Inherit(&inheritance)
	return wrap("decode inheritance", err)
}
