package memories

import (
	"context"
	_ "embed"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/chore"
	"github.com/spindle/spindle/services/orchestrator/internal/errand"
	"github.com/spindle/spindle/services/orchestrator/internal/extension"
	"github.com/spindle/spindle/services/orchestrator/internal/fault"
	"github.com/spindle/spindle/services/orchestrator/internal/memory"
	"github.com/spindle/spindle/services/orchestrator/internal/settings"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
	"github.com/spindle/spindle/services/orchestrator/internal/transcript"
)

const (
	sweepInterval = time.Second
	// lookAgainAfter is how soon a job whose errand is running is looked at again, by any node.
	lookAgainAfter = sweepInterval / 2
	stepTimeout    = 30 * time.Second
	errandTimeout  = 20 * time.Minute
	// A job whose thread is at work waits for the turn's end, which makes it due, or else for this long.
	busyPause                 = 10 * time.Minute
	maxAttempts, failurePause = 3, time.Hour

	// The room in a job's input, which fits a window of 128,000 tokens.
	maxUserBytes, maxEvidenceBytes, maxNotesBytes = 64 << 10, 128 << 10, 256 << 10
)

var (
	//go:embed extract.md
	extractInstructions string
	//go:embed merge.md
	mergeInstructions string

	errNothingToDo = errors.New("the job has nothing to do")
	errEnding      = errors.New("the thread's turn has yet to commit its end")
	errBusy        = errors.New("the thread has a turn")
)

// A Queue holds the jobs, and what they read.
type Queue interface {
	transcript.History
	Thread(context.Context, thread.Key) (*spindlev1.Thread, error)
	Memories(ctx context.Context, tenant uuid.UUID, filter memory.Filter) ([]*spindlev1.Memory, error)
	TakeMemoryJobs(ctx context.Context, pause time.Duration) ([]memory.Job, error)
	PostponeMemoryJob(ctx context.Context, job memory.Job, delay time.Duration) error
	EndMemoryJob(ctx context.Context, job memory.Job, made ...*spindlev1.Memory) error
}

// A Worker moves jobs on. Every node has one, and none holds a job: a job's run names its
// errand, so however many come to it the model is asked once, and the first to see the answer stores it.
type Worker struct {
	Queue    Queue
	Errands  errand.Runner
	Settings *settings.Resolver
	Logger   *slog.Logger
}

// Run works until ctx ends.
func (w Worker) Run(ctx context.Context) {
	chore.Every(ctx, sweepInterval, func() {
		jobs, _ := w.Queue.TakeMemoryJobs(ctx, lookAgainAfter) // The lease's keeper reports an outage.
		for _, job := range jobs {
			if err := w.advance(ctx, job); err != nil && ctx.Err() == nil {
				w.Logger.Debug("a memory job is left for the next sweep", "tenant", job.Tenant, "error", err)
			}
		}
	})
}

// A phase is one of the two kinds of job.
type phase struct {
	kind, model, instructions string
	input                     func(context.Context, memory.Job) (*spindlev1.Input, error)
	harvest                   func(memory.Job, *errand.Outcome) ([]*spindlev1.Memory, error)
}

func (w Worker) phaseOf(job memory.Job) phase {
	if job.Thread != uuid.Nil {
		return phase{"memory_extraction", job.Plan.GetSettings().GetExtractModel(), extractInstructions, w.turns, noteOf}
	}
	return phase{"memory_consolidation", job.Plan.GetSettings().GetConsolidationModel(), mergeInstructions, w.notes, mergedOf}
}

func (w Worker) advance(ctx context.Context, job memory.Job) error {
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	p := w.phaseOf(job)
	outcome, err := w.Errands.Advance(ctx, errand.Errand{
		Key: errand.KeyOf(job.Tenant, p.kind, job.Run.String()), Errand: &spindlev1.Errand{Kind: p.kind}, Labels: job.Plan.GetLabels(), Timeout: errandTimeout,
		Settings: &spindlev1.Settings{Model: p.model, ModelProvider: job.Plan.GetModelProvider(), BaseInstructions: p.instructions, Priority: spindlev1.Priority_PRIORITY_BATCH},
		Input: func(ctx context.Context, _ extension.Blobs) (*spindlev1.Input, error) {
			if err := w.checkAllowed(ctx, job.Tenant); err != nil {
				return nil, err
			}
			return p.input(ctx, job)
		},
	})
	switch {
	case errors.Is(err, errNothingToDo), fault.Is(err, fault.KindNotFound):
		return w.Queue.EndMemoryJob(ctx, job)
	case errors.Is(err, errBusy):
		return w.Queue.PostponeMemoryJob(ctx, job, busyPause)
	case errors.Is(err, errEnding):
		return w.Queue.PostponeMemoryJob(ctx, job, lookAgainAfter)
	case outcome == nil:
		return err
	}
	made, err := p.harvest(job, outcome)
	if err != nil {
		w.Logger.Warn("a memory job failed", "tenant", job.Tenant, "agent", job.Agent, "kind", p.kind, "attempt", job.Failures+1, "error", err)
		if job.Failures++; job.Failures < maxAttempts {
			return w.Queue.PostponeMemoryJob(ctx, job, failurePause)
		}
	}
	return w.Queue.EndMemoryJob(ctx, job, made...)
}

