package replica

import (
	"context"

	executorv1 "github.com/spindle/spindle/proto/spindle/executor/v1"
	"github.com/spindle/spindle/services/executor/internal/datadir"
	"github.com/spindle/spindle/services/executor/internal/fault"
	"github.com/spindle/spindle/services/executor/internal/sandbox"
)

var errBound = fault.Invalid.Errorf("a bound workspace has no checkpoints, and cannot move")

// A Site is a workspace as a request finds it: a local copy, or a bound folder.
type Site interface {
	// Files is a local copy's folder.
	Files() string
	// Start starts a sandbox that pauses for captures, and ends with the copy.
	Start(sandbox.Spec) (*sandbox.Sandbox, error)
	// Change comes before whatever may write. It waits for the captures that were asked for earlier.
	// Only the processes that it left in sandboxes may write after done.
	Change(context.Context) (done func(), err error)
	// BeginTurn notes a checkpoint that has the files as a turn finds them, unless the turn has one.
	BeginTurn(thread, turn string)
	// EndTurn reports false if the turn's starting point was lost in a move.
	EndTurn(thread, turn string) bool
	// Checkpoint begins a capture.
	Checkpoint(id string) error
	// Release ends the request, which until then holds up a hand-over. The other methods work as long as the copy stays.
	Release()
}

// IsBound reports whether a workspace is a folder of the host's.
func IsBound(workspace *executorv1.Workspace) bool {
	return workspace.GetEnvironment().GetSpec().GetBound() != nil
}

// CheckCheckpoint refuses a checkpoint that could never be taken.
func CheckCheckpoint(workspace *executorv1.Workspace, id string) error {
	if IsBound(workspace) {
		return errBound
	}
	return datadir.CheckID("checkpoint_id", id)
}

// bound is the Site of a folder that never moves.
type bound struct{ *sandbox.Host }

func (bound) Files() string                          { return "" }
func (bound) Change(context.Context) (func(), error) { return func() {}, nil }
func (bound) BeginTurn(_, _ string)                  {}
func (bound) EndTurn(_, _ string) bool               { return true }
func (bound) Checkpoint(string) error                { return errBound }
func (bound) Release()                               {}
