package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/spindle/spindle/internal/scripted"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// A lane is a thread that plays one turn after another. It is made with its first, and usually gets an empty managed workspace.
type lane struct {
	id   string
	seen int64
}

// A task is a turn's replies, rendered once for any number of turns.
type task struct {
	replies [][]byte
	answer  string
	pace    pace
	// bare gives the threads that it makes no workspace.
	bare bool
}

// played is what a client saw of a completed turn.
type played struct {
	// first is whether its thread was made with it.
	first bool
	began time.Time
	took  time.Duration
	// added is the time to the first delta, less the model's own. Only a task with a pace has it.
	added time.Duration
}

func (p *probing) commandTask(command string, steps int) *task {
	t := p.textTask(pace{})
	for range steps {
		t.replies = slices.Insert(t.replies, 0, render(scripted.Responses, scripted.Reply{scripted.Command(command)}))
	}
	return t
}

func (p *probing) textTask(at pace) *task {
	text, part := prose(max(at.deltas, loadRemarkDeltas))
	return &task{replies: [][]byte{render(scripted.Responses, scripted.Reply{part})}, answer: text, pace: at}
}

// play runs a turn, and checks that its commands succeeded and that its deltas add up to its answer.
func (p *probing) play(ctx context.Context, l *lane, t *task) (played, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	s := p.runner.model.serve(t.replies...)
	defer p.runner.model.finish(s)
	s.pace = t.pace
	began, isNew := time.Now(), l.id == ""
	if err := p.submit(ctx, l, s.prompt, t.bare); err != nil {
		return played{}, err
	}
	var streamed strings.Builder
	var first time.Duration
	for event, err := range p.api.Follow(ctx, l.id, l.seen) {
		if err != nil {
			return played{}, err
		}
		if delta := event.GetDelta(); delta.GetKind() == spindlev1.DeltaKind_DELTA_KIND_MESSAGE {
			if streamed.WriteString(delta.GetText()); first == 0 {
				first = time.Since(began)
			}
		}
		if result := event.GetItemCompleted().GetToolResult(); result != nil && result.GetStatus() != spindlev1.ToolStatus_TOOL_STATUS_COMPLETED {
			return played{}, fmt.Errorf("a command ended as %v", result)
		}
		if turn := event.GetTurnEnded(); turn != nil {
			l.seen = event.GetSeq()
			return played{first: isNew, began: began, took: time.Since(began), added: first - time.Duration(s.thought.Load())}, t.check(turn, streamed.String())
		}
	}
	return played{}, errors.New("the events ended before the turn")
}

func (p *probing) submit(ctx context.Context, l *lane, prompt string, bare bool) error {
	input := &spindlev1.Input{Text: prompt}
	if l.id != "" {
		_, err := p.api.Threads.SubmitInput(ctx, &spindlev1.SubmitInputRequest{ThreadId: l.id, Input: input})
		return err
	}
	created, err := p.api.Threads.CreateThread(ctx, &spindlev1.CreateThreadRequest{Input: input, NoEnvironment: bare})
	l.id = created.GetThread().GetId()
	return err
}

// check asks for deltas only at a pace. Otherwise the turn may have ended before its client follows it.
func (t *task) check(turn *spindlev1.Turn, streamed string) error {
	switch {
	case turn.GetAnswer() != t.answer:
		return fmt.Errorf("the turn is %v, with the answer %.60q: %v", turn.GetStatus(), turn.GetAnswer(), turn.GetError())
	case t.pace != (pace{}) && streamed != t.answer:
		return fmt.Errorf("the deltas (%d bytes) do not add up to the text (%d)", len(streamed), len(t.answer))
	}
	return nil
}

func newLanes(n int) []*lane {
	lanes := make([]*lane, n)
	for i := range lanes {
		lanes[i] = &lane{}
	}
	return lanes
}

// playEach gives each lane one turn, so many at a time.
func (p *probing) playEach(ctx context.Context, lanes []*lane, atOnce int, t *task) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(atOnce)
	for _, l := range lanes {
		group.Go(func() error {
			_, err := p.play(ctx, l, t)
			return err
		})
	}
	return group.Wait()
}
