package api_test

import (
	"slices"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/spindle/spindle/internal/scripted"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator"
)

func ampleBudget() *spindlev1.Allowance {
	return &spindlev1.Allowance{Budget: &spindlev1.TenantBudget{Tokens: 1e9}}
}

func TestARequestThatReachesNoSamplerCostsNothing(t *testing.T) {
	t.Parallel()
	c := newCluster(t, scripted.Echo, options{orchestrator: shortPatience})
	thread := c.team(ampleBudget()).talk(nil)
	thread.ask("so that the model is known")
	c.sampler.stop()
	turn := thread.failsWith(thread.send("go"), spindlev1.ErrorCode_ERROR_CODE_SAMPLER_UNAVAILABLE, "no sampler")
	if !slices.ContainsFunc(thread.follow(0, nil), func(event *spindlev1.Event) bool {
		return event.GetTurnId() == turn.GetId() && event.GetSpendReserved() != nil
	}) {
		t.Error("nothing was reserved")
	}
	equal(t, "the spend", turn.GetSpend(), &spindlev1.Spend{})
}

func TestAUsersCommandEndsAtTheTimeLimit(t *testing.T) {
	t.Parallel()
	thread := newCluster(t, scripted.Echo).newThread()
	command := userCommand("sleep 600")
	command.Settings = limited(&spindlev1.Limits{MaxRunningSeconds: 2})
	turn := thread.failsWith(thread.submit(command, 0).GetTurnId(), spindlev1.ErrorCode_ERROR_CODE_TIME_LIMIT)
	if ran := turn.GetEndTime().AsTime().Sub(turn.GetStartTime().AsTime()); ran < 2*time.Second {
		t.Errorf("it was ended after %v", ran)
	}
}

func TestAfterADrainATurnAtWorkKeepsItsPlaceAndAQueuedOneWaits(t *testing.T) {
	t.Parallel()
	model := make(turnstile, 10)
	c := newCluster(t, model.respond)
	team := c.team(nil)
	drained := team.talk(nil)
	turnID := drained.send("drained")
	model.next(t, "drained")
	team.allow(withQuotas(&spindlev1.Quotas{RunningTurns: 1}))
	remote := newCaller(t, c.addOrchestrator().address, team.key)
	remote.talk(nil).send("staying")
	model.next(t, "staying")
	queued := team.talk(nil)
	queuedID := queued.enqueue("queued")

	c.orchestrator.stop()
	drained.caller, queued.caller = remote, remote
	model.next(t, "drained").finish()
	drained.await(turnID, completed)
	equal(t, "whether the other is queued", queued.get().GetWaitingForShare().GetQueued(), true)
	c.orchestrator.start()
	c.awaitReady()
	team.allow(nil)
	running := model.next(t, "queued")
	equal(t, "its wait", queued.get().GetWaitingForShare(), nil)
	running.finish()
	queued.await(queuedID, completed)
}

func TestABudgetSetInMidTurnCountsWhatTheTurnHasSpent(t *testing.T) {
	t.Parallel()
	held, release := gate()
	used := scripted.Usage(scripted.Tokens{Input: 1000, Output: 99_000})
	step := reply{used, scripted.Text("more"), scripted.Continue()}
	c := newCluster(t, scripted.Sequence(step, step, step, step, append(reply{scripted.Hold(held)}, step...), done))
	team := c.team(nil)
	thread := team.talk(nil)
	turnID := thread.send("go")
	c.request(4)
	equal(t, "the ledger after four steps", team.usage().GetBudget().GetSpent().GetTokens(), 400_000)
	team.allow(&spindlev1.Allowance{Budget: &spindlev1.TenantBudget{Tokens: 500_000}})
	release()
	thread.failsWith(turnID, budgetExceeded, "0 of 500000 tokens left")
	equal(t, "the ledger", team.usage().GetBudget().GetSpent().GetTokens(), 500_000)
}

