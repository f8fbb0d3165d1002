package store

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"
	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"
	"pgregory.net/rapid"

	"github.com/spindle/spindle/internal/captest"
	"github.com/spindle/spindle/internal/localpg/pgtest"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/metadata/internal/stats"
)

// epoch is a Sunday, two days before a month ends.
var epoch = time.Date(2026, time.August, 30, 0, 0, 0, 0, time.UTC)

const history = 4 * 24 * time.Hour

// A books is a store, with a plain record of what it has been given.
type books struct {
	*Store
	t       *testing.T
	tenants map[string]string // Names, by id.
	facts   []*spindlev1.TurnFact
	random  *rand.Rand
}

func check(t rapid.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newBooks(t *testing.T) *books {
	s, err := Open(t.Context(), pgtest.NewDatabase(t))
	check(t, err)
	t.Cleanup(s.Close)
	b := &books{Store: s, t: t, tenants: map[string]string{}, random: rand.New(rand.NewPCG(1, 2))} //nolint:gosec // The same facts each time.
	for _, name := range []string{"red", "blue"} {
		tenant, err := s.CreateTenant(t.Context(), name, nil, []byte(name))
		check(t, err)
		b.tenants[tenant.GetId()] = name
	}
	return b
}

func (b *books) tenant(name string) uuid.NullUUID {
	for id, known := range b.tenants {
		if known == name {
			return uuid.NullUUID{UUID: uuid.MustParse(id), Valid: true}
		}
	}
	return uuid.NullUUID{}
}

func (b *books) invent(count int, within time.Duration) []*spindlev1.TurnFact {
	pick := func(of ...string) string { return of[b.random.IntN(len(of))] }
	for range count {
		end := timestamppb.New(epoch.Add(time.Duration(b.random.Int64N(int64(within))).Truncate(10 * time.Minute)))
		fact := &spindlev1.TurnFact{
			TurnId: uuid.NewString(), ThreadId: uuid.NewString(), TenantId: b.tenant(pick("red", "blue")).UUID.String(), StartTime: end, EndTime: end,
			Agent: pick("", "fixer"), Model: pick("large", "sm\x00all"), Status: spindlev1.TurnStatus_TURN_STATUS_COMPLETED + spindlev1.TurnStatus(b.random.IntN(2)),
			Labels:  map[string]string{pick("team", "team", "other"): pick("", "a", "b\x00"), "repo": pick("a", "z")},
			Profile: &spindlev1.Profile{DurationMs: b.random.Int64N(1 << b.random.IntN(24))}, Spend: &spindlev1.Spend{NanoUsd: b.random.Int64N(1e9)},
		}
		for _, tool := range []string{"exec", "patch"} {
			if b.random.IntN(2) == 0 {
				fact.Tools = append(fact.Tools, &spindlev1.ToolUsage{Name: tool, Calls: 1 + b.random.Int32N(9)})
			}
		}
		b.facts = append(b.facts, fact)
	}
	return b.facts[len(b.facts)-count:]
}

func (b *books) deliver(facts ...*spindlev1.TurnFact) error {
	var batch Batch
	for _, fact := range facts {
		payload, err := proto.Marshal(fact)
		if err := cmp.Or(err, batch.Add(payload)); err != nil {
			return err
		}
	}
	return b.AddFacts(b.t.Context(), &batch)
}

func (b *books) ask(request *spindlev1.GetStatsRequest) (*spindlev1.Stats, error) {
	query, err := stats.Parse(request)
	if err != nil {
		return nil, err
	}
	return b.Stats(b.t.Context(), b.tenant(request.GetTenant()), query)
}

// A tally is a row, counted one turn at a time.
type tally struct {
	durations   []int64
	cost, calls int64
}

func (y tally) with(fact *spindlev1.TurnFact, tools ...*spindlev1.ToolUsage) tally {
	y.durations, y.cost = append(y.durations, fact.GetProfile().GetDurationMs()), y.cost+fact.GetSpend().GetNanoUsd()
	for _, tool := range tools {
		y.calls += int64(tool.GetCalls())
	}
	return y
}

func (y tally) check(t rapid.TB, row string, got *spindlev1.Measures) {
	if got.GetTurns() != int64(len(y.durations)) || got.GetNanoUsd().GetSum() != y.cost || got.GetToolCalls().GetSum() != y.calls {
		t.Fatalf("%q has %d turns, cost %d and %d calls, want %d, %d and %d",
			row, got.GetTurns(), got.GetNanoUsd().GetSum(), got.GetToolCalls().GetSum(), len(y.durations), y.cost, y.calls)
	}
	slices.Sort(y.durations)
	d := got.GetDurationMs()
	for percent, estimate := range map[int]int64{50: d.GetP50(), 90: d.GetP90(), 95: d.GetP95(), 99: d.GetP99(), 100: d.GetMax()} {
		if rank := (len(y.durations)*percent + 99) / 100; rank > 0 && math.Abs(float64(estimate-y.durations[rank-1])) > 0.016*float64(y.durations[rank-1]) {
			t.Fatalf("%q has a p%d of %d, and exactly %d", row, percent, estimate, y.durations[rank-1])
		}
	}
}

func startOf(interval spindlev1.StatsInterval, at time.Time) int64 {
	year, month, day := at.Date()
	return [...]time.Time{
		time.Unix(0, 0),
		time.Date(year, month, day, at.Hour(), at.Minute(), 0, 0, time.UTC),
		time.Date(year, month, day, at.Hour(), 0, 0, 0, time.UTC),
		time.Date(year, month, day, 0, 0, 0, 0, time.UTC),
		time.Date(year, month, day-(int(at.Weekday())+6)%7, 0, 0, 0, 0, time.UTC),
		time.Date(year, month, 1, 0, 0, 0, 0, time.UTC),
	}[interval].Unix()
}

// place names a turn's row, and reports whether it is in one.
func (b *books) place(request *spindlev1.GetStatsRequest, fact *spindlev1.TurnFact, tool string) (string, bool) {
	values := map[string]string{
		"tenant": b.tenants[fact.GetTenantId()], "agent": fact.GetAgent(), "model": fact.GetModel(), "tool": tool,
		"outcome": strings.ToLower(fact.GetStatus().String()[len("TURN_STATUS_"):]), "label:team": fact.GetLabels()["team"], "label:repo": fact.GetLabels()["repo"],
	}
	end, group := fact.GetEndTime().AsTime(), []string{}
	for _, dimension := range request.GetGroupBy() {
		group = append(group, values[dimension])
	}
	fails := func(condition string) bool {
		dimension, value, _ := strings.Cut(condition, "=")
		return values[dimension] != value
	}
	return fmt.Sprintf("%d %q", startOf(request.GetInterval(), end), group),
		!slices.ContainsFunc(request.GetWhere(), fails) && values["tenant"] != "" && cmp.Or(request.GetTenant(), values["tenant"]) == values["tenant"] &&
			!end.Before(request.GetSince().AsTime()) && (request.GetUntil() == nil || end.Before(request.GetUntil().AsTime()))
}

func (b *books) count(request *spindlev1.GetStatsRequest) (rows map[string]tally, total tally) {
	rows = map[string]tally{}
	oneTool := slices.ContainsFunc(request.GetWhere(), func(c string) bool { return strings.HasPrefix(c, "tool=") })
	for _, fact := range b.facts {
		if row, in := b.place(request, fact, ""); in && !oneTool {
			if total = total.with(fact, fact.GetTools()...); !slices.Contains(request.GetGroupBy(), "tool") {
				rows[row] = rows[row].with(fact, fact.GetTools()...)
				continue
			}
		}
		tools := fact.GetTools()
		if len(tools) == 0 {
			tools = []*spindlev1.ToolUsage{nil}
		}
		for _, tool := range tools {
			if row, in := b.place(request, fact, tool.GetName()); in {
				if rows[row] = rows[row].with(fact, tool); oneTool {
					total = total.with(fact, tool)
				}
			}
		}
	}
	return rows, total
}

func (b *books) verify(t rapid.TB, request *spindlev1.GetStatsRequest) {
	got, err := b.ask(request)
	check(t, err)
	rows, total := b.count(request)
	total.check(t, "total", got.GetTotal())
	for _, row := range got.GetRows() {
		name := fmt.Sprintf("%d %q", row.GetTime().GetSeconds(), row.GetGroup())
		rows[name].check(t, name, row.GetMeasures())
		delete(rows, name)
	}
	if len(rows) > 0 {
		t.Fatalf("these rows are missing: %q", slices.Collect(maps.Keys(rows)))
	}
}

func drawRequest(t *rapid.T) *spindlev1.GetStatsRequest {
	dimensionOf := func(condition string) string { return strings.Split(condition, "=")[0] }
	request := &spindlev1.GetStatsRequest{
		Tenant:   rapid.SampledFrom([]string{"", "red"}).Draw(t, "tenant"),
		Interval: rapid.SampledFrom([]spindlev1.StatsInterval{0, 3, 2, 4, 5, 1}).Draw(t, "interval"),
		GroupBy:  rapid.SliceOfNDistinct(rapid.SampledFrom([]string{"tool", "label:team", "tenant", "agent", "model", "outcome", "label:repo"}), 0, 3, rapid.ID).Draw(t, "by"),
		Where: rapid.SliceOfNDistinct(rapid.SampledFrom([]string{"agent=", "tool=exec", "label:team=a", "label:team=", "tool=", "outcome=failed", "model=large"}), 0, 2,
			dimensionOf).Draw(t, "where"),
	}
	since := epoch.Add(time.Duration(rapid.IntRange(-3, 200).Draw(t, "since")) * 20 * time.Minute)
	if request.Since = timestamppb.New(since); rapid.Bool().Draw(t, "ends") {
		request.Until = timestamppb.New(since.Add(history - time.Duration(rapid.IntRange(0, 287).Draw(t, "shorter"))*20*time.Minute))
	}
	return request
}

func TestStatsAreThoseOfTheFactsWhateverIsLateRepeatedOrSummedUp(t *testing.T) {
	captest.Lower(t, &cellsInMemory, 40)
	b := newBooks(t)
	check(t, b.deliver(b.invent(300, history)...))
	rapid.Check(t, func(rt *rapid.T) {
		switch rapid.IntRange(0, 3).Draw(rt, "step") {
		case 0:
			check(rt, b.SumUp(t.Context(), epoch.Add(history-time.Duration(rapid.IntRange(0, 48).Draw(rt, "lag"))*time.Hour)))
		case 1:
			check(rt, b.deliver(append(b.facts[:9:9], b.invent(2, history)...)...))
		}
		for range 3 {
			b.verify(rt, drawRequest(rt))
		}
	})

	// Once all is summed up, whole hours need no fact.
	check(t, b.SumUp(t.Context(), epoch.Add(history)))
	_, err := b.pool.Exec(t.Context(), "DELETE FROM metadata.facts")
	check(t, err)
	for _, by := range []string{"model", "tool", "label:team"} {
		b.verify(t, &spindlev1.GetStatsRequest{Since: timestamppb.New(epoch.Add(time.Hour)), GroupBy: []string{by}})
	}
}

func TestNoFactIsLostOrDoubledWhileReplicasSumItsHourUp(t *testing.T) {
	b := newBooks(t)
	facts := b.invent(60, 2*time.Hour)
	var replicas errgroup.Group
	for range 3 {
		replicas.Go(func() (err error) {
			for batch := range slices.Chunk(facts, 3) {
				err = errors.Join(err, b.deliver(batch...), b.SumUp(t.Context(), epoch.Add(history)))
			}
			return err
		})
	}
	check(t, replicas.Wait())
	b.verify(t, &spindlev1.GetStatsRequest{GroupBy: []string{"tool"}})
}

func TestADeletedTenantLeavesTheStatsAtOnceAndItsCellsWithThePurge(t *testing.T) {
	b := newBooks(t)
	check(t, b.deliver(b.invent(40, 3*time.Hour)...))
	check(t, b.SumUp(t.Context(), epoch.Add(time.Hour)))
	red := b.tenant("red").UUID
	check(t, b.DeleteTenant(t.Context(), red))
	delete(b.tenants, red.String())
	b.verify(t, &spindlev1.GetStatsRequest{GroupBy: []string{"tenant"}})
	check(t, b.FinishPurge(t.Context(), red))
	var left int
	check(t, b.pool.QueryRow(t.Context(), "SELECT count(*) FROM metadata.cells WHERE tenant_id = $1", red).Scan(&left))
	if left > 0 {
		t.Errorf("%d cells are left", left)
	}
}

func TestStatsPastTheirLimitsAreRefused(t *testing.T) {
	captest.Cap(t)
	b := newBooks(t)
	for i, fact := range b.invent(10_001, time.Hour) {
		fact.Labels["ticket"] = fmt.Sprint(i)
	}
	expect := func(want string, request *spindlev1.GetStatsRequest) {
		t.Helper()
		if _, err := b.ask(request); (err == nil) != (want == "") || !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%v: got %v, want %q", request, err, want)
		}
	}
	byTicket, byMinute := &spindlev1.GetStatsRequest{GroupBy: []string{"label:ticket"}}, &spindlev1.GetStatsRequest{Interval: spindlev1.StatsInterval_STATS_INTERVAL_MINUTE}
	captest.Lower(t, &maxSingleFacts, 10_000)
	captest.Lower(t, &statsTimeout, captest.Time)
	check(t, b.deliver(b.facts[1:]...))
	expect("", byTicket)
	expect("", byMinute)
	check(t, b.deliver(b.facts[0]))
	expect("over 10,000 rows", byTicket)
	expect("over 10,000 turns", byMinute)
	expect("over 10,000 turns", &spindlev1.GetStatsRequest{GroupBy: []string{"tool"}, Where: []string{"label:team=a"}})
	captest.Lower(t, &statsTimeout, time.Nanosecond)
	expect("take a shorter period", &spindlev1.GetStatsRequest{})
}
