// Package session keeps threads loaded on this node. A session is a cache:
// dropping one loses nothing, since all that it has acknowledged is in the log.
package session

import (
	"cmp"
	"container/list"
	"context"
	"errors"
	"time"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/custody"
	"github.com/spindle/spindle/services/orchestrator/internal/extension"
	"github.com/spindle/spindle/services/orchestrator/internal/feed"
	"github.com/spindle/spindle/services/orchestrator/internal/model"
	"github.com/spindle/spindle/services/orchestrator/internal/store"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
	"github.com/spindle/spindle/services/orchestrator/internal/turn"
)

const releaseTimeout = 5 * time.Second

// errClosed reports that a session ended before it took a message, which can go to the next.
var errClosed = errors.New("the session has ended")

var (
	errPanicked = errors.New("the thread's state could not be worked out")
	errReverted = errors.New("the thread was reverted")
)

// A session is a thread and the one goroutine that owns it. Everything else
// reaches the log by sending that goroutine a message.
type session struct {
	config       *Config
	node         *node
	claim        store.Claim
	thread       extension.Thread
	conversation *model.Conversation
	feed         *feed.Writer

	inbox chan message
	// leave asks the session to suspend its turn and end.
	leave chan struct{}
	// crowdedOut asks it to end if it has no turn.
	crowdedOut chan struct{}
	// abort ends the session where it is, with a cause.
	abort context.CancelCauseFunc
	// closed is closed once no more messages are taken.
	closed chan struct{}

	// The rest belongs to the session's goroutine.
	log     *thread.Log
	running *turn.Running
	// runningID is the turn that `running` was started for, which may have ended in the log.
	runningID string
	leaving   bool
	// restingPlace is set while it has no turn.
	restingPlace *list.Element
	// nextCommit, if anyone awaits it, is closed after the next commit.
	nextCommit chan struct{}
}

type message struct {
	change func(*thread.Log) error
	commit bool
	reply  chan error // Has room for the one answer.
}

// run owns the session until it is idle for long enough, asked to leave, or loses the thread.
func (s *session) run(ctx context.Context) {
	idle := time.NewTimer(s.config.IdleTimeout)
	defer idle.Stop()
	defer s.node.resting.note(s, false)
	for ctx.Err() == nil && (s.running != nil || !s.leaving) {
		var turnDone <-chan error
		s.startTurn(ctx)
		if s.haltTurn(); s.running != nil {
			turnDone = s.running.Done
		}
		s.node.resting.note(s, s.running == nil)
		select {
		case m := <-s.inbox:
			m.reply <- s.handle(ctx, m)
		case err := <-turnDone:
			if s.running = nil; err != nil {
				s.abort(err)
			}
		case <-s.leave:
			s.leaving = true
		case <-idle.C:
			s.leaving = s.leaving || s.running == nil
		case <-s.crowdedOut:
			s.leaving = s.leaving || s.running == nil
		case <-ctx.Done():
		}
		idle.Reset(s.config.IdleTimeout)
	}
	s.close(ctx)
}

func (s *session) handle(ctx context.Context, m message) error {
	err := s.config.guard(s.claim.Key, func() error { return m.change(s.log) })
	if errors.Is(err, errPanicked) {
		s.abort(err)
	}
	if err != nil || !m.commit {
		return err
	}
	s.startTurn(ctx) // It prepares during the commit, and can do no more until this goroutine is free.
	batch, changed := s.log.Take()
	if !changed {
		return nil
	}
	for _, announce := range s.config.Extensions.Announcers {
		for _, event := range batch.Events {
			batch.Announced = append(batch.Announced, announce(s.claim.Key, &s.log.State, event)...)
		}
	}
	if err := s.config.Store.Append(ctx, s.claim, batch); err != nil {
		s.abort(err) // The state is ahead of the log, and can only be loaded again.
		return err
	}
	s.committed(ctx, batch)
	return nil
}

