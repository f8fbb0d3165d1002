package api_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/spindle/spindle/internal/scripted"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

func (c caller) members() spindlev1.MemberServiceClient {
	return spindlev1.NewMemberServiceClient(c.conn)
}

// awaitNode returns the node at an address once it has a state and a load.
func (c caller) awaitNode(address string, state spindlev1.MemberState, load int32) (found *spindlev1.Member) {
	c.tb.Helper()
	eventually(c.tb, fmt.Sprint(address, " to be ", state, " with a load of ", load), func() bool {
		listed, _ := c.members().ListMembers(c.tb.Context(), &spindlev1.ListMembersRequest{})
		return slices.ContainsFunc(append(listed.GetMembers(), listed.GetOrchestrators()...), func(m *spindlev1.Member) bool {
			found = m
			return m.GetAddress() == address && m.GetState() == state && m.GetLoad() == load
		})
	})
	return found
}

// stuck describes the turns that a request finds, one page of one turn at a time.
func (c caller) stuck(request *spindlev1.ListStuckTurnsRequest) (found string) {
	c.tb.Helper()
	request.PageSize = 1
	for more := true; more; more = request.GetPageToken() != "" {
		page := must(spindlev1.NewStuckTurnServiceClient(c.conn).ListStuckTurns(c.tb.Context(), request))(c.tb)
		for _, turn := range page.GetTurns() {
			found += fmt.Sprintln(turn.GetTenant(), turn.GetTurnId(), turn.GetCause(), turn.GetDetail())
		}
		request.PageToken = page.GetNextPageToken()
	}
	return found
}

func TestEachKindOfNodeIsDrainedUnderARunningTurn(t *testing.T) {
	t.Parallel()
	const serving, draining = spindlev1.MemberState_MEMBER_STATE_SERVING, spindlev1.MemberState_MEMBER_STATE_DRAINING
	held, release := gate()
	c := newCluster(t, steps(reply{scripted.Command("echo $NODE > a")}, reply{scripted.Hold(held), scripted.Command("cat a; echo $NODE")}),
		options{executor: named("first"), orchestrator: longLease})
	drain := func(by caller, node *spindlev1.Member) error {
		return second(by.members().DrainMember(t.Context(), &spindlev1.DrainMemberRequest{MemberId: node.GetId()}))
	}
	thread := c.newThread()
	turnID := thread.send("go")
	c.request(1)
	sampler, executor := c.awaitNode(c.sampler.address, serving, 1), c.awaitNode(c.executor.address, serving, 1)
	first := c.awaitNode(c.clusterPorts[0], serving, 1)
	wantCode(t, drain(c.caller, first), codes.FailedPrecondition, "the only orchestrator")
	wantCode(t, drain(c.caller, &spindlev1.Member{Id: turnID}), codes.NotFound)

	other := newCaller(t, c.addOrchestrator().address, operatorKey)
	c.addExecutor(named("second"))
	check(t, drain(c.caller, sampler))
	check(t, drain(c.caller, executor))
	other.awaitNode(c.sampler.address, draining, 1)
	other.awaitNode(c.executor.address, draining, 0)
	must(other.members().ResumeMember(t.Context(), &spindlev1.ResumeMemberRequest{MemberId: sampler.GetId()}))(t)
	other.awaitNode(c.sampler.address, serving, 1)

	check(t, drain(other, first))
	other.awaitNode(c.clusterPorts[1], serving, 1)
	release()
	thread.caller = other
	thread.await(turnID, completed)
	equal(t, "where the commands ran", thread.results()[1].GetCommand().GetOutput(), "first\nsecond\n")
	equal(t, "orchestrators", len(must(other.members().ListMembers(t.Context(), &spindlev1.ListMembersRequest{}))(t).GetOrchestrators()), 1)
}

