package api_test

import (
	"cmp"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/spindle/spindle/internal/captest"
	"github.com/spindle/spindle/internal/config"
	"github.com/spindle/spindle/internal/scripted"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

const (
	budgetExceeded = spindlev1.ErrorCode_ERROR_CODE_BUDGET_EXCEEDED
	// What a token costs at the prices of priced, in billionths of a dollar.
	inputNanos, outputNanos = 2000, 10_000
)

func priced(p *config.Provider) {
	p.Models = map[string]config.Model{"gpt-5.5": {Prices: &config.Prices{Input: 2, Output: 10}}}
}

// A meter is a provider's own account. Its model writes as much as it wants to, or as it may.
type meter struct{ tokens, nanos atomic.Int64 }

func outputBound(r *scripted.Request) int {
	return int(cmp.Or(r.Field("max_output_tokens").Int(), r.Field("max_tokens").Int(), r.Field("max_completion_tokens").Int(), 1<<30))
}

func (m *meter) bill(r *scripted.Request, wanted int, parts ...scripted.Part) reply {
	used := scripted.Tokens{Input: r.Tokens(), Output: min(wanted, outputBound(r))}
	m.tokens.Add(int64(used.Input + used.Output))
	m.nanos.Add(int64(used.Input*inputNanos + used.Output*outputNanos))
	if used.Output < wanted {
		parts = reply{scripted.Delta("and so on"), scripted.Incomplete("max_output_tokens")}
	}
	return append(reply{scripted.Usage(used)}, parts...)
}

func (m *meter) spend() *spindlev1.Spend {
	return &spindlev1.Spend{Tokens: m.tokens.Load(), NanoUsd: m.nanos.Load()}
}

func (c caller) usage() *spindlev1.TenantUsage {
	c.tb.Helper()
	return must(spindlev1.NewUsageServiceClient(c.conn).GetUsage(c.tb.Context(), &spindlev1.GetUsageRequest{}))(c.tb)
}

func (c chat) budget() *spindlev1.BudgetUsage {
	c.tb.Helper()
	return must(spindlev1.NewUsageServiceClient(c.conn).GetThreadUsage(c.tb.Context(), &spindlev1.GetThreadUsageRequest{ThreadId: c.id}))(c.tb)
}

// talk makes a thread that has no environment.
func (c caller) talk(settings *spindlev1.Settings) chat {
	c.tb.Helper()
	return c.create(&spindlev1.CreateThreadRequest{NoEnvironment: true, Settings: settings})
}

func limited(limits *spindlev1.Limits) *spindlev1.Settings {
	return &spindlev1.Settings{Limits: limits}
}

func (c chat) failsWith(turnID string, code spindlev1.ErrorCode, mentions ...string) *spindlev1.Turn {
	c.tb.Helper()
	turn := c.await(turnID, failed)
	equal(c.tb, "the code", turn.GetError().GetCode(), code)
	contains(c.tb, turn.GetError().GetMessage(), mentions...)
	return turn
}

// race runs a turn in each of n new threads at once, spread over the callers.
func race(t *testing.T, n int, text string, callers ...caller) ([]chat, []*spindlev1.Turn) {
	threads, turns := make([]chat, n), make([]*spindlev1.Turn, n)
	for i := range threads {
		threads[i] = callers[i%len(callers)].talk(nil)
	}
	var racers sync.WaitGroup
	for i, thread := range threads {
		racers.Go(func() {
			routing, err := thread.threads.SubmitInput(t.Context(), &spindlev1.SubmitInputRequest{ThreadId: thread.id, Input: say(text)})
			if err == nil {
				turns[i], err = thread.threads.GetTurn(t.Context(), &spindlev1.GetTurnRequest{ThreadId: thread.id, TurnId: routing.GetTurnId(), Wait: durationpb.New(2 * patience)})
			}
			if err != nil {
				t.Error(err)
			}
		})
	}
	racers.Wait()
	return threads, turns
}

func TestAHundredTurnsRacingOnTwoNodesEndWithinTheirBudget(t *testing.T) {
	t.Parallel()
	meters := map[string]*meter{"tokens": {}, "money": {}}
	c := newCluster(t, func(r *scripted.Request) reply { return meters[r.UserText()].bill(r, 6000, done...) }, options{provider: priced})
	other := c.addOrchestrator()
	for name, budget := range map[string]*spindlev1.TenantBudget{"tokens": {Tokens: 300_000}, "money": {Usd: 2, Period: spindlev1.BudgetPeriod_BUDGET_PERIOD_TOTAL}} {
		team := c.team(&spindlev1.Allowance{Budget: budget})
		threads, turns := race(t, 100, name, team.caller, newCaller(t, other.address, team.key))

		billed, charged, stopped := meters[name].spend(), &spindlev1.Spend{}, -1
		for i, turn := range turns {
			charged.Tokens, charged.NanoUsd = charged.GetTokens()+turn.GetSpend().GetTokens(), charged.GetNanoUsd()+turn.GetSpend().GetNanoUsd()
			if turn.GetStatus() != completed {
				threads[i].failsWith(turn.GetId(), budgetExceeded, "the tenant's budget", "raised")
				stopped = i - i%2
			}
		}
		used := float64(billed.GetTokens()) / float64(budget.GetTokens())
		if name == "money" {
			used = float64(billed.GetNanoUsd()) / 1e9 / budget.GetUsd()
		}
		if used > 1 || used < 0.9 || stopped < 0 {
			t.Fatalf("%s: the provider billed %v, which is %.3f of the budget", name, billed, used)
		}
		equal(t, "the turns' spend", charged, billed)
		equal(t, "the ledger", team.usage().GetBudget().GetSpent(), billed)
		equal(t, "what is still reserved", team.usage().GetBudget().GetReserved(), &spindlev1.Spend{})

		team.allow(&spindlev1.Allowance{Budget: &spindlev1.TenantBudget{Tokens: 2 * budget.GetTokens(), Usd: 2 * budget.GetUsd()}})
		turn := threads[stopped].ask(name)
		equal(t, "the fact's spend", team.fact(turn.GetId()).GetSpend(), turn.GetSpend())
		equal(t, "the usage's cost", turn.GetUsage().GetNanoUsd(), turn.GetSpend().GetNanoUsd())
	}
}

func TestReservationsThatCrowdEachOtherWaitAndAllComplete(t *testing.T) {
	t.Parallel()
	held, release := gate()
	var m meter
	c := newCluster(t, func(r *scripted.Request) reply { return m.bill(r, 10, scripted.Hold(held), scripted.Text("done")) }, options{provider: priced})
	team := c.team(&spindlev1.Allowance{Budget: &spindlev1.TenantBudget{Tokens: 60_000}})
	first := team.talk(nil)
	firstID := first.send("go")
	c.request(0)
	waiting := map[string]chat{}
	for range 5 {
		thread := team.talk(nil)
		waiting[thread.send("go")] = thread
		eventually(t, "it to wait", func() bool { return strings.Contains(thread.get().GetWaitingForShare().GetReason(), "reserved") })
	}
	if reserved := team.usage().GetBudget().GetReserved().GetTokens(); reserved < int64(c.request(0).Tokens()+outputBound(c.request(0))) {
		t.Errorf("only %d tokens are reserved", reserved)
	}
	release()
	first.await(firstID, completed)
	for turnID, thread := range waiting {
		thread.await(turnID, completed)
	}
}

func TestATenantsBudgetStartsAgainWithItsPeriod(t *testing.T) {
	t.Parallel()
	c := newCluster(t, scripted.Echo)
	team := c.team(nil)
	thread := team.talk(nil)
	spent := thread.ask("with no budget").GetSpend()
	equal(t, "what is counted anyway", team.usage().GetBudget().GetSpent(), spent)
	c.sql(`UPDATE orchestrator.tenant_spend SET tokens = 1000000 RETURNING 1`)
	daily := &spindlev1.TenantBudget{Tokens: 1_000_000, Period: spindlev1.BudgetPeriod_BUDGET_PERIOD_DAY}
	team.allow(&spindlev1.Allowance{Budget: daily})
	end := team.usage().GetBudget().GetEndTime().AsTime()
	equal(t, "the end", end, time.Now().UTC().Truncate(24*time.Hour).Add(24*time.Hour))
	thread.failsWith(thread.send("go"), budgetExceeded, "0 of 1000000 tokens left", "starts again at "+end.Format(time.RFC3339))

	c.sql(`UPDATE orchestrator.tenant_spend SET day = day - 1 RETURNING 1`)
	thread.ask("the next day")
	daily.Period = spindlev1.BudgetPeriod_BUDGET_PERIOD_TOTAL
	team.allow(&spindlev1.Allowance{Budget: daily})
	thread.failsWith(thread.send("go"), budgetExceeded)
	equal(t, "requests", len(c.requests.Requests()), 2)
}

func TestEveryFormatsOutputIsBoundedByTheTurnsBudget(t *testing.T) {
	t.Parallel()
	captest.Cap(t)
	var m meter
	c := newCluster(t, func(r *scripted.Request) reply { return m.bill(r, 1<<20, done...) }, options{everyFormat: func(scripted.Format, *config.Provider) {}})
	for _, format := range scripted.Formats {
		before := m.tokens.Load()
		thread := c.talk(&spindlev1.Settings{ModelProvider: string(format), Limits: &spindlev1.Limits{TurnTokens: 15_000}})
		turn := thread.failsWith(thread.send("go"), budgetExceeded, "the turn's budget had room for only", "limits.turn_tokens")
		if billed := m.tokens.Load() - before; billed > 15_000 || billed != turn.GetSpend().GetTokens() {
			t.Errorf("%s: billed %d, and charged %v", format, billed, turn.GetSpend())
		}
	}
}

func TestAThreadsBudgetOutlastsARevertAndCanBeRaisedWithinItsTenantsBound(t *testing.T) {
	t.Parallel()
	var m meter
	c := newCluster(t, func(r *scripted.Request) reply { return m.bill(r, 20_000, done...) }, options{provider: priced})
	check(t, c.putPolicy(&spindlev1.Policy{Settings: limited(&spindlev1.Limits{ThreadUsd: 1})}))
	thread := c.talk(limited(&spindlev1.Limits{ThreadUsd: 0.5}))
	first := thread.ask("one")
	thread.ask("two")
	thread.failsWith(thread.send("three"), budgetExceeded, "the thread's budget", "limits.thread_usd")
	must(c.threads.RevertThread(t.Context(), &spindlev1.RevertThreadRequest{ThreadId: thread.id, Point: &spindlev1.RevertThreadRequest_LastTurnId{LastTurnId: first.GetId()}}))(t)
	thread.failsWith(thread.send("again"), budgetExceeded, "of $0.5000 left")
	equal(t, "the thread's usage", thread.budget(), &spindlev1.BudgetUsage{Limit: &spindlev1.Spend{NanoUsd: 5e8}, Spent: m.spend(), Reserved: &spindlev1.Spend{}})

	raise := func(usd float64) error {
		return second(c.threads.UpdateThread(t.Context(), &spindlev1.UpdateThreadRequest{ThreadId: thread.id, Settings: limited(&spindlev1.Limits{ThreadUsd: usd})}))
	}
	wantCode(t, raise(2), codes.InvalidArgument, "limits.thread_usd", "the tenant sets it to 1")
	check(t, raise(1))
	thread.ask("four")
}

func TestABudgetInDollarsRefusesAModelWithoutPrices(t *testing.T) {
	t.Parallel()
	c := newCluster(t, func(*scripted.Request) reply { return reply{scripted.Fail(503, "", "Down.")} }, options{provider: func(p *config.Provider) {
		p.RequestMaxRetries, p.Models = new(0), map[string]config.Model{"gpt-5.5": {Prices: &config.Prices{Input: 1, Output: 1}, FallbackModel: "gpt-5.4"}}
	}})
	thread := c.talk(limited(&spindlev1.Limits{TurnUsd: 1}))
	turn := thread.failsWith(thread.send("go"), spindlev1.ErrorCode_ERROR_CODE_CONFIGURATION, "gpt-5.4 has no prices")
	equal(t, "requests", len(c.requests.Requests()), 1)
	equal(t, "the spend of a request that was turned away", turn.GetSpend(), &spindlev1.Spend{})
}

func TestEveryRequestIsReservedAndOneWithNoUsageIsChargedThat(t *testing.T) {
	t.Parallel()
	used := scripted.Usage(scripted.Tokens{Input: 1000, Output: 10})
	c := newCluster(t, scripted.Sequence(
		reply{scripted.Status(429, http.Header{"Retry-After": {"0"}}, "")},
		reply{scripted.Delta("so far"), scripted.Cut()},
		reply{scripted.Delta("so far"), scripted.Silence()},
		reply{scripted.NoUsage(), scripted.Text("done")},
		reply{used, scripted.Text("a summary")},
		reply{scripted.Silence()},
	), options{orchestrator: shortLease})
	team := c.team(&spindlev1.Allowance{Budget: &spindlev1.TenantBudget{Tokens: 1e9}})
	thread := team.talk(nil)
	turnID := thread.send("go")
	c.request(2)
	thread.caller = newCaller(t, c.addOrchestrator().address, team.key)
	c.orchestrator.crash()
	thread.await(turnID, completed)
	thread.await(thread.submit(&spindlev1.Input{Task: &spindlev1.Input_Compact{Compact: &spindlev1.Compact{}}}, 0).GetTurnId(), completed)
	turnID = thread.send("more")
	c.request(5)
	thread.await(thread.interrupt(turnID), interrupted)

	var reserved []int64
	for _, event := range thread.follow(0, nil) {
		if reservation := event.GetSpendReserved(); reservation != nil {
			equal(t, fmt.Sprint("the bound of request ", len(reserved)), int64(outputBound(c.request(len(reserved)))), reservation.GetMaxOutputTokens())
			reserved = append(reserved, reservation.GetMost().GetTokens())
		}
	}
	if len(reserved) != 6 {
		t.Fatalf("six requests had the reservations %v", reserved)
	}
	want := &spindlev1.Spend{Tokens: reserved[1] + reserved[2] + reserved[3] + 1010 + reserved[5]}
	equal(t, "the tenant's spend", thread.usage().GetBudget().GetSpent(), want)
	equal(t, "the thread's", thread.budget(), &spindlev1.BudgetUsage{Limit: &spindlev1.Spend{}, Spent: want, Reserved: &spindlev1.Spend{}})
}