func TestAParkedTurnHasPostedItsSpend(t *testing.T) {
	t.Parallel()
	used := scripted.Usage(scripted.Tokens{Input: 1000, Output: 10})
	c := newCluster(t, steps(reply{used, escalated("true")}), options{orchestrator: func(config *orchestrator.Config) { config.ParkAfter = 50 * time.Millisecond }})
	c.create(&spindlev1.CreateThreadRequest{Environments: bound(c.folder()), Settings: &spindlev1.Settings{Attended: new(true)}}).send("go")
	eventually(t, "the spend to show", func() bool { return c.usage().GetBudget().GetSpent().GetTokens() == 1010 })
}

func TestQueuedTurnsHoldNoSandboxAndEveryOtherUseNeedsOne(t *testing.T) {
	t.Parallel()
	model := make(turnstile, 10)
	c := newCluster(t, model.respond)
	team := c.team(withQuotas(&spindlev1.Quotas{RunningTurns: 1, Sandboxes: 1}))
	idle, backlog := team.newThread(), []chat{team.newThread(), team.newThread(), team.newThread()}
	scriptedSpec := &spindlev1.EnvironmentSpec{Setup: &spindlev1.Setup{Script: "true"}}
	team.talk(nil).send("without a sandbox")
	running := model.next(t, "without a sandbox")
	for _, thread := range backlog {
		thread.enqueue(thread.id)
	}
	must(team.threads.InspectWorkspace(t.Context(), &spindlev1.InspectWorkspaceRequest{ThreadId: idle.id, Command: "true"}))(t)
	for _, thread := range backlog {
		running.finish()
		running = model.next(t, thread.id)
	}

	for _, err := range []error{
		second(team.environments.CreateEnvironment(t.Context(), &spindlev1.CreateEnvironmentRequest{Spec: scriptedSpec})),
		second(team.threads.CreateThread(t.Context(), creating(scriptedSpec))),
		second(spindlev1.NewSkillServiceClient(team.conn).ListThreadSkills(t.Context(), &spindlev1.ListThreadSkillsRequest{ThreadId: idle.id})),
	} {
		wantCode(t, err, codes.ResourceExhausted, "all the sandboxes")
	}
}

func TestFullStorageRefusesChangesToAThreadButLetsItBeArchived(t *testing.T) {
	t.Parallel()
	team := newCluster(t, scripted.Echo).team(nil)
	thread := team.talk(nil)
	turn := thread.ask("go")
	team.allow(withQuotas(&spindlev1.Quotas{StorageBytes: 1}))
	change := func(request *spindlev1.UpdateThreadRequest) error {
		request.ThreadId = thread.id
		return second(team.threads.UpdateThread(t.Context(), request))
	}
	wantCode(t, change(&spindlev1.UpdateThreadRequest{Settings: limited(&spindlev1.Limits{MaxSteps: 5})}), codes.ResourceExhausted, "storage")
	wantCode(t, thread.revert(dropping(turn)), codes.ResourceExhausted, "storage")
	check(t, change(&spindlev1.UpdateThreadRequest{Archived: new(true)}))
	wantCode(t, change(&spindlev1.UpdateThreadRequest{Archived: new(true)}), codes.ResourceExhausted, "storage")
}

func TestAThreadThatIsRevivedWhileItIsDeletedLeavesNoReservation(t *testing.T) {
	t.Parallel()
	c := newCluster(t, func(*scripted.Request) reply { return reply{scripted.Silence()} })
	team := c.team(ampleBudget())
	for range 10 {
		thread := team.talk(nil)
		thread.send("go")
		var revivers sync.WaitGroup
		for range 3 {
			revivers.Go(func() {
				for range 5 { // Either call may come too early or too late.
					_, _ = team.threads.UpdateThread(t.Context(), &spindlev1.UpdateThreadRequest{ThreadId: thread.id, Archived: new(false)})
					_, _ = team.threads.SubmitInput(t.Context(), &spindlev1.SubmitInputRequest{ThreadId: thread.id, Input: say("again")})
				}
			})
		}
		thread.remove()
		revivers.Wait()
	}
	equal(t, "what is reserved", team.usage().GetBudget().GetReserved(), &spindlev1.Spend{})
}