func TestAPausedTenantsTurnsAreHeldAndListedAsStuckAndThenCounted(t *testing.T) {
	t.Parallel()
	held, release := gate()
	c := newCluster(t, func(r *scripted.Request) reply {
		if r.UserText() == "hold" && r.Step() == 0 {
			return reply{scripted.Hold(held), scripted.Command("true")}
		} else if r.UserText() == "ask" {
			return reply{sleepFor(3_600_000)}
		}
		return done
	})
	team, now := c.team(nil), durationpb.New(0)
	must(team.putAgent("fixer", briefed("Fix.")))(t)
	thread := team.create(&spindlev1.CreateThreadRequest{Agent: &spindlev1.AgentChoice{Name: "fixer"}, Labels: map[string]string{"team": "search"}})
	running := thread.send("hold")
	c.request(0)
	queued := thread.submit(say("next"), spindlev1.IfBusy_IF_BUSY_QUEUE).GetTurnId()
	equal(t, "turns silent for ten minutes", c.stuck(&spindlev1.ListStuckTurnsRequest{}), "")
	contains(t, c.stuck(&spindlev1.ListStuckTurnsRequest{SilentFor: now}), team.name+" "+running+" STUCK_CAUSE_WORK its newest event is turn_queued")

	must(c.tenants().PauseTenant(t.Context(), &spindlev1.PauseTenantRequest{Tenant: team.name, Reason: "ticket 7"}))(t)
	team.allow(&spindlev1.Allowance{HostFolders: true})
	equal(t, "the reason", must(c.tenants().GetTenant(t.Context(), &spindlev1.GetTenantRequest{Tenant: team.name}))(t).GetPause().GetReason(), "ticket 7")
	wantCode(t, second(team.threads.CreateThread(t.Context(), &spindlev1.CreateThreadRequest{Input: say("x")})), codes.FailedPrecondition, "paused the tenant (ticket 7)")
	wantCode(t, second(team.threads.SubmitInput(t.Context(), &spindlev1.SubmitInputRequest{ThreadId: thread.id, Input: say("x")})), codes.FailedPrecondition, "ticket 7")
	awaitHeld := func(turnID string) {
		eventually(t, "the turn to be held", func() bool {
			return strings.Contains(c.stuck(&spindlev1.ListStuckTurnsRequest{SilentFor: now, Tenant: team.name}), turnID+" STUCK_CAUSE_SHARE an operator has paused")
		})
	}
	release()
	awaitHeld(running)
	thread.interrupt(running)
	awaitHeld(queued)
	c.restart(c.orchestrator)
	equal(t, "model requests", len(c.requests.Requests()), 1)

	sleeper := c.newThread()
	asleep := sleeper.send("ask")
	eventually(t, "another tenant's turn to sleep", func() bool { return len(sleeper.get().GetWaits()) > 0 })
	equal(t, "stuck turns", c.stuck(&spindlev1.ListStuckTurnsRequest{SilentFor: now, Tenant: "default"}), "")
	contains(t, c.stuck(&spindlev1.ListStuckTurnsRequest{SilentFor: now, Waiting: true}), asleep+" STUCK_CAUSE_WAIT a call waits (sleep)", queued)
	sleeper.interrupt(asleep)

	must(c.tenants().ResumeTenant(t.Context(), &spindlev1.ResumeTenantRequest{Tenant: team.name}))(t)
	last := thread.await(queued, completed)
	team.fact(running)
	team.fact(queued)
	c.fact(asleep)
	stats := func(by caller, request *spindlev1.GetStatsRequest) (*spindlev1.Stats, error) {
		return spindlev1.NewStatsServiceClient(by.conn).GetStats(t.Context(), request)
	}
	own := must(stats(team.as(viewer), &spindlev1.GetStatsRequest{GroupBy: []string{"outcome", "agent", "model", "label:team"}}))(t)
	equal(t, "the tenant's turns", own.GetTotal().GetTurns(), 2)
	equal(t, "the first group", own.GetRows()[0].GetGroup(), []string{"completed", "fixer", "gpt-5.5", "search"})
	equal(t, "its time", own.GetRows()[0].GetMeasures().GetDurationMs().GetP50(), last.GetProfile().GetDurationMs())
	equal(t, "everyone's turns", must(stats(c.caller, &spindlev1.GetStatsRequest{Everyone: true}))(t).GetTotal().GetTurns(), 3)
	wantCode(t, second(stats(team.caller, &spindlev1.GetStatsRequest{Everyone: true})), codes.PermissionDenied)
	wantCode(t, second(stats(team.caller, &spindlev1.GetStatsRequest{GroupBy: []string{"colour"}})), codes.InvalidArgument, "not a dimension")
	_, body := c.rest("GET", "/v1/stats?everyone=true&group_by=tenant&group_by=tool&where=outcome%3Dinterrupted&interval=STATS_INTERVAL_DAY&since=2020-01-01T00:00:00Z", "")
	contains(t, body, team.name, `"exec_command"`, `"default"`, `T00:00:00Z"`)
}

func TestAPauseHoldsARequestThatWasInLineAndRefusesASetUpScript(t *testing.T) {
	t.Parallel()
	model := make(turnstile, 10)
	c := newCluster(t, model.respond, capacityOf(1))
	team := c.team(nil)
	c.talk(nil).send("first")
	first, thread := model.next(t, "first"), team.talk(nil)
	inLine := thread.enqueue("in line")

	must(c.tenants().PauseTenant(t.Context(), &spindlev1.PauseTenantRequest{Tenant: team.name}))(t)
	first.finish()
	eventually(t, "the turn to be held, or to go on", func() bool {
		return len(model) > 0 || strings.Contains(thread.get().GetWaitingForShare().GetReason(), "paused")
	})
	c.talk(nil).send("another tenant's")
	model.next(t, "another tenant's").finish()
	setup := &spindlev1.CreateEnvironmentRequest{Spec: &spindlev1.EnvironmentSpec{Setup: &spindlev1.Setup{Script: "true"}}}
	wantCode(t, second(spindlev1.NewEnvironmentServiceClient(team.conn).CreateEnvironment(t.Context(), setup)), codes.FailedPrecondition, "paused")

	must(c.tenants().ResumeTenant(t.Context(), &spindlev1.ResumeTenantRequest{Tenant: team.name}))(t)
	model.next(t, "in line").finish()
	thread.await(inLine, completed)
}
