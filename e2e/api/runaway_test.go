package api_test

import (
	"fmt"
	"testing"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/spindle/spindle/internal/captest"
	"github.com/spindle/spindle/internal/scripted"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator"
)

func TestARunawayTurnEndsAndKeepsItsDiff(t *testing.T) {
	t.Parallel()
	captest.Cap(t)
	c := newCluster(t, func(r *scripted.Request) reply {
		switch {
		case r.UserText() == "stop":
			return done
		case r.UserText() == "hang" && r.Step() > 0:
			return reply{scripted.Silence()}
		default:
			return reply{scripted.Usage(scripted.Tokens{Input: r.Tokens(), Output: 250}), scripted.Command(fmt.Sprint("echo ", r.Step(), " >> f"))}
		}
	})
	for _, test := range []struct {
		input  string
		limits *spindlev1.Limits
		code   spindlev1.ErrorCode
		says   string
	}{
		{"loop", &spindlev1.Limits{MaxSteps: 3}, spindlev1.ErrorCode_ERROR_CODE_STEP_LIMIT, "max_steps = 3"},
		{"hang", &spindlev1.Limits{MaxRunningSeconds: 8}, spindlev1.ErrorCode_ERROR_CODE_TIME_LIMIT, "8s of running time"},
		{"loop", &spindlev1.Limits{TurnTokens: 30_000}, budgetExceeded, "of 30000 tokens left"},
	} {
		thread := c.newThread()
		turn := thread.failsWith(thread.submit(&spindlev1.Input{Text: test.input, Settings: limited(test.limits)}, 0).GetTurnId(), test.code, test.says)
		if steps := test.limits.GetMaxSteps(); len(turn.GetDiffs()) != 1 || steps > 0 && turn.GetDiffs()[0].GetLinesAdded() != int64(steps) {
			t.Errorf("%v: the diffs are %v", test.code, turn.GetDiffs())
		}
		equal(t, "the limits of the next turn", thread.ask("stop").GetSettings().GetLimits(), &spindlev1.Limits{MaxSteps: 2000, MaxRunningSeconds: 12 * 60 * 60})
	}
}

func TestAQuestionExpiresThoughItsThreadIsUnloadedAndItsWaitIsNotRunningTime(t *testing.T) {
	t.Parallel()
	c := newCluster(t, steps(reply{escalated("touch f")}), options{orchestrator: func(config *orchestrator.Config) {
		config.ParkAfter, config.IdleTimeout = 50*time.Millisecond, 50*time.Millisecond
	}})
	dir := c.folder()
	thread := c.create(&spindlev1.CreateThreadRequest{Environments: bound(dir), Settings: &spindlev1.Settings{
		Attended: new(true), Limits: &spindlev1.Limits{ApprovalTimeoutSeconds: 9, MaxRunningSeconds: 8},
	}})
	turnID := thread.send("go")
	question := thread.question()
	c.awaitMetric("spindle_threads_loaded 0")
	c.restart(c.orchestrator)

	turn := thread.await(turnID, completed)
	if exists(dir, "f") || turn.GetEndTime().AsTime().Before(question.GetExpireTime().AsTime()) {
		t.Errorf("the command ran, or the turn ended before %v", question.GetExpireTime().AsTime())
	}
	contains(t, c.lastRequest().LastOutput(), "nobody answered")
	events := thread.follow(0, func(event *spindlev1.Event) bool { return event.GetQuestionAnswered() != nil })
	equal(t, "the decision", events[len(events)-1].GetQuestionAnswered().GetAnswer().GetDecision(), spindlev1.Decision_DECISION_EXPIRED)
	wantCode(t, thread.answer(question, &spindlev1.Answer{Decision: spindlev1.Decision_DECISION_ACCEPT}), codes.FailedPrecondition)
	wantCode(t, thread.answer(question, &spindlev1.Answer{Decision: spindlev1.Decision_DECISION_EXPIRED}), codes.InvalidArgument)
}
