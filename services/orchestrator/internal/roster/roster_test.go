package roster_test

import (
	"context"
	"log/slog"
	"net"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/spindle/spindle/internal/localpg/pgtest"
	"github.com/spindle/spindle/internal/rpc"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/roster"
	"github.com/spindle/spindle/services/orchestrator/internal/store"
)

func TestMain(m *testing.M) { os.Exit(pgtest.Run(m)) }

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newNode(t *testing.T, url string) *roster.Roster {
	logger := slog.New(slog.NewTextHandler(t.Output(), nil))
	table, err := store.Open(t.Context(), url, uuid.NewString(), time.Minute, logger)
	check(t, err)
	t.Cleanup(table.Close)
	r, err := roster.Load(t.Context(), roster.Config{Table: table, Patience: 500 * time.Millisecond, Logger: logger})
	check(t, err)
	t.Cleanup(r.Close)
	var running sync.WaitGroup
	running.Go(func() { r.Run(t.Context()) })
	t.Cleanup(running.Wait)
	return r
}

func await(t *testing.T, r *roster.Roster, id uuid.UUID, holds func(roster.Member) bool) roster.Member {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	for {
		changed := r.Changed()
		m, found := r.Find(id)
		if found && holds(m) {
			return m
		}
		select {
		case <-changed:
		case <-ctx.Done():
			t.Fatalf("the member is still %v", m.Member)
		}
	}
}

func serve(t *testing.T, id uuid.UUID, address string) (string, func()) {
	listener, err := net.Listen("tcp", address)
	check(t, err)
	server := rpc.Mesh{}.NewMemberServer(id.String())
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	return listener.Addr().String(), server.Stop
}

func TestAMemberIsSharedLostFoundAndReplaced(t *testing.T) {
	url, id := pgtest.NewDatabase(t), uuid.New()
	told, other := newNode(t, url), newNode(t, url)
	address, stop := serve(t, id, "127.79.0.1:0")
	announce := func(version int64, incarnation string, state spindlev1.MemberState) {
		check(t, told.Announce(&spindlev1.Member{
			Id: id.String(), Role: spindlev1.MemberRole_MEMBER_ROLE_EXECUTOR, Address: address, Incarnation: incarnation, State: state,
		}, version))
	}
	reachable := func(m roster.Member) bool { return m.Reachable }
	announce(1, "first", spindlev1.MemberState_MEMBER_STATE_SERVING)
	first := await(t, other, id, reachable)

	stop()
	_, stop = serve(t, uuid.New(), address) // Another member has its address.
	await(t, other, id, func(m roster.Member) bool { return m.GetState() == spindlev1.MemberState_MEMBER_STATE_LOST })
	stop()
	serve(t, id, address)
	back := await(t, other, id, reachable)
	if first.Life.Err() == nil || back.Life.Err() != nil || back.GetState() != spindlev1.MemberState_MEMBER_STATE_SERVING {
		t.Errorf("it came back as %v, and its lives ended with %v and %v", back.GetState(), first.Life.Err(), back.Life.Err())
	}

	announce(3, "second", spindlev1.MemberState_MEMBER_STATE_SERVING)
	announce(2, "first", spindlev1.MemberState_MEMBER_STATE_STOPPED) // It was held up.
	second := await(t, other, id, func(m roster.Member) bool { return m.GetIncarnation() == "second" })
	if back.Life.Err() == nil || second.Life.Err() != nil {
		t.Errorf("after a restart, its lives ended with %v and %v", back.Life.Err(), second.Life.Err())
	}
	announce(4, "second", spindlev1.MemberState_MEMBER_STATE_STOPPED)
	await(t, other, id, func(m roster.Member) bool { return m.Life.Err() != nil })
	if m, found := newNode(t, url).Find(id); !found || m.Reachable || m.GetState() != spindlev1.MemberState_MEMBER_STATE_STOPPED {
		t.Errorf("a new node sees %v", m.Member)
	}
}
