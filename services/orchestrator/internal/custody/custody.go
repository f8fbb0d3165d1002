// Package custody has the records of who keeps a workspace's files: which executor, and which checkpoints.
package custody

import (
	"github.com/google/uuid"
	"google.golang.org/protobuf/proto"

	storedv1 "github.com/spindle/spindle/proto/spindle/stored/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
)

// An Environment is the API's, with the workspace that holds its files.
type Environment struct {
	Proto     *spindlev1.Environment
	Workspace *storedv1.Workspace
}

// Managed reports whether its files are Spindle's to keep.
func (e Environment) Managed() bool { return e.Proto.GetSpec().GetBound() == nil }

// Own reports whether it belongs to one thread.
func (e Environment) Own() bool { return e.Proto.GetThreadId() != "" }

// WorkspaceID returns a workspace's id.
func WorkspaceID(workspace *storedv1.Workspace) uuid.UUID { return uuid.MustParse(workspace.GetId()) }

// FamilyID returns the id of the first workspace in a line of forks.
func FamilyID(workspace *storedv1.Workspace) uuid.UUID {
	if ancestors := workspace.GetAncestorIds(); len(ancestors) > 0 {
		return uuid.MustParse(ancestors[0])
	}
	return WorkspaceID(workspace)
}

// ExecutorID returns the executor that has a workspace, or had it last. It is zero if none ever did.
func ExecutorID(workspace *storedv1.Workspace) uuid.UUID {
	id, _ := uuid.Parse(workspace.GetExecutorId())
	return id
}

// NextGeneration returns a copy of a workspace, for a change to it.
func NextGeneration(workspace *storedv1.Workspace) *storedv1.Workspace {
	next := proto.CloneOf(workspace)
	next.Generation++
	return next
}

// A Move takes a workspace from one generation to the next.
type Move struct {
	From, To *storedv1.Workspace
	// Whole has the checkpoints of a lost generation that were found in the object store. Its others are given up.
	Whole []uuid.UUID
}

// A CheckpointState says whether a checkpoint's files can be had.
type CheckpointState string

// A checkpoint is pending until it is known to be whole in the object store, or never to count.
const (
	CheckpointPending CheckpointState = "pending"
	CheckpointStored  CheckpointState = "stored"
	CheckpointLost    CheckpointState = "lost"
)

// A Checkpoint is one that a thread has begun.
type Checkpoint struct {
	thread.Checkpoint
	Thread thread.Key
	State  CheckpointState
}

// Leftovers are things outside a transaction's reach: an executor's files and
// processes, and a thread's blobs. Their row stays until they are removed, so
// no crash leaks them.
type Leftovers struct {
	ID         uuid.UUID
	Tenant     uuid.UUID
	Thread     uuid.UUID // Zero if there is none.
	Workspaces []*storedv1.Workspace
	// Executor, if not zero, is the only one that still has any.
	Executor uuid.UUID
	// Superseded says that the workspaces live on, and only copies of earlier generations are left over.
	Superseded bool
}
