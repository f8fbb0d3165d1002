// Package extension is where features plug into the turn loop. The loop knows
// no tool and no kind of context: each is a package that registers here.
//
// Hooks run in the order of their registration, which therefore fixes the order
// of tools and fragments in the prompt. They must be safe for concurrent use.
package extension

import (
	"context"
	"slices"
	"sync"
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
	// TurnGates run whenever an owner takes a turn up, with the settings that it has apart from its project's. They may
	// make it wait, and an error fails it. leave is called when that owner has done with the turn.
	TurnGates []func(context.Context, *Turn) (leave func(), _ error)
	// RequestGate comes before every request to a model. It may make the turn wait, and an error fails it.
	RequestGate func(context.Context, *Turn, Request) (Pass, error)
	// PrewarmVetoes can keep a provider from being readied for a thread's first turn, which may cost a little.
	PrewarmVetoes []func(*Turn) bool
	// BeforeTurn runs once a turn has its executors, until it has begun a step. An error fails the turn.
	BeforeTurn []func(context.Context, *Turn) error
	// BeforeStep runs while none of the model's own calls is open. An error fails the turn.
	BeforeStep []func(context.Context, *Turn) error
	// Parking runs before a turn whose calls only ask or wait is put down.
	Parking []func(context.Context, *Turn)
	// Background work runs beside a turn, from its first step or call until its context ends with the turn.
	Background []func(context.Context, *Turn)
	// Tools are asked, for each step, which tools the model has.
	Tools []func(*Turn) []Tool
	// Arrangers then see all those tools, and return them as the step is to have them.
	Arrangers []func(*Turn, []Tool) []Tool
	// Interceptors stand around each call, the first outermost.
	Interceptors []Interceptor
	// Approvers are asked in turn before a person is, and the first decision wins.
	Approvers []Approver
	// NestedEnded sees the result of each call that a script has made, before it is logged. After a takeover it may see it again.
	NestedEnded []func(context.Context, *Turn, *spindlev1.ToolCall, *spindlev1.ToolResult)
	// Fragments are rendered for each step.
	Fragments []Fragment
	// Companions return what joins the history right after an input, such as a skill that it mentions.
	Companions []func(context.Context, *Turn, *spindlev1.Input) ([]Companion, error)
	// Screens see what is about to join the history before each step, and again if a compaction comes between. An error fails the turn.
	Screens []func(context.Context, *Turn, *Arrivals) error
	// BeforeCompaction and AfterCompaction run around each. An error fails the turn.
	BeforeCompaction, AfterCompaction []func(context.Context, *Turn, spindlev1.CompactionReason) error
	// Describe, if set, returns the metadata that goes to the provider beside a prompt: a JSON object, in ASCII. It must not block.
	Describe func(*Turn, Occasion) string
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
	// Cleanup runs once a turn's end is committed. Only the thread's next turn waits for it.
	Cleanup []func(context.Context, *Turn, *Ending)
	// TurnEnded sees the fact of each turn whose end this node has committed. It must not block.
	TurnEnded []func(*spindlev1.TurnFact)
	// Announcers say what webhooks are to be told of an event, which is committed with it. They run on the thread's own goroutine, and must not wait.
	Announcers []func(thread.Key, *thread.State, *spindlev1.Event) []*spindlev1.WebhookEvent
	// ThreadEnding runs when a thread that has a farewell is archived, or deleted without having been. It returns warnings.
	ThreadEnding []func(context.Context, Thread, *spindlev1.Thread) []string

	errands *Registry
}

// NewRegistry returns the registry of these extensions.
func NewRegistry(extensions ...Extension) *Registry {
	registry := &Registry{RequestGate: openGate}
	for _, register := range extensions {
		register(registry)
	}
	return registry
}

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

// A Turn is what extensions may know and use of one. It is a snapshot: a step that has new permissions gets a new one.
type Turn struct {
	Thread
	Journal  Journal
	ID       string
	Started  time.Time
	Settings *spindlev1.Settings
	// UnderWay is whether an earlier owner left it at work, neither parked nor queued. Its commands may be running.
	UnderWay bool
	// WaitsCount is whether somebody has set its limit on running time, which then bounds all its calls' waits too.
	WaitsCount bool
	// HasGoal is whether its thread had one when this owner took it up.
	HasGoal bool
	// Farewell is its thread's farewell_sha256, as it was then.
	Farewell string
	// AgentName is empty if the thread runs no agent.
	AgentName string
	// Requirements bound whatever is granted or chosen during the turn.
	Requirements []*spindlev1.Requirements
	// Tenant is the tenant's configuration as it was when the turn's settings were fixed. It is nil for
	// a turn that ends before that, whose Settings have only a part of its thread's and its own layer.
	Tenant *spindlev1.TenantConfiguration
	// Fail ends the turn with an error, whatever it is doing, unless it has an outcome already.
	Fail func(error)
	// Go runs work beside the turn, until its context ends with the turn. The log may by then have another turn, or none.
	Go           func(work func(context.Context))
	Nest         Nest
	OutputSchema *structpb.Struct
	// Sandboxes have the permissions of the settings, with what people have granted since.
	Sandboxes sandbox.Set
	// Notes is where an extension keeps what it has learnt in this turn, under a key of its own type.
	Notes *sync.Map
	// Model is nil only for a turn that ends before its first step.
	Model *samplerv1.Model
	// EarlierModel is that of the thread's last step before this turn, or this model, took over. It is nil if there was none.
	EarlierModel *spindlev1.ModelName
}

// BeginCheckpoint has the turn's next commit place a checkpoint, which may be nil, in the log.
func (t *Turn) BeginCheckpoint(checkpoint *thread.Checkpoint) {
	if checkpoint != nil {
		_ = t.Journal.Stage(func(log *thread.Log) { log.BeginCheckpoint(*checkpoint) }) // After an error, no commit follows.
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
	// RefusePending, if set, is why the inputs that the turn never got to do not join the history.
	RefusePending string
	// Sequels add to the same commit once the turn has ended in it, and any that was queued has started.
	// They are given the turn as it last stood.
	Sequels []func(*thread.Log, *thread.Turn)
}
