package session_test

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"

	"github.com/spindle/spindle/internal/captest"
	"github.com/spindle/spindle/internal/localpg/pgtest"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/custody"
	"github.com/spindle/spindle/services/orchestrator/internal/extension"
	"github.com/spindle/spindle/services/orchestrator/internal/fault"
	"github.com/spindle/spindle/services/orchestrator/internal/feed"
	"github.com/spindle/spindle/services/orchestrator/internal/model"
	"github.com/spindle/spindle/services/orchestrator/internal/sandbox"
	"github.com/spindle/spindle/services/orchestrator/internal/session"
	"github.com/spindle/spindle/services/orchestrator/internal/store"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
)

func TestMain(m *testing.M) { os.Exit(pgtest.Run(m)) }

// A node is a registry on a real store. These tests run no turns, so it needs no other service.
type node struct {
	*session.Registry
	t      *testing.T
	url    string
	store  *store.Store
	tenant uuid.UUID
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newNode(t *testing.T) node {
	n := node{t: t, url: pgtest.NewDatabase(t), tenant: uuid.New()}
	logger := slog.New(slog.NewTextHandler(t.Output(), nil))
	var err error
	n.store, err = store.Open(t.Context(), n.url, "here", time.Minute, logger)
	check(t, err)
	n.Registry = session.NewRegistry(session.Config{
		Store: n.store, Feeds: feed.NewHub(n.store), Sampler: &model.Client{}, Executor: &sandbox.Client{},
		Extensions: extension.NewRegistry(), IdleTimeout: time.Hour, Logger: logger,
	})
	t.Cleanup(func() {
		n.Shutdown(context.WithoutCancel(t.Context()))
		n.store.Close()
	})
	return n
}

func (n node) draft(internal bool) session.Draft {
	draft := session.Draft{Key: thread.Key{Tenant: n.tenant, ID: thread.NewID(), Internal: internal}, Reservation: custody.Leftovers{ID: uuid.New()}}
	check(n.t, n.store.Reserve(n.t.Context(), draft.Reservation))
	return draft
}

func (n node) create(internal bool) thread.Key {
	draft := n.draft(internal)
	check(n.t, n.Create(n.t.Context(), draft, func(log *thread.Log) error { log.Create(&spindlev1.Thread{}); return nil }))
	return draft.Key
}

func (n node) rename(key thread.Key, name string) error {
	return n.Update(n.t.Context(), key, func(log *thread.Log) error { log.Update(&spindlev1.ThreadUpdated{Name: &name}); return nil })
}

func (n node) connect() *pgx.Conn {
	conn, err := pgx.Connect(n.t.Context(), n.url)
	check(n.t, err)
	n.t.Cleanup(func() { conn.Close(context.WithoutCancel(n.t.Context())) })
	return conn
}

func (n node) sql(conn *pgx.Conn, statement string, args ...any) {
	_, err := conn.Exec(n.t.Context(), statement, args...)
	check(n.t, err)
}

func TestAnInternalThreadIsHiddenAndStillShutDown(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	internal, public := n.create(true), n.create(false)
	asPublic := thread.Key{Tenant: n.tenant, ID: internal.ID}
	_, read := n.store.Thread(t.Context(), asPublic)
	_, followed := feed.NewHub(n.store).Follow(t.Context(), asPublic, 0)
	for _, err := range []error{read, followed, n.rename(asPublic, "x")} {
		if !fault.Is(err, fault.KindNotFound) {
			t.Errorf("by its id: %v", err)
		}
	}
	listed, err := n.store.Threads(t.Context(), n.tenant, store.ThreadFilter{States: []spindlev1.ThreadState{spindlev1.ThreadState_THREAD_STATE_IDLE}, Limit: 10})
	if err != nil || len(listed) != 1 || listed[0].GetId() != public.ID.String() {
		t.Errorf("listed %v (%v)", listed, err)
	}
	if report := n.Shutdown(t.Context()); len(report.Completed) != 2 || !slices.Contains(report.Completed, internal) {
		t.Errorf("report = %+v", report)
	}
	if _, err := n.store.Thread(t.Context(), internal); err != nil {
		t.Errorf("after unloading: %v", err)
	}
}

func TestShutdownIsBoundedAndSaysWhoDidNotAnswer(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	prompt, stuck, opening := n.create(false), n.create(false), n.draft(false)
	blocker := n.connect()
	n.sql(blocker, "BEGIN")
	n.sql(blocker, "SELECT FROM orchestrator.threads WHERE id = $1 FOR UPDATE", stuck.ID)
	n.sql(blocker, "SELECT FROM orchestrator.leftovers FOR UPDATE")
	writing, created := make(chan struct{}), make(chan error)
	go func() {
		created <- n.Create(t.Context(), opening, func(log *thread.Log) error { log.Create(&spindlev1.Thread{}); close(writing); return nil })
	}()
	<-writing

	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
	defer cancel()
	report := n.Shutdown(ctx)
	if !slices.Equal(report.Completed, []thread.Key{prompt}) || !slices.Equal(report.TimedOut, []thread.Key{stuck}) || !slices.Equal(report.Unasked, []thread.Key{opening.Key}) {
		t.Errorf("report = %+v", report)
	}
	if err := <-created; err == nil || !fault.Is(n.rename(prompt, "late"), fault.KindUnavailable) {
		t.Error("work was taken after the shutdown")
	}
	n.sql(blocker, "ROLLBACK")
}

func TestNoticesOfCreationAreLostRatherThanWaitedFor(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	first := n.create(false)
	for range cap(n.Created()) {
		n.create(false)
	}
	if len(n.Created()) != n.Loaded()-1 || <-n.Created() != first {
		t.Errorf("%d notices wait for %d threads", len(n.Created()), n.Loaded())
	}
}

func TestOneThreadsFailureDoesNotFailItsGroup(t *testing.T) {
	t.Parallel()
	const threads, renames = 16, 20
	n := newNode(t)
	poisoned := n.create(false)
	// The next event's number is taken, so every append of this thread breaks a constraint.
	n.sql(n.connect(), "INSERT INTO orchestrator.events VALUES ($1, $2, 2, NULL, '')", n.tenant, poisoned.ID)
	var writers sync.WaitGroup
	for i := range threads {
		key := poisoned
		if i > 0 {
			key = n.create(false)
		}
		writers.Go(func() {
			for range renames {
				if err := n.rename(key, "name"); (err != nil) != (key == poisoned) {
					t.Errorf("thread %d: %v", i, err)
				}
			}
			if found, _ := n.store.Thread(t.Context(), key); key != poisoned && found.GetLastSeq() != 1+renames {
				t.Errorf("thread %d ends at %d", i, found.GetLastSeq())
			}
		})
	}
	writers.Wait()
}

func TestAStaleOwnerCannotWrite(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	key := n.create(false)
	n.sql(n.connect(), "UPDATE orchestrator.threads SET epoch = epoch + 1")
	if err := n.rename(key, "stale"); !errors.Is(err, fault.ErrFenced) {
		t.Errorf("error = %v", err)
	}
	check(t, n.rename(key, "claimed anew"))
	if found, _ := n.store.Thread(t.Context(), key); found.GetName() != "claimed anew" || found.GetLastSeq() != 2 {
		t.Errorf("thread = %v", found)
	}
}

func TestAnUnloadedThreadIsAmendedAndDeletedWithoutItsHistory(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	draft := n.draft(false)
	log := thread.NewLog(draft.Key, time.Now)
	log.Create(&spindlev1.Thread{})
	batch, _ := log.Take()
	_, err := n.store.CreateThread(t.Context(), store.NewThread{Key: draft.Key, Batch: batch, Reservation: draft.Reservation})
	check(t, err)
	n.sql(n.connect(), "UPDATE orchestrator.events SET payload = 'damaged'")

	check(t, n.Amend(t.Context(), draft.Key, func(log *thread.Log) error {
		log.Update(&spindlev1.ThreadUpdated{Name: new("renamed"), Archived: new(true)})
		return nil
	}))
	found, err := n.store.Thread(t.Context(), draft.Key)
	if err != nil || found.GetName() != "renamed" || found.GetState() != spindlev1.ThreadState_THREAD_STATE_ARCHIVED || found.GetLastSeq() != 2 || n.Loaded() != 0 {
		t.Errorf("thread = %v (%v), with %d loaded", found, err, n.Loaded())
	}
	_, err = n.Delete(t.Context(), draft.Key, nil)
	check(t, err)
	if _, err := n.store.Thread(t.Context(), draft.Key); !fault.Is(err, fault.KindNotFound) {
		t.Errorf("after deleting: %v", err)
	}
}

func TestOnlyTheLatestThreadsWithNoTurnStayLoaded(t *testing.T) {
	captest.Cap(t)
	n := newNode(t)
	first := n.create(false)
	var creations sync.WaitGroup
	for range 10 {
		creations.Go(func() {
			for range 101 {
				n.create(false)
			}
		})
	}
	creations.Wait()
	for n.Loaded() > 1000 {
		time.Sleep(time.Millisecond)
	}
	var free bool
	check(t, n.connect().QueryRow(t.Context(), "SELECT owner IS NULL FROM orchestrator.threads WHERE id = $1", first.ID).Scan(&free))
	if !free || n.Loaded() != 1000 {
		t.Errorf("%d threads are loaded, and the first is free: %t", n.Loaded(), free)
	}
	check(t, n.rename(first, "loaded again"))
}
