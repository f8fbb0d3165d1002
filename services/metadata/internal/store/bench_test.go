package store_test

import (
	"context"
	"encoding/hex"
	"flag"
	"fmt"
	"log/slog"
	"math"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"
	"github.com/nats-io/nats.go/jetstream"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/spindle/spindle/internal/facts"
	"github.com/spindle/spindle/internal/localpg"
	"github.com/spindle/spindle/internal/natstest"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/metadata/internal/ingest"
	"github.com/spindle/spindle/services/metadata/internal/stats"
	"github.com/spindle/spindle/services/metadata/internal/store"
)

var days = flag.Int("days", 2, "how many days of facts BenchmarkAnalytics stores: 30 have ten million")

const (
	factsPerDay = 333_334
	backlog     = 100_000
)

var monthStart = time.Date(2026, time.June, 1, 0, 0, 0, 0, time.UTC)

func must[T any](value T, err error) func(*testing.B) T {
	return func(b *testing.B) T {
		b.Helper()
		if err != nil {
			b.Fatal(err)
		}
		return value
	}
}

// A company has 20 tenants of 3 agents and 3 teams each, 2 models, 5 tools, and 4 ways for a turn to end. All vary independently.
type company struct {
	*store.Store
	*rand.Rand
	url     string
	tenants []uuid.UUID
}

func newCompany(b *testing.B) *company {
	server := must(localpg.Start(b.Context(), b.TempDir()))(b) // Unlike the tests' own, it waits for the disk.
	b.Cleanup(func() { must(0, server.Stop())(b) })
	c := &company{url: server.URL("postgres"), Rand: rand.New(rand.NewPCG(1, 2))} //nolint:gosec // The same facts each time.
	c.Store = must(store.Open(b.Context(), c.url))(b)
	b.Cleanup(c.Close)
	for i := range 20 {
		c.tenants = append(c.tenants, uuid.MustParse(must(c.CreateTenant(b.Context(), fmt.Sprint("tenant-", i), nil, []byte{1}))(b).GetId()))
	}
	return c
}

// around draws from a log-normal distribution, whose p99 is ten times its median.
func (c *company) around(median float64) int64 { return int64(median * math.Exp(c.NormFloat64())) }

func (c *company) pick(of ...string) string { return of[c.IntN(len(of))] }

func (c *company) turn(day, number int) (id, tenant uuid.UUID, end time.Time, payload []byte, err error) {
	id, tenant, end = uuid.Must(uuid.NewV7()), c.tenants[c.IntN(len(c.tenants))], monthStart.AddDate(0, 0, day).Add(time.Duration(number)*(24*time.Hour/factsPerDay))
	p := &spindlev1.Profile{
		BeforeFirstSamplingMs: c.around(30), SamplingMs: c.around(20_000), ToolBlockingMs: c.around(8000), BetweenSamplingOverheadMs: c.around(15), AfterLastSamplingMs: c.around(10),
		TimeToFirstTokenMs: new(c.around(900)), TimeToFirstMessageMs: new(c.around(6000)), QueueWaitMs: c.around(3), SamplingRequestCount: int32(1 + c.around(6)),
	}
	p.DurationMs = p.GetBeforeFirstSamplingMs() + p.GetSamplingMs() + p.GetToolBlockingMs() + p.GetBetweenSamplingOverheadMs() + p.GetAfterLastSamplingMs()
	input, output := c.around(80_000), c.around(2000)
	fact := &spindlev1.TurnFact{
		TurnId: id.String(), ThreadId: id.String(), TenantId: tenant.String(), TraceId: hex.EncodeToString(id[:]), Labels: map[string]string{"team": c.pick("search", "ads", "infra")},
		Agent: c.pick("fixer", "reviewer", "writer"), Model: c.pick("large", "small"), ModelProvider: "openai", Status: spindlev1.TurnStatus_TURN_STATUS_COMPLETED,
		StartTime: timestamppb.New(end.Add(-time.Minute)), EndTime: timestamppb.New(end), Profile: p, Spend: &spindlev1.Spend{Tokens: input + output, NanoUsd: 500*input + 9000*output},
		Usage: &spindlev1.Usage{InputTokens: input, CachedInputTokens: input * 4 / 5, OutputTokens: output, ReasoningOutputTokens: output / 2, TotalTokens: input + output},
	}
	if luck := c.IntN(100); luck < 4 {
		fact.Status = spindlev1.TurnStatus_TURN_STATUS_INTERRUPTED
	} else if luck < 8 {
		fact.Status, fact.ErrorCode = spindlev1.TurnStatus_TURN_STATUS_FAILED, spindlev1.ErrorCode_ERROR_CODE_PROVIDER_UNAVAILABLE+spindlev1.ErrorCode(luck%2)
	}
	for _, tool := range []string{"exec_command", c.pick("apply_patch", "write_stdin", "update_plan", "view_image")} {
		fact.Tools = append(fact.Tools, &spindlev1.ToolUsage{Name: tool, Calls: int32(1 + c.around(3)), DurationMs: c.around(4000)})
	}
	payload, err = proto.Marshal(fact)
	return id, tenant, end, payload, err
}

