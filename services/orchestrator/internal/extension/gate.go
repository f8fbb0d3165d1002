package extension

import (
	"context"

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