// checkAllowed drops a job that was queued before memories were forbidden.
func (w Worker) checkAllowed(ctx context.Context, tenant uuid.UUID) error {
	allowed, err := w.Settings.Layered(ctx, settings.Request{Tenant: tenant, Thread: &spindlev1.Settings{Features: &spindlev1.Features{Memories: new(true)}}})
	if err == nil && !allowed.GetFeatures().GetMemories() {
		return errNothingToDo
	}
	return err
}

// turns returns the input of an extraction.
func (w Worker) turns(ctx context.Context, job memory.Job) (*spindlev1.Input, error) {
	key := thread.Key{Tenant: job.Tenant, ID: job.Thread}
	if found, err := w.Queue.Thread(ctx, key); err != nil {
		return nil, err
	} else if found.GetState() == spindlev1.ThreadState_THREAD_STATE_RUNNING {
		if slices.Contains(job.Turns, uuid.MustParse(found.GetLastTurnId())) {
			return nil, errEnding
		}
		return nil, errBusy
	}
	external := false
	entries, err := transcript.Read(ctx, w.Queue, key, transcript.Selection{
		UserBytes: maxUserBytes, OtherBytes: maxEvidenceBytes, Clean: Redact,
		Keep: func(item *spindlev1.Item) bool {
			turnID, _ := uuid.Parse(item.GetTurnId()) // An item of no turn is of none of the job's.
			enrolled := slices.Contains(job.Turns, turnID)
			external = external || enrolled && isExternal(item.GetToolResult())
			return enrolled
		},
	})
	if err != nil {
		return nil, err
	} else if len(entries) == 0 || external && job.Plan.GetSettings().GetDisableOnExternalContext() {
		return nil, errNothingToDo
	}
	schema := errand.Schema(`{"raw_memory": {"type": "string"}, "rollout_summary": {"type": "string"}}`, "raw_memory", "rollout_summary")
	return errand.Text(extension.JSON(entries), schema), nil
}

func isExternal(result *spindlev1.ToolResult) bool {
	return result.GetMcp() != nil || result.GetWebSearch() != nil
}

func noteOf(job memory.Job, outcome *errand.Outcome) ([]*spindlev1.Memory, error) {
	var said struct {
		Text  string `json:"raw_memory"`
		Title string `json:"rollout_summary"`
	}
	if err := outcome.Decode(&said); err != nil || strings.TrimSpace(said.Text) == "" {
		return nil, err
	}
	note := newMemory(thread.NewID(), memory.Note, said.Title, said.Text)
	note.ThreadId = job.Thread.String()
	return []*spindlev1.Memory{note}, nil
}

// notes returns the input of a merge. It never has an earlier merge's, so a note that is deleted leaves no trace.
func (w Worker) notes(ctx context.Context, job memory.Job) (*spindlev1.Input, error) {
	notes, err := w.Queue.Memories(ctx, job.Tenant, memory.Filter{Agent: &job.Agent, Kind: memory.Note, Limit: maxConsidered})
	if err != nil {
		return nil, err
	} else if len(notes) == 0 {
		return nil, errNothingToDo
	}
	var entries []entry
	for room := maxNotesBytes; len(entries) < len(notes) && room > 0; {
		note := notes[len(entries)]
		entries, room = append(entries, entryOf(note, note.GetText())), room-len(note.GetText())-2*maxTitleBytes
	}
	schema := errand.Schema(`{"handbook": {"type": "string"}, "summary": {"type": "string"}}`, "handbook", "summary")
	return errand.Text(extension.JSON(entries), schema), nil
}

func mergedOf(_ memory.Job, outcome *errand.Outcome) ([]*spindlev1.Memory, error) {
	var said struct{ Handbook, Summary string }
	if err := outcome.Decode(&said); err != nil {
		return nil, err
	}
	return []*spindlev1.Memory{
		newMemory(thread.NewID(), memory.Handbook, "Handbook", said.Handbook), newMemory(thread.NewID(), memory.Summary, "Summary", said.Summary),
	}, nil
}