// fill stores each day's facts and sums them up, but for the last hour, which is still under way.
func (c *company) fill(b *testing.B) {
	ctx := b.Context()
	conn := must(pgx.Connect(ctx, c.url))(b)
	defer conn.Close(ctx)
	for day := range *days {
		must(conn.CopyFrom(ctx, pgx.Identifier{"metadata", "facts"}, []string{"turn_id", "tenant_id", "thread_id", "start_time", "end_time", "payload"},
			pgx.CopyFromSlice(factsPerDay, func(i int) ([]any, error) {
				id, tenant, end, payload, err := c.turn(day, i)
				return []any{[16]byte(id), [16]byte(tenant), [16]byte(id), end, end, payload}, err
			})))(b)
		began := time.Now()
		must(0, c.SumUp(ctx, monthStart.AddDate(0, 0, day+1).Add(-time.Minute)))(b)
		fmt.Printf("day %d of %d was summed up in %s\n", day+1, *days, time.Since(began).Round(time.Millisecond))
	}
	must(conn.Exec(ctx, "ANALYZE; CHECKPOINT"))(b)
	var sizes string
	must(0, conn.QueryRow(ctx, `SELECT format('%s facts take %s, and %s cells %s', (SELECT count(*) FROM metadata.facts), pg_size_pretty(pg_total_relation_size('metadata.facts')),
		count(*), pg_size_pretty(pg_total_relation_size('metadata.cells'))) FROM metadata.cells`).Scan(&sizes))(b)
	fmt.Println(sizes)
}

// ask covers the dearest kind of period: at each end it has an hour of single facts, and 23 single hours.
func (c *company) ask(b *testing.B, tenant uuid.NullUUID, request *spindlev1.GetStatsRequest) {
	request.Since = timestamppb.New(monthStart.Add(time.Minute))
	query := must(stats.Parse(request))(b)
	var turns int64
	for b.Loop() {
		turns = must(c.Stats(b.Context(), tenant, query))(b).GetTotal().GetTurns()
	}
	const inTheFirstMinute = factsPerDay/(24*60) + 1
	if want := int64(*days*factsPerDay - inTheFirstMinute); turns == 0 || !tenant.Valid && turns != want {
		b.Fatalf("it counts %d turns, of %d", turns, want)
	}
	b.ReportMetric(float64(b.Elapsed().Milliseconds())/float64(b.N), "ms/query")
}

// publishBacklog returns the sequence number of its last fact.
func (c *company) publishBacklog(b *testing.B, js jetstream.JetStream) uint64 {
	must(0, facts.EnsureStream(b.Context(), js))(b)
	for i := 1; i <= backlog; i++ {
		_, tenant, _, payload, err := c.turn(*days, i)
		must(js.PublishAsync(facts.Subject(tenant.String()), must(payload, err)(b)))(b)
		if i%1000 == 0 {
			<-js.PublishAsyncComplete()
		}
	}
	return must(js.Stream(b.Context(), facts.Stream))(b).CachedInfo().State.LastSeq
}

// takeBacklog runs one replica's ingest until it has acknowledged a fact and all before it.
func (c *company) takeBacklog(ctx context.Context, js jetstream.JetStream, last uint64) {
	var ingesting sync.WaitGroup
	defer ingesting.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	ingesting.Go(func() { ingest.Run(ctx, js, c.Store, slog.Default()) })
	for stored := uint64(0); stored < last; time.Sleep(20 * time.Millisecond) {
		if consumer, err := js.Consumer(ctx, facts.Stream, facts.Consumer); err == nil {
			stored = consumer.CachedInfo().AckFloor.Stream
		}
	}
}

func (c *company) measureIngest(b *testing.B) {
	js := must(facts.Connect(natstest.Start(b), "", "bench"))(b)
	defer js.Conn().Close()
	for b.Loop() {
		b.StopTimer()
		last := c.publishBacklog(b, js)
		b.StartTimer()
		c.takeBacklog(b.Context(), js, last)
	}
	b.ReportMetric(float64(b.N*backlog)/b.Elapsed().Seconds(), "facts/s")
	next := must(stats.Parse(&spindlev1.GetStatsRequest{Since: timestamppb.New(monthStart.AddDate(0, 0, *days))}))(b)
	if turns := must(c.Stats(b.Context(), uuid.NullUUID{}, next))(b).GetTotal().GetTurns(); turns != int64(b.N*backlog) {
		b.Fatalf("%d of %d facts are stored", turns, b.N*backlog)
	}
}

// BenchmarkAnalytics is `make bench-analytics`.
func BenchmarkAnalytics(b *testing.B) {
	c := newCompany(b)
	c.fill(b)
	for _, scope := range []struct {
		name   string
		tenant uuid.NullUUID
	}{{name: "everyone"}, {"one", uuid.NullUUID{UUID: c.tenants[0], Valid: true}}} {
		b.Run(scope.name+"/overview", func(b *testing.B) {
			if c.ask(b, scope.tenant, &spindlev1.GetStatsRequest{}); b.Elapsed() >= time.Duration(b.N)*time.Second {
				b.Error("the target is under a second")
			}
		})
		b.Run(scope.name+"/per-day", func(b *testing.B) {
			c.ask(b, scope.tenant, &spindlev1.GetStatsRequest{Interval: spindlev1.StatsInterval_STATS_INTERVAL_DAY})
		})
		for _, by := range []string{"tenant", "model", "tool", "label:team"} {
			b.Run(scope.name+"/by-"+by, func(b *testing.B) { c.ask(b, scope.tenant, &spindlev1.GetStatsRequest{GroupBy: []string{by}}) })
		}
	}
	b.Run("ingest", c.measureIngest)
}
