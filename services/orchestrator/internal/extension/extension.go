// Package extension is where features plug into the turn loop. The loop knows
// no tool and no kind of context: each is a package that registers here.
//
// Hooks run in the order of their registration, which therefore fixes the order
// of tools and fragments in the prompt. They must be safe for concurrent use.
package extension

import (
	"context"
	"time"

	"google.golang.org/protobuf/types/known/structpb"

	samplerv1 "github.com/spindle/spindle/proto/spindle/sampler/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/sandbox"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
)

// An Extension adds a feature's hooks to a registry.
type Extension func(*Registry)

// A Registry holds every hook. It does not change once it is built.
type Registry struct {
	// Admitters see each input before it is stored, and may refuse or rewrite it.
	Admitters []func(context.Context, Thread, *spindlev1.Input) error
	// Tools are asked, for each step, which tools the model has.
	Tools []func(*Turn) []Tool
	// Fragments are rendered for each step.
	Fragments []Fragment
	// StepStarted runs once a step, and all that came before it, is committed.
	StepStarted []func(*Turn)
	// ToolEnded sees each call that got a result. A tool that does not exist has no name.
	ToolEnded []func(tool string, status spindlev1.ToolStatus, took time.Duration)
	// Reviewers see the model's final answer. Feedback sends the model back to
	// work, and an error fails the turn.
	Reviewers []func(context.Context, *Turn, Answer) (feedback string, err error)
	// TurnEnding adds to a turn's last commit, and cannot prevent it. It may run
	// more than once, since a steer can arrive meanwhile and keep the turn going.
	TurnEnding []func(context.Context, *Turn, *Ending)
	// TurnEnded sees the fact of each turn whose end this node has committed. It must not block.
	TurnEnded []func(*spindlev1.TurnFact)
}

// NewRegistry returns the registry of these extensions.
func NewRegistry(extensions ...Extension) *Registry {
	registry := &Registry{}
	for _, register := range extensions {
		register(registry)
	}
	return registry
}

// Blobs stores a thread's large payloads by their SHA-256.
type Blobs interface {
	Put(ctx context.Context, data []byte) (sha256 string, err error)
}

// A Thread is what extensions may know and use of one.
type Thread struct {
	Key          thread.Key
	Environments []*spindlev1.Environment
	Executor     *sandbox.Thread
	Blobs        Blobs
}

// A Turn is what extensions may know and use of one. None of it changes while the turn runs.
type Turn struct {
	Thread
	ID           string
	Settings     *spindlev1.Settings
	OutputSchema *structpb.Struct
	Sandboxes    sandbox.Set
	// Model is nil only for a turn that ends before its first step.
	Model *samplerv1.Model
}

// A Fragment is something that the model should always know. Its text joins the
// history whenever it differs from the last text of that kind, so earlier
// prompts stay a prefix of later ones.
type Fragment struct {
	Kind string
	Role spindlev1.Role
	// Render returns nothing if there is nothing to say.
	Render func(context.Context, *Turn) (string, error)
}

// An Answer is the model's last word in a turn.
type Answer struct {
	Text string
	// Rejections counts the answers of this turn that got feedback.
	Rejections int
}

// An Ending is a turn's last commit, in the making.
type Ending struct {
	// Record has its status, error and answer. Hooks add to it.
	Record *spindlev1.Turn
	// Abandoned holds the ids of executor calls that will be recorded as aborted, and may still be running.
	Abandoned []string
	// UsedExecutor is whether any of the turn's calls went to an executor.
	UsedExecutor bool
	// Parting joins the history, for the next turn to see.
	Parting []*spindlev1.ContextMessage
	// Warnings are shown to followers.
	Warnings []string
}
