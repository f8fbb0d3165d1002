package api_test

import (
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc/codes"

	"github.com/spindle/spindle/internal/captest"
	"github.com/spindle/spindle/internal/config"
	"github.com/spindle/spindle/internal/scripted"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

func withQuotas(quotas *spindlev1.Quotas) *spindlev1.Allowance {
	return &spindlev1.Allowance{Quotas: quotas}
}

func capacityOf(requests int) options {
	return options{provider: func(p *config.Provider) { p.MaxConcurrentRequests = requests }}
}

// A turnstile is a model whose requests end when a test says so.
type turnstile chan arrival

type arrival struct {
	text   string
	finish func()
}

func (s turnstile) respond(r *scripted.Request) reply {
	held, finish := gate()
	s <- arrival{r.UserText(), finish}
	return reply{scripted.Hold(held), scripted.Text("done")}
}

func (s turnstile) next(t *testing.T, want string) arrival {
	t.Helper()
	select {
	case got := <-s:
		if got.text != want {
			t.Fatalf("the next request is %q, want %q", got.text, want)
		}
		return got
	case <-time.After(patience):
		t.Fatalf("no request came for %q", want)
		return arrival{}
	}
}

// enqueue starts a turn that has to wait for its share.
func (c chat) enqueue(text string) (turnID string) {
	c.tb.Helper()
	turnID = c.send(text)
	eventually(c.tb, "the turn to wait", func() bool { return c.get().GetWaitingForShare() != nil })
	return turnID
}

// flood starts n turns, each in a thread of its own, spread over the callers.
func flood(tb testing.TB, n int, text string, callers ...caller) {
	tb.Helper()
	var senders errgroup.Group
	senders.SetLimit(16)
	for i := range n {
		senders.Go(func() error {
			return second(callers[i%len(callers)].threads.CreateThread(tb.Context(), &spindlev1.CreateThreadRequest{NoEnvironment: true, Input: say(text)}))
		})
	}
	check(tb, senders.Wait())
}

func TestBesideAThousandQueuedTurnsAnotherTenantWaitsForOneRequest(t *testing.T) {
	t.Parallel()
	model := make(turnstile, 2000)
	c := newCluster(t, model.respond, capacityOf(2))
	other, heavy := c.addOrchestrator(), c.tenant()
	flood(t, 1000, "heavy", heavy, newCaller(t, other.address, heavy.key))
	running := []arrival{model.next(t, "heavy"), model.next(t, "heavy")}

	light := c.tenant()
	for _, thread := range []chat{light.talk(nil), newCaller(t, other.address, light.key).talk(nil)} {
		for range 10 {
			turnID := thread.enqueue("light")
			running[0].finish()
			model.next(t, "light").finish()
			thread.await(turnID, completed)
			running = []arrival{running[1], model.next(t, "heavy")}
		}
	}
	equal(t, "requests beyond the capacity", len(model), 0)
}

func TestAModelsCapacityIsSharedByWeightAndOutlivesItsArbiter(t *testing.T) {
	t.Parallel()
	captest.Cap(t)
	model := make(turnstile, 100)
	c := newCluster(t, model.respond, options{provider: func(p *config.Provider) { p.Models = map[string]config.Model{"gpt-5.5": {MaxConcurrentRequests: 1}} }})
	other := c.addOrchestrator()
	large, small := c.team(withQuotas(&spindlev1.Quotas{Weight: 3})), c.team(nil)
	c.talk(nil).send("first")
	model.next(t, "first")
	for range 13 {
		newCaller(t, other.address, large.key).talk(nil).enqueue("large")
		newCaller(t, other.address, small.key).talk(nil).enqueue("small")
	}
	c.orchestrator.crash()

	counts := map[string]int{}
	for counts["large"]+counts["small"] < 16 {
		got := <-model
		equal(t, "requests beyond the capacity", len(model), 0)
		counts[got.text]++
		got.finish()
	}
	if counts["small"] < 3 || counts["small"] > 5 {
		t.Errorf("the requests were %v", counts)
	}
}

func TestTurnsBeyondTheQuotaQueueUpToABound(t *testing.T) {
	t.Parallel()
	captest.Cap(t)
	model := make(turnstile, 10)
	c := newCluster(t, model.respond)
	team := c.team(withQuotas(&spindlev1.Quotas{RunningTurns: 1, QueuedTurns: 3}))
	remote := newCaller(t, c.addOrchestrator().address, team.key)
	first, withdrawn, late := team.talk(nil), remote.talk(nil), remote.talk(nil)
	first.send("first")
	running := model.next(t, "first")
	team.talk(nil).enqueue("batch")
	withdrawn.enqueue("withdrawn")
	urgent := remote.talk(&spindlev1.Settings{Priority: spindlev1.Priority_PRIORITY_INTERACTIVE})
	urgentID := urgent.enqueue("interactive")
	equal(t, "the wait", urgent.get().GetWaitingForShare(), &spindlev1.ShareWait{Queued: true, Reason: "the tenant has all the running turns that its quota allows (1)"})
	equal(t, "running and queued", []int64{team.usage().GetRunningTurns(), team.usage().GetQueuedTurns()}, []int64{1, 3})
	wantCode(t, second(remote.threads.SubmitInput(t.Context(), &spindlev1.SubmitInputRequest{ThreadId: late.id, Input: say("late")})), codes.ResourceExhausted, "4 turns running or queued")
	equal(t, "a steer", withdrawn.submit(say("more"), 0).GetRoute(), spindlev1.Route_ROUTE_STEERED)
	c.talk(nil).send("another tenant's")
	model.next(t, "another tenant's")

	withdrawn.await(withdrawn.interrupt(""), interrupted)
	equal(t, "the wait of an interrupted turn", withdrawn.get().GetWaitingForShare(), nil)
	running.finish()
	running = model.next(t, "interactive")
	team.allow(withQuotas(&spindlev1.Quotas{RunningTurns: 2}))
	model.next(t, "batch")
	if running.finish(); urgent.await(urgentID, completed).GetProfile().GetWaitingForShareMs() == 0 {
		t.Error("its profile shows no wait")
	}
}

func TestASandboxCountsWhileATurnOrAProcessIsInIt(t *testing.T) {
	t.Parallel()
	c := newCluster(t, func(r *scripted.Request) reply {
		if r.Step() == 0 && r.UserText() == "serve" {
			return reply{scripted.Call("exec_command", args{"cmd": "sleep 600", "yield_time_ms": 250})}
		}
		return done
	})
	team := c.team(withQuotas(&spindlev1.Quotas{Sandboxes: 1}))
	server, waiting, idle := team.newThread(), team.newThread(), team.newThread()
	server.ask("serve")
	turnID := waiting.enqueue("go")
	contains(t, waiting.get().GetWaitingForShare().GetReason(), "sandboxes")
	wantCode(t, second(team.threads.InspectWorkspace(t.Context(), &spindlev1.InspectWorkspaceRequest{ThreadId: idle.id, Command: "true"})), codes.ResourceExhausted, "sandboxes")
	server.ask("its own next turn")
	team.talk(nil).ask("one that needs none")
	equal(t, "queued turns", team.usage().GetQueuedTurns(), 1)
	must(team.threads.StopProcesses(t.Context(), &spindlev1.StopProcessesRequest{ThreadId: server.id}))(t)
	waiting.await(turnID, completed)

	managed := &spindlev1.EnvironmentChoice{Choice: &spindlev1.EnvironmentChoice_Create{Create: &spindlev1.EnvironmentSpec{}}}
	wide := team.create(&spindlev1.CreateThreadRequest{Environments: []*spindlev1.EnvironmentChoice{managed, managed}})
	wide.failsWith(wide.send("go"), spindlev1.ErrorCode_ERROR_CODE_TENANT_QUOTA, "2 environments")
}

func TestAnExecutorsSlotsGoRoundTheTenantsOfAllNodes(t *testing.T) {
	t.Parallel()
	model := make(turnstile, 20)
	c := newCluster(t, model.respond, options{executor: oneSlot})
	heavy, light := c.tenant(), newCaller(t, c.addOrchestrator().address, c.tenant().key).newThread()
	threads := make([]chat, 7)
	for i := range threads {
		threads[i] = heavy.newThread()
	}
	threads[0].send("heavy")
	running := model.next(t, "heavy")
	for _, thread := range threads[1:] {
		thread.send("heavy")
		thread.awaitQueueing("full")
	}
	light.send("light")
	light.awaitQueueing("full")
	var order []string
	for range threads {
		running.finish()
		running = <-model
		order = append(order, running.text)
	}
	if slices.Index(order, "light") > 1 { // The one at the head of the line keeps its place.
		t.Errorf("the slot went to %v", order)
	}
}

func TestFullStorageRefusesWorkUntilSomethingIsDeleted(t *testing.T) {
	t.Parallel()
	captest.Cap(t)
	c := newCluster(t, obey)
	team := c.team(withQuotas(&spindlev1.Quotas{StorageBytes: 1 << 20}))
	large, small := team.newThread(), team.newThread()
	submit := func(text string) error {
		return second(team.threads.SubmitInput(t.Context(), &spindlev1.SubmitInputRequest{ThreadId: small.id, Input: say(text)}))
	}
	wantCode(t, submit(strings.Repeat("x", 1<<20)), codes.ResourceExhausted, "of 1.0 MiB")
	team.allow(withQuotas(&spindlev1.Quotas{StorageBytes: 4 << 20})) // The file is stored twice: in a checkpoint, and in the turn's diff.
	large.saved(large.ask("head -c 700000 /dev/urandom > f"))
	fork := must(team.threads.ForkThread(t.Context(), &spindlev1.ForkThreadRequest{ThreadId: large.id}))(t)
	must(team.threads.DeleteThread(t.Context(), &spindlev1.DeleteThreadRequest{ThreadId: large.id}))(t)
	if used := team.usage().GetStorageBytes(); used < 700_000 {
		t.Fatalf("the fork keeps only %d bytes", used)
	}
	team.allow(withQuotas(&spindlev1.Quotas{StorageBytes: 600_000}))
	eventually(t, "a refusal", func() bool {
		return second(team.environments.CreateEnvironment(t.Context(), &spindlev1.CreateEnvironmentRequest{})) != nil
	})
	wantCode(t, submit("true"), codes.ResourceExhausted, "delete threads")
	wantCode(t, second(team.threads.CreateThread(t.Context(), &spindlev1.CreateThreadRequest{})), codes.ResourceExhausted)
	wantCode(t, second(team.threads.ForkThread(t.Context(), &spindlev1.ForkThreadRequest{ThreadId: small.id})), codes.ResourceExhausted)
	must(team.threads.DeleteThread(t.Context(), &spindlev1.DeleteThreadRequest{ThreadId: fork.GetId()}))(t)
	eventually(t, "room", func() bool { return submit("true") == nil })
}

func TestATurnThatFillsTheStorageEnds(t *testing.T) {
	t.Parallel()
	c := newCluster(t, func(*scripted.Request) reply {
		return reply{scripted.Delay(100 * time.Millisecond), scripted.Text(strings.Repeat("word ", 2000)), scripted.Continue()}
	})
	thread := c.team(withQuotas(&spindlev1.Quotas{StorageBytes: 50_000})).talk(nil)
	thread.failsWith(thread.send("go"), spindlev1.ErrorCode_ERROR_CODE_TENANT_QUOTA, "storage")
}

func TestRequestsOverTheRateAreRefusedOnEveryNodeButInterruptsAreNot(t *testing.T) {
	t.Parallel()
	captest.Cap(t)
	c := newCluster(t, func(*scripted.Request) reply { return reply{scripted.Silence()} })
	team := c.team(withQuotas(&spindlev1.Quotas{RequestsPerMinute: 2}))
	remote := newCaller(t, c.addOrchestrator().address, team.key)
	thread := team.talk(nil)
	turnID := thread.send("go")
	wantCode(t, second(team.threads.ListThreads(t.Context(), &spindlev1.ListThreadsRequest{})), codes.ResourceExhausted, "2 requests a minute")
	for _, path := range []string{"/v1/threads", "/v1/threads/" + thread.id + "/events"} {
		request := must(http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+team.address+path, nil))(t)
		request.Header.Set("Authorization", "Bearer "+team.key)
		response, err := team.http.Do(request)
		check(t, err)
		response.Body.Close()
		if wait := gjson.Parse(response.Header.Get("Retry-After")).Int(); response.StatusCode != http.StatusTooManyRequests || wait < 1 || wait > 30 {
			t.Errorf("%s: %s, with Retry-After %d", path, response.Status, wait)
		}
	}
	equal(t, "the turn that was interrupted", chat{remote, thread.id}.interrupt(""), turnID)
	status, body := c.rest("GET", "/v1/usage?tenant="+team.name, "")
	equal(t, "what the operator sees", []int64{int64(status), gjson.Get(body, "quotas.requests_per_minute").Int()}, []int64{http.StatusOK, 2})
}

