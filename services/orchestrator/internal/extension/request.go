package extension

import (
	"context"
	"slices"

	samplerv1 "github.com/spindle/spindle/proto/spindle/sampler/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
)

// A Request is one that a turn is about to make of a model: for a step, a retry or a summary.
type Request struct {
	Model *samplerv1.Model
	// LikelyInput estimates its input tokens, and MostInput bounds them.
	LikelyInput, MostInput int64
	// ThreadLimits are those of the thread's own layer of settings, which may have changed since the turn began.
	ThreadLimits *spindlev1.Limits
}

// A Pass lets one request go ahead. Its methods are called in this order, and the last in any case.
type Pass interface {
	// Record adds to the commit that comes before the request.
	Record(*thread.Log)
	// Recorded follows that commit.
	Recorded()
	// Settle sees the event that ends the response, before the turn does, and may amend it.
	Settle(*samplerv1.SampleEvent)
	Return()
}

type freePass struct{}

func openGate(context.Context, *Turn, Request) (Pass, error) { return freePass{}, nil }

func (freePass) Record(*thread.Log)            {}
func (freePass) Recorded()                     {}
func (freePass) Settle(*samplerv1.SampleEvent) {}
func (freePass) Return()                       {}

// ExpectInput adds to the bound on each request's input what the prompt does not show. It must follow the gate's own extension.
func (r *Registry) ExpectInput(tokens func(*Turn) int64) {
	gate := r.RequestGate
	r.RequestGate = func(ctx context.Context, turn *Turn, request Request) (Pass, error) {
		request.MostInput += tokens(turn)
		return gate(ctx, turn, request)
	}
}

// An Occasion is what a request is made for, and where in its thread.
type Occasion struct {
	// Prewarm is whether it only readies the provider, and has no turn.
	Prewarm bool
	// Compaction is set if it asks for a summary of the history, and Remotely if that is the provider's own.
	Compaction spindlev1.CompactionReason
	Remotely   bool
	// MidTurn is whether the turn has had a step, and UserInputRequested whether it has asked the user to choose.
	MidTurn, Review, UserInputRequested bool
	// Window counts the thread's compactions.
	Window   int
	WindowID string
	Fork     *spindlev1.Fork
	Origin   thread.Origin
	// Extras is the metadata of the turn's inputs.
	Extras map[string]string
	Tools  []*samplerv1.Tool
}

// OccasionIn returns what a thread's state says of the occasion of its running turn.
func OccasionIn(state *thread.State) Occasion {
	turn := state.Turn
	return Occasion{
		Window: state.Window, WindowID: state.WindowID, Fork: state.Fork(), Origin: turn.Origin, Extras: turn.Metadata,
		MidTurn: turn.Steps > 0, Review: turn.Record.GetKind() == spindlev1.TurnKind_TURN_KIND_REVIEW,
		UserInputRequested: slices.ContainsFunc(turn.Asked, func(question *spindlev1.Question) bool { return question.GetUserInput() != nil }),
	}
}
