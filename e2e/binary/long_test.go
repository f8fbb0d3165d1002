package binary_test

import (
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/spindle/spindle/e2e/rig"
	"github.com/spindle/spindle/internal/scripted"
)

// storedBy returns the rows that a dev's orchestrator has, and their bytes.
func storedBy(b *testing.B, user *rig.User) (rows, bytes float64) {
	conn, err := pgx.Connect(b.Context(), "user=spindle dbname=postgres host="+user.Path("data/spindle.data/postgres/data"))
	must(b, err)
	defer conn.Close(b.Context())
	listed, _ := conn.Query(b.Context(), "SELECT tablename FROM pg_tables WHERE schemaname = 'orchestrator'")
	tables, err := pgx.CollectRows(listed, pgx.RowTo[string])
	must(b, err)
	for _, table := range tables {
		var count, size float64
		query := "SELECT count(*), coalesce(sum(pg_column_size(t.*)), 0) FROM " + pgx.Identifier{"orchestrator", table}.Sanitize() + " t"
		must(b, conn.QueryRow(b.Context(), query).Scan(&count, &size))
		rows, bytes = rows+count, bytes+size
	}
	return rows, bytes
}

// BenchmarkAThreadOfTenThousandItems reports what ten forks store, and how long the first input after a restart takes.
func BenchmarkAThreadOfTenThousandItems(b *testing.B) {
	const turns, itemsInTurn, forks = 50, 200, 10
	user := rig.NewUser(b)
	user.UseModel(&scripted.Server{Respond: func(r *scripted.Request) (reply scripted.Reply) {
		if r.UserText() != "grow" {
			return scripted.Reply{scripted.Text("Short.")}
		}
		for i := range itemsInTurn - 1 {
			reply = append(reply, scripted.Text(fmt.Sprint("This is one of very many messages, number ", i)))
		}
		return reply
	}})
	dev := user.Dev()
	thread := newWeb(b, dev.Address, dev.Key).create(`{"settings": {"model_context_window": 10000000}}`)
	for range turns {
		thread.await(thread.submit(saying("grow")))
	}
	if strings.Contains(thread.events(), "COMPACTION_REASON_CONTEXT_LIMIT") {
		b.Fatal("the thread was compacted unasked")
	}
	resume := func(name string) {
		var accepted, answered time.Duration
		for range b.N {
			dev.Signal(syscall.SIGTERM)
			dev.Wait()
			dev = user.Dev()
			thread.web = newWeb(b, dev.Address, dev.Key)
			warm := thread.create("{}")
			warm.await(warm.submit(saying("warm")))
			began := time.Now()
			turnID := thread.submit(saying("again"))
			accepted += time.Since(began)
			thread.await(turnID)
			answered += time.Since(began)
		}
		b.ReportMetric(accepted.Seconds()*1000/float64(b.N), name+"-accepted-ms")
		b.ReportMetric(answered.Seconds()*1000/float64(b.N), name+"-answered-ms")
	}
	resume("whole")

	rowsBefore, bytesBefore := storedBy(b, user)
	began := time.Now()
	for range forks {
		thread.fork()
	}
	b.ReportMetric(time.Since(began).Seconds()*1000, "forks-ms")
	rows, bytes := storedBy(b, user)
	b.ReportMetric(rows-rowsBefore, "forks-rows")
	b.ReportMetric(bytes-bytesBefore, "forks-bytes")
	b.ReportMetric(bytesBefore, "parent-bytes")

	thread.await(thread.submit(`{"input": {"compact": {}}}`))
	resume("compacted")
	b.ReportMetric(0, "ns/op")
}
