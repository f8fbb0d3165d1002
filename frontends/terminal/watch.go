package terminal

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/spindle/spindle/client"
	"github.com/spindle/spindle/internal/text"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// A View shows a turn. Its methods are called from one goroutine.
type View interface {
	Show(*spindlev1.Event) error
	// Tick is called every TickInterval.
	Tick() error
	// Settle is called before anything else may write to the terminal.
	Settle() error
}

// A Watch follows one turn to its end.
type Watch struct {
	Client           *client.Client
	ThreadID, TurnID string
	// After is a sequence number from before the turn. Run moves it to the turn's end.
	After int64
	View  View
	// Asker, if nil, leaves questions to the thread's other clients.
	Asker Asker
	// Interrupt is closed to stop the sub-agents that the turn has set to work, and the turn, which is still followed to its end.
	Interrupt <-chan struct{}
}

type arrival struct {
	event *spindlev1.Event
	err   error
	// agentID is set if the event is a sub-agent's, and names its thread.
	agentID string
}

// Run shows the turn's events, and returns the turn once it has ended.
// The view is given each diff's patch as text, however large it is.
func (w *Watch) Run(ctx context.Context) (*spindlev1.Turn, error) {
	var reader sync.WaitGroup
	defer reader.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	arrivals := make(chan arrival)
	crew := &crew{Watch: w, arrivals: arrivals, readers: &reader}
	after := w.After
	reader.Go(func() { w.read(ctx, after, crew) })
	ticker := time.NewTicker(TickInterval)
	defer ticker.Stop()
	defer w.View.Settle() //nolint:errcheck // A broken output has been reported by Show, or has nothing to settle.
	desk := &desk{Watch: w, crew: crew}
	defer desk.dismiss()

	for interrupt := w.Interrupt; desk.ended == nil; {
		var err error
		select {
		case next := <-arrivals:
			if err = next.err; err == nil {
				desk.receive(next)
			}
		case answer := <-desk.answers:
			err = desk.answer(ctx, answer)
		case <-interrupt:
			interrupt, err = nil, desk.interrupt(ctx)
		case <-ticker.C:
			if desk.open == nil {
				err = w.View.Tick()
			}
		case <-ctx.Done():
			err = ctx.Err()
		}
		if err == nil {
			err = desk.advance(ctx)
		}
		if err != nil {
			return nil, err
		}
	}
	return desk.ended, nil
}

// read passes on the turn's events and the thread's own, and leaves out other turns'.
func (w *Watch) read(ctx context.Context, after int64, crew *crew) {
	for event, err := range w.Client.Follow(ctx, w.ThreadID, after) {
		if turn := event.GetTurnId(); turn != "" && turn != w.TurnID {
			continue
		}
		crew.notice(ctx, event)
		select {
		case crew.arrivals <- arrival{event: event, err: err}:
		case <-ctx.Done():
			return
		}
	}
}

func (w *Watch) show(ctx context.Context, event *spindlev1.Event) error {
	for _, diff := range event.GetTurnEnded().GetDiffs() {
		patch, err := w.Client.Patch(ctx, w.ThreadID, diff)
		if err != nil {
			return fmt.Errorf("fetch the diff: %w", err)
		}
		diff.Patch = text.FromBytes(patch)
	}
	return w.View.Show(event)
}