// BenchmarkFairShare reports a tenant's p95 wait for a model that takes 200 ms and four requests at once: alone, and beside 1,000 queued turns.
func BenchmarkFairShare(b *testing.B) {
	const requestTime = 200 * time.Millisecond
	c := newCluster(b, func(r *scripted.Request) reply {
		if r.UserText() == "heavy" { // These never end, so the queue stays.
			return reply{scripted.Delay(requestTime), scripted.Text("more"), scripted.Continue()}
		}
		return done
	}, capacityOf(4))
	other, heavy := c.addOrchestrator(), c.tenant()
	light := newCaller(b, other.address, c.tenant().key).talk(nil)
	p95 := func() float64 {
		var waits []time.Duration
		for range 100 {
			began := time.Now()
			light.ask("light")
			waits = append(waits, time.Since(began))
		}
		return slices.Sorted(slices.Values(waits))[94].Seconds() * 1000
	}
	alone := p95()
	flood(b, 1000, "heavy", heavy, newCaller(b, other.address, heavy.key))
	var beside float64
	for b.Loop() {
		beside = p95()
	}
	b.ReportMetric(alone, "alone-p95-ms")
	b.ReportMetric(beside, "beside-p95-ms")
	b.ReportMetric((beside-alone)/(requestTime.Seconds()*1000), "added-requests")
}

