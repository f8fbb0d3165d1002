package session

import (
	"context"
	"time"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/custody"
	"github.com/spindle/spindle/services/orchestrator/internal/extension"
	"github.com/spindle/spindle/services/orchestrator/internal/store"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
	"github.com/spindle/spindle/services/orchestrator/internal/turn"
)

const prewarmTimeout = 10 * time.Second

// A Draft is a thread that is about to be created.
type Draft struct {
	Key          thread.Key
	Environments []custody.Environment
	// For a fork, Parent has the first ForkSeq events.
	Parent  thread.Key
	ForkSeq int64
	// Reservation covers what has been made for it already.
	Reservation custody.Leftovers
	// MostAtWork bounds the agents of a sub-agent's tree that have a turn, with it.
	MostAtWork int
}

// Preview returns what extensions may use of a thread that is not loaded, or not yet created.
func (r *Registry) Preview(draft Draft) extension.Thread {
	return r.describe(store.Claim{Key: draft.Key, Epoch: store.FirstEpoch}, draft.Environments, nil)
}

// Create commits a new thread with all that `write` adds to its log, and loads it.
func (r *Registry) Create(ctx context.Context, draft Draft, write func(*thread.Log) error) error {
	_, err := r.await(ctx, draft.Key, func(ctx context.Context, key thread.Key) (*session, error) {
		log, err := r.fold(ctx, key, draft.Parent, draft.ForkSeq)
		if err != nil {
			return nil, err
		}
		if err := write(log); err != nil {
			return nil, err
		}
		batch, _ := log.Take()
		claim, err := r.config.Store.CreateThread(ctx, store.NewThread{
			Key: key, Parent: draft.Parent, Batch: batch, Environments: draft.Environments, Reservation: draft.Reservation, MostAtWork: draft.MostAtWork,
		})
		if err != nil {
			return nil, err
		}
		select {
		case r.created <- key:
		default:
		}
		created := r.newSession(claim, log, draft.Environments)
		if log.Turn == nil {
			r.prewarm(created)
		}
		return created, nil
	})
	return err
}

// prewarm uses the time until a new thread's first input. The session must not be running yet.
func (r *Registry) prewarm(s *session) {
	work := turn.Prewarm(s.turnConfig(), s.log)
	r.active.Go(func() {
		ctx, cancel := context.WithTimeout(r.life, prewarmTimeout)
		defer cancel()
		_ = r.config.guard(s.claim.Key, func() error { work(ctx); return nil })
	})
}

// load claims a thread and folds its log.
func (r *Registry) load(ctx context.Context, key thread.Key) (*session, error) {
	claim, err := r.config.Store.Claim(ctx, key)
	if err != nil {
		return nil, err
	}
	return r.loadClaimed(ctx, claim)
}

func (r *Registry) loadClaimed(ctx context.Context, claim store.Claim) (*session, error) {
	key := claim.Key
	log, err := r.fold(ctx, key, key, claim.LastSeq)
	if err != nil {
		return nil, err
	}
	environments, err := r.config.Store.ThreadEnvironments(ctx, key)
	if err != nil {
		return nil, err
	}
	return r.newSession(claim, log, environments), nil
}

// fold returns a thread's log, with the first events of source applied to it.
func (r *Registry) fold(ctx context.Context, key, source thread.Key, through int64) (*thread.Log, error) {
	log := thread.NewLog(key, time.Now)
	if through == 0 {
		return log, nil
	}
	return log, r.config.Store.Fold(ctx, source, through, &log.State)
}

func (r *Registry) newSession(claim store.Claim, log *thread.Log, environments []custody.Environment) *session {
	described := r.describe(claim, environments, log.SubAgent())
	described.Errand = log.Errand()
	return &session{
		config:       &r.config,
		node:         &r.node,
		claim:        claim,
		thread:       described,
		conversation: r.config.Sampler.Conversation(claim.Key, r.config.Store.Blobs(claim.Key)),
		feed:         r.config.Feeds.Writer(claim.Key, log.LastSeq(), log.Turn != nil),
		inbox:        make(chan message),
		leave:        make(chan struct{}, 1),
		crowdedOut:   make(chan struct{}, 1),
		closed:       make(chan struct{}),
		log:          log,
	}
}

func (r *Registry) describe(claim store.Claim, environments []custody.Environment, place *spindlev1.SubAgent) extension.Thread {
	described := extension.Thread{Key: claim.Key, SubAgent: place, Blobs: r.config.Store.Blobs(claim.Key)}
	for _, environment := range environments {
		described.Environments = append(described.Environments, environment.Proto)
	}
	described.Executor = r.config.Executor.Thread(claim.Key, described.Root(), claim.Epoch, environments, r.config.Store.Blobs(claim.Key))
	return described
}
