package placement

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/google/uuid"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	executorv1 "github.com/spindle/spindle/proto/spindle/executor/v1"
	storedv1 "github.com/spindle/spindle/proto/spindle/stored/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/custody"
)

// ErrNoRoom is what an attempt returns when its executor has refused it a slot.
var ErrNoRoom = errors.New("the executor has no room")

// A Workspace follows an environment's files from one executor to the next. It is safe for concurrent use.
type Workspace struct {
	pool        *Pool
	tenant      uuid.UUID
	environment *spindlev1.Environment
	// record is as it was last read, which may be out of date.
	record atomic.Pointer[storedv1.Workspace]
}

// Workspace returns the way to an environment's files.
func (p *Pool) Workspace(tenant uuid.UUID, environment custody.Environment) *Workspace {
	w := &Workspace{pool: p, tenant: tenant, environment: environment.Proto}
	w.record.Store(environment.Workspace)
	return w
}

// Environment returns the workspace with its record as it was last read.
func (w *Workspace) Environment() custody.Environment {
	return custody.Environment{Proto: w.environment, Workspace: w.record.Load()}
}

// Refresh reads the record again, since another node may have moved the workspace.
func (w *Workspace) Refresh(ctx context.Context) error {
	read, err := w.pool.store.Workspace(ctx, w.tenant, custody.WorkspaceID(w.record.Load()))
	for known := w.record.Load(); read.GetGeneration() > known.GetGeneration(); known = w.record.Load() {
		w.record.CompareAndSwap(known, read)
	}
	return err
}

// A Site is one generation of a workspace, and the executor that has it.
type Site struct {
	Executor
	Workspace *executorv1.Workspace
	record    *storedv1.Workspace
}

// Site returns where the workspace is believed to be, and whether it is anywhere that might answer.
func (w *Workspace) Site() (Site, bool) {
	record := w.record.Load()
	executor, found := w.pool.Find(custody.ExecutorID(record))
	return Site{Executor: executor, record: record, Workspace: &executorv1.Workspace{
		Id: record.GetId(), Generation: record.GetGeneration(), Environment: w.environment, FamilyId: custody.FamilyID(record).String(),
		Base: record.GetBase(), Origin: record.GetOrigin(), SealedRemote: record.GetSealedRemote(),
	}}, found && record.GetPlaced()
}

// An Attempt is one try at a request for a workspace.
type Attempt struct {
	Site
	// BehindOthers is whether a slot would be taken from those that have waited for one.
	BehindOthers bool
	// Admitted says that the executor has taken the workspace on, so any wait is over.
	Admitted func()
}

// Use makes attempts at a request, wherever the workspace is or comes to be, until one gets an answer.
// An attempt returns its gRPC error as it is.
func (w *Workspace) Use(ctx context.Context, wait Wait, try func(context.Context, Attempt) error) error {
	waiter := &waiter{pool: w.pool, Wait: wait}
	return waiter.persist(ctx, func() error {
		for {
			known := w.record.Load()
			err := w.attempt(ctx, waiter, try)
			if !errors.Is(err, errMoved) {
				return err
			}
			if err := w.Refresh(ctx); err != nil {
				return err
			} else if w.record.Load() == known {
				return &obstacle{reason: "the workspace is being moved"}
			}
		}
	})
}

// errMoved says that the workspace's record should be read again.
var errMoved = errors.New("the workspace has moved")

func (w *Workspace) attempt(ctx context.Context, waiter *waiter, try func(context.Context, Attempt) error) error {
	behindOthers := waiter.leaveLine == nil && w.pool.hasLine(w.line())
	site, present := w.Site()
	if !present {
		return w.place(ctx, site.record)
	}
	err := site.Do(ctx, func(ctx context.Context) error {
		return try(ctx, Attempt{Site: site, BehindOthers: behindOthers, Admitted: waiter.over})
	})
	switch {
	case status.Code(err) == codes.OutOfRange:
		return w.handOver(ctx, site)
	case !errors.Is(err, ErrNoRoom):
		return err
	case behindOthers:
		return w.full()
	}
	w.pool.noteRefusal(site.Executor)
	anotherHasRoom := func(e Executor) bool { return e.ID != site.ID && e.hasRoom() }
	if w.Environment().Managed() && slices.ContainsFunc(w.pool.Present(w.labels()), anotherHasRoom) {
		return w.handOver(ctx, site)
	}
	return w.full()
}

func (w *Workspace) labels() map[string]string { return w.environment.GetSpec().GetExecutorLabels() }

// line names the executors that could have the workspace.
func (w *Workspace) line() string {
	if !w.Environment().Managed() {
		return w.record.Load().GetExecutorId()
	}
	return describe(w.labels())
}

func (w *Workspace) full() *obstacle {
	reason := fmt.Sprintf("every %s is full or draining", describe(w.labels()))
	if !w.Environment().Managed() {
		reason = "the executor that has the folder is full or draining"
	}
	return &obstacle{reason: reason, line: w.line()}
}

// Vacate takes the workspace off each executor that begins to drain, until ctx ends.
func (w *Workspace) Vacate(ctx context.Context) {
	for ctx.Err() == nil {
		changed := w.pool.roster.Changed()
		if site, present := w.Site(); present && !site.serving() {
			// After a failure, the next request for the workspace finds the executor gone.
			_ = w.handOver(ctx, site)
			_ = w.Refresh(ctx)
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
}