// committed tells all who wait for a batch.
func (s *session) committed(ctx context.Context, batch thread.Batch) {
	for _, fact := range batch.Facts {
		for _, observe := range s.config.Extensions.TurnEnded {
			observe(fact)
		}
	}
	s.feed.Committed(batch)
	s.haltTurn()
	if s.nextCommit != nil {
		close(s.nextCommit)
		s.nextCommit = nil
	}
	for _, checkpoint := range batch.Begun {
		select {
		case s.node.checkpoints <- custody.Checkpoint{Checkpoint: checkpoint, Thread: s.claim.Key}:
		default:
		}
	}
	if batch.Compacted {
		if err := s.config.Store.SaveSnapshot(ctx, s.claim.Key, &s.log.State); err != nil {
			s.config.Logger.Warn("could not store a snapshot, so the thread will load from an earlier one", "thread", s.claim.Key.ID, "error", err)
		}
	}
	if batch.Revert != nil {
		s.abort(errReverted)
	}
}

// startTurn gives the log's running turn a goroutine, unless the last one is still there.
func (s *session) startTurn(ctx context.Context) {
	if s.running != nil || s.log.Turn == nil || s.log.Turn.Parked || s.leaving {
		return
	}
	s.runningID = s.log.Turn.ID()
	s.running = turn.Start(ctx, s.turnConfig(), s.log)
}

func (s *session) turnConfig() turn.Config {
	return turn.Config{
		Journal: s, Sampler: s.conversation, Extensions: s.config.Extensions.For(s.thread), Settings: s.config.Settings, Thread: s.thread,
		LastOwnerSeen: s.claim.LastOwnerSeen, ParkAfter: s.config.ParkAfter, Trials: s.node.trials,
		Tracer: s.config.Tracer, Logger: s.config.Logger.With("thread", s.claim.Key.ID),
	}
}

// haltTurn passes on to the turn's goroutine that it should stop, or be suspended.
func (s *session) haltTurn() {
	switch current := s.log.Turn; {
	case s.running == nil:
	case current.ID() == s.runningID && current.StopReason != "":
		s.running.Stop()
	case s.leaving:
		s.running.Suspend()
	}
}

func (s *session) close(ctx context.Context) {
	close(s.closed)
	if s.running != nil {
		s.abort(<-s.running.Done)
	}
	s.feed.Close()
	if cause := context.Cause(ctx); cause != nil {
		if !errors.Is(cause, errDeleted) && !errors.Is(cause, errReverted) {
			s.config.Logger.Warn("dropped a thread", "thread", s.claim.Key.ID, "cause", cause)
		}
		return
	}
	ctx, cancel := context.WithTimeout(ctx, releaseTimeout)
	defer cancel()
	if err := s.config.Store.Release(ctx, s.claim); err != nil {
		s.config.Logger.Warn("could not release a thread, so it is free only when the lease ends", "thread", s.claim.Key.ID, "error", err)
	}
}

// send waits for the session to handle a change. Once it has been taken, the
// change happens whether or not the sender stays.
func (s *session) send(ctx context.Context, change func(*thread.Log) error, commit bool) error {
	m := message{change: change, commit: commit, reply: make(chan error, 1)}
	select {
	case s.inbox <- m:
	case <-s.closed:
		return errClosed
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	select {
	case err := <-m.reply:
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// Commit is part of turn.Journal.
func (s *session) Commit(change func(*thread.Log)) error { return s.sendFromTurn(change, true) }

// Stage is part of turn.Journal.
func (s *session) Stage(change func(*thread.Log)) error { return s.sendFromTurn(change, false) }

// Read is part of turn.Journal.
func (s *session) Read(look func(*thread.Log)) error { return s.sendFromTurn(look, false) }

// Await is part of turn.Journal.
func (s *session) Await(ctx context.Context, holds func(*thread.Log) bool) error {
	for {
		var changed <-chan struct{}
		err := s.Read(func(log *thread.Log) {
			if !holds(log) {
				s.nextCommit = cmp.Or(s.nextCommit, make(chan struct{}))
				changed = s.nextCommit
			}
		})
		if err != nil || changed == nil {
			return err
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// Deltas is part of turn.Journal.
func (s *session) Deltas(events ...*spindlev1.Event) { s.feed.Deltas(events...) }

// sendFromTurn has no deadline of its own: a turn waits out an outage for as long as its session does.
func (s *session) sendFromTurn(change func(*thread.Log), commit bool) error {
	return s.send(context.Background(), func(log *thread.Log) error { change(log); return nil }, commit)
}
