package extension

import (
	"context"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/sandbox"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
)

// Blobs stores a thread's large payloads by their SHA-256.
type Blobs interface {
	Put(ctx context.Context, data []byte) (sha256 string, err error)
	Get(ctx context.Context, sha256 string) ([]byte, error)
}

// A Thread is what extensions may know and use of one.
type Thread struct {
	Key          thread.Key
	Environments []*spindlev1.Environment
	Executor     *sandbox.Thread
	Blobs        Blobs
	// SubAgent is nil unless an agent has spawned the thread. It has the parent, the role and the path.
	SubAgent *spindlev1.SubAgent
	// Errand is nil unless Spindle runs the thread for itself.
	Errand *spindlev1.Errand
}

// Root returns the thread at the top of this one's tree of agents, which may be itself. An errand's is that of the thread which it is for.
func (t Thread) Root() thread.Key { return t.Key.Payer(t.SubAgent, t.Errand) }

// A Journal is a turn's access to its thread. A function given to it has the log
// to itself, and must not block or keep any part that can change. After an
// error the session is over, and the turn's context has ended.
type Journal interface {
	// Commit returns once all that has been added to the log is durable.
	Commit(change func(*thread.Log)) error
	// Stage leaves whatever it adds for the next commit.
	Stage(change func(*thread.Log)) error
	// Read adds nothing.
	Read(look func(*thread.Log)) error
}