// BenchmarkAdmission runs one tenant's turns in 32 threads at once, with nothing limited and with everything.
func BenchmarkAdmission(b *testing.B) {
	const many = 1_000_000
	c := newCluster(b, func(*scripted.Request) reply { return done }, options{provider: func(p *config.Provider) {
		priced(p)
		p.Models["gpt-5.4"] = config.Model{Prices: &config.Prices{Input: 1, Output: 1}, MaxConcurrentRequests: many}
	}})
	free := c.team(nil)
	bounded := c.team(&spindlev1.Allowance{
		Budget: &spindlev1.TenantBudget{Tokens: 1e13, Usd: 1e8},
		Quotas: &spindlev1.Quotas{RequestsPerMinute: 100 * many, RunningTurns: many, Sandboxes: many, StorageBytes: 1 << 40},
	})
	round := func(as caller, settings *spindlev1.Settings) time.Duration {
		var turns errgroup.Group
		began := time.Now()
		for range 32 {
			turns.Go(func() error {
				thread := as.talk(settings)
				for range 5 {
					thread.ask("go")
				}
				return nil
			})
		}
		check(b, turns.Wait())
		return time.Since(began)
	}
	var without, with time.Duration
	for b.Loop() {
		without += round(free.caller, &spindlev1.Settings{Model: "gpt-5.5"})
		with += round(bounded.caller, &spindlev1.Settings{Model: "gpt-5.4"})
	}
	b.ReportMetric(with.Seconds()/without.Seconds(), "limited/free")
}
