package placement

import (
	"log/slog"
	"net"
	"os"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/spindle/spindle/internal/localpg/pgtest"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/roster"
	"github.com/spindle/spindle/services/orchestrator/internal/store"
)

func TestMain(m *testing.M) { os.Exit(pgtest.Run(m)) }

func TestARefusalStandsOnlyUntilTheNextAnnouncement(t *testing.T) {
	logger := slog.New(slog.DiscardHandler)
	table, err := store.Open(t.Context(), pgtest.NewDatabase(t), uuid.NewString(), time.Minute, logger)
	if err != nil {
		t.Fatal(err)
	}
	defer table.Close()
	members, err := roster.Load(t.Context(), roster.Config{Table: table, Patience: time.Hour, Logger: logger})
	if err != nil {
		t.Fatal(err)
	}
	defer members.Close()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	pool, id := NewPool(table, members, nil), uuid.New()
	announce := func(version int64) Executor {
		described := &spindlev1.Member{
			Id: id.String(), Role: spindlev1.MemberRole_MEMBER_ROLE_EXECUTOR, State: spindlev1.MemberState_MEMBER_STATE_SERVING,
			Address: listener.Addr().String(), Incarnation: "only", Capacity: 4, Load: 3,
		}
		if err := members.Announce(described, version); err != nil {
			t.Fatal(err)
		}
		e, _ := pool.Find(id)
		return e
	}
	first := announce(1)
	pool.Count(first)
	if !pool.weigh(first.Member).hasRoom() {
		t.Error("work that may have ended already fills it")
	}
	if pool.noteRefusal(first); pool.weigh(first.Member).hasRoom() {
		t.Error("it has room after a refusal")
	}
	second := announce(2)
	if pool.noteRefusal(first); !pool.weigh(second.Member).hasRoom() {
		t.Error("a refusal outlasts the announcement of a free slot")
	}
}
