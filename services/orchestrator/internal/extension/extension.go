// Package extension is where features plug into the turn loop. The loop knows
// no tool and no kind of context: each is a package that registers here.
//
// Hooks run in the order of their registration, which therefore fixes the order
// of tools and fragments in the prompt. They must be safe for concurrent use.
package extension

import (
	"context"
	"time"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
)

// An Extension adds a feature's hooks to a registry.
type Extension func(*Registry)

// A Registry holds every hook. It does not change once it is built.
type Registry struct {
	ThreadHooks
	TurnHooks
	StepHooks
	CallHooks

	errands *Registry
}

// ThreadHooks run outside any turn, for the API or for the thread's session.
type ThreadHooks struct {
	// Admitters see each input before it is stored, and may refuse or rewrite it.
	Admitters []func(context.Context, Thread, *spindlev1.Input) error
	// Announcers say what webhooks are to be told of an event, which is committed with it. They run on the thread's own goroutine, and must not wait.
	Announcers []func(thread.Key, *thread.State, *spindlev1.Event) []*spindlev1.WebhookEvent
	// TurnEnded sees the fact of each turn whose end this node has committed. It must not block.
	TurnEnded []func(*spindlev1.TurnFact)
	// ThreadEnding runs when a thread that has a farewell is archived, or deleted without having been. It returns warnings.
	ThreadEnding []func(context.Context, Thread, *spindlev1.Thread) []string
}

// TurnHooks are in the order of a turn's life.
type TurnHooks struct {
	// PrewarmVetoes can keep a provider from being readied for a thread's first turn, which may cost a little.
	PrewarmVetoes []func(*Turn) bool
	// TurnGates run whenever an owner takes a turn up, with the settings that it has apart from its project's. They may
	// make it wait, and an error fails it. leave is called when that owner has done with the turn.
	TurnGates []func(context.Context, *Turn) (leave func(), _ error)
	// BeforeTurn runs once a turn has its executors, until it has begun a step. An error fails the turn.
	BeforeTurn []func(context.Context, *Turn) error
	// Background work runs beside a turn, from its first step or call until its context ends with the turn.
	Background []func(context.Context, *Turn)
	// Parking runs before a turn whose calls only ask or wait is put down.
	Parking []func(context.Context, *Turn)
	// Reviewers see the model's final answer. Feedback sends the model back to
	// work, and an error fails the turn.
	Reviewers []func(context.Context, *Turn, Answer) (feedback string, err error)
	// TurnEnding adds to a turn's last commit, and cannot prevent it. It may run
	// more than once, since a steer can arrive meanwhile and keep the turn going.
	TurnEnding []func(context.Context, *Turn, *Ending)
	// Cleanup runs once a turn's end is committed. Only the thread's next turn waits for it.
	Cleanup []func(context.Context, *Turn, *Ending)
}

// StepHooks make a request to a model, in this order.
type StepHooks struct {
	// BeforeStep runs while none of the model's own calls is open. An error fails the turn.
	BeforeStep []func(context.Context, *Turn) error
	// Fragments are rendered for each step.
	Fragments []Fragment
	// Companions return what joins the history right after an input, such as a skill that it mentions.
	Companions []func(context.Context, *Turn, *spindlev1.Input) ([]Companion, error)
	// Screens see what is about to join the history before each step, and again if a compaction comes between. An error fails the turn.
	Screens []func(context.Context, *Turn, *Arrivals) error
	// Tools are asked, for each step, which tools the model has.
	Tools []func(*Turn) []Tool
	// Arrangers then see all those tools, and return them as the step is to have them.
	Arrangers []func(*Turn, []Tool) []Tool
	// BeforeCompaction and AfterCompaction run around each. An error fails the turn.
	BeforeCompaction, AfterCompaction []func(context.Context, *Turn, spindlev1.CompactionReason) error
	// RequestGate comes before every request to a model. It may make the turn wait, and an error fails it.
	RequestGate func(context.Context, *Turn, Request) (Pass, error)
	// Describe, if set, returns the metadata that goes to the provider beside a prompt: a JSON object, in ASCII. It must not block.
	Describe func(*Turn, Occasion) string
	// StepStarted runs once a step, and all that came before it, is committed.
	StepStarted []func(*Turn)
}

// CallHooks run on each call's own goroutine.
type CallHooks struct {
	// Interceptors stand around each call, the first outermost.
	Interceptors []Interceptor
	// Approvers are asked in turn before a person is, and the first decision wins.
	Approvers []Approver
	// ToolEnded sees each call that got a result. A tool that does not exist has no name.
	ToolEnded []func(tool string, status spindlev1.ToolStatus, took time.Duration)
	// NestedEnded sees the result of each call that a script has made, before it is logged. After a takeover it may see it again.
	NestedEnded []func(context.Context, *Turn, *spindlev1.ToolCall, *spindlev1.ToolResult)
}

// NewRegistry returns the registry of these extensions.
func NewRegistry(extensions ...Extension) *Registry {
	registry := &Registry{StepHooks: StepHooks{RequestGate: openGate}}
	for _, register := range extensions {
		register(registry)
	}
	return registry
}

// ForErrands gives errands their extensions. They have none of the others.
func ForErrands(extensions ...Extension) Extension {
	return func(registry *Registry) { registry.errands = NewRegistry(extensions...) }
}

// For returns the registry that a thread's turns work with.
func (r *Registry) For(thread Thread) *Registry {
	if thread.Errand != nil {
		return r.errands
	}
	return r
}
