package courier

import (
	"context"
	"errors"
	"time"

	"github.com/google/uuid"

	storedv1 "github.com/spindle/spindle/proto/spindle/stored/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/chore"
	"github.com/spindle/spindle/services/orchestrator/internal/custody"
	"github.com/spindle/spindle/services/orchestrator/internal/errand"
	"github.com/spindle/spindle/services/orchestrator/internal/fault"
	"github.com/spindle/spindle/services/orchestrator/internal/session"
	"github.com/spindle/spindle/services/orchestrator/internal/store"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
)

// An errand may be on any node, so whoever waits for one reads its row, ever more seldom.
const (
	firstErrandPause   = 10 * time.Millisecond
	longestErrandPause = 250 * time.Millisecond
	errandItemsPerRead = 100
)

// callOffTimeout is how long an errand that has run out of time is given to end.
const callOffTimeout = 30 * time.Second

// Await implements errand.Runner.
func (c *Courier) Await(ctx context.Context, e errand.Errand) (*errand.Outcome, error) {
	for wait := firstErrandPause; ; wait = min(wait*3/2, longestErrandPause) {
		outcome, err := c.Advance(ctx, e)
		if outcome != nil || err != nil && !store.IsTransient(err) && !errors.Is(err, fault.ErrShuttingDown) {
			return outcome, err
		}
		if err := chore.Sleep(ctx, wait); err != nil {
			return nil, err
		}
	}
}

// Advance implements errand.Runner.
func (c *Courier) Advance(ctx context.Context, e errand.Errand) (*errand.Outcome, error) {
	found, err := c.Store.Thread(ctx, e.Key)
	switch {
	case fault.Is(err, fault.KindNotFound):
		if err = c.createErrand(ctx, e); err != nil {
			if _, absent := c.Store.Thread(ctx, e.Key); absent == nil { // Another node was first.
				return nil, nil
			}
		}
		return nil, err
	case err != nil:
		return nil, err
	case found.GetState() != spindlev1.ThreadState_THREAD_STATE_RUNNING:
		return c.outcome(ctx, e.Key, uuid.MustParse(found.GetLastTurnId()))
	case time.Since(found.GetCreateTime().AsTime()) > e.Timeout+callOffTimeout:
		return &errand.Outcome{Turn: &spindlev1.Turn{}}, c.CallOff(ctx, e.Key)
	case time.Since(found.GetCreateTime().AsTime()) > e.Timeout:
		return nil, c.CallOff(ctx, e.Key) // Its turn then ends, and says what it has cost.
	}
	return nil, nil
}

// CallOff implements errand.Runner.
func (c *Courier) CallOff(ctx context.Context, key thread.Key) error {
	return c.Send(ctx, thread.Letter{ID: thread.LetterID("call off"), To: key, Letter: &storedv1.Letter{Interrupt: true}})
}

func (c *Courier) createErrand(ctx context.Context, e errand.Errand) error {
	reservation := custody.Leftovers{ID: uuid.New(), Tenant: e.Key.Tenant, Thread: e.Key.ID}
	if err := c.Store.Reserve(ctx, reservation); err != nil {
		return err
	}
	input, err := e.Input(ctx, c.Store.Blobs(e.Key))
	if err != nil {
		return err
	}
	return c.Sessions.Create(ctx, session.Draft{Key: e.Key, Reservation: reservation}, func(log *thread.Log) error {
		log.Create(e.Thread())
		_, err := log.Submit(thread.Submission{Input: input})
		return err
	})
}

func (c *Courier) outcome(ctx context.Context, key thread.Key, turnID uuid.UUID) (*errand.Outcome, error) {
	ended, err := c.Store.Turn(ctx, key, turnID)
	if err != nil {
		return nil, err
	}
	outcome := &errand.Outcome{Turn: ended.Turn, Blobs: c.Store.Blobs(key)}
	for page := (store.Page{Size: errandItemsPerRead}); ; {
		items, next, err := c.Store.Items(ctx, key, uuid.NullUUID{}, page)
		if err != nil {
			return nil, err
		}
		for _, item := range items {
			if message := item.GetAgentMessage(); message != nil {
				outcome.Messages = append(outcome.Messages, message)
			}
		}
		if page.Cursor = next; next == 0 {
			return outcome, nil
		}
	}
}
