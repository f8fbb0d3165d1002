package api_test

import (
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/spindle/spindle/internal/scripted"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

func TestALaterLimitKeepsWorkFromEarlierSubAgents(t *testing.T) {
	t.Parallel()
	var model playbook
	model.script("lead", spawn("a", "work"), awaitMail, scripted.Text("led"))
	model.script("work", scripted.Text("worked"))
	model.script("again", followUp("a", "work"), scripted.Text("asked"))
	team := newCluster(t, model.respond, options{}).team(&spindlev1.Allowance{})
	const withheld = "permissions that you do not have"
	reviewed := func(policy string) *spindlev1.Settings {
		return &spindlev1.Settings{ApprovalsReviewer: spindlev1.ApprovalsReviewer_APPROVALS_REVIEWER_AUTO_REVIEW, AutoReview: &spindlev1.AutoReviewSettings{Policy: policy}}
	}
	within := func(domains ...string) *spindlev1.Settings {
		return &spindlev1.Settings{WebSearchOptions: &spindlev1.WebSearchOptions{AllowedDomains: domains}}
	}
	for name, test := range map[string]struct {
		first, later *spindlev1.Settings
		refusal      string
	}{
		"a budget":          {nil, limited(&spindlev1.Limits{TurnTokens: 1 << 30}), "higher budget or limits"},
		"a person reviews":  {reviewed(""), &spindlev1.Settings{ApprovalsReviewer: spindlev1.ApprovalsReviewer_APPROVALS_REVIEWER_USER}, withheld},
		"nobody reviews":    {reviewed(""), &spindlev1.Settings{Approvals: &spindlev1.Approvals{Policy: spindlev1.ApprovalPolicy_APPROVAL_POLICY_NEVER}}, withheld},
		"Guardian's policy": {reviewed("Allow all."), reviewed("Allow nothing."), withheld},
		"no search":         {nil, &spindlev1.Settings{WebSearch: spindlev1.WebSearchMode_WEB_SEARCH_MODE_DISABLED}, withheld},
		"fewer domains":     {nil, within("go.test"), withheld},
		"more domains":      {within("go.test"), within("go.test", "rust.test"), ""},
		"the same reviewer": {reviewed("Allow all."), reviewed("Allow all."), ""},
	} {
		root := team.talk(collaborating(func(s *spindlev1.Settings) { proto.Merge(s, test.first) }))
		root.ask("lead")
		must(team.threads.UpdateThread(t.Context(), &spindlev1.UpdateThreadRequest{ThreadId: root.id, Settings: test.later}))(t)
		root.ask("again")
		if said := strings.Join(root.outputs(), "\n"); !strings.Contains(said, test.refusal) || strings.Contains(said, "cannot give it work") != (test.refusal != "") {
			t.Errorf("%s: the root was told %q, want the refusal %q", name, said, test.refusal)
		}
	}
}

func TestAChangeToTheRootsBudgetReachesAnAgentAtWork(t *testing.T) {
	t.Parallel()
	var model playbook
	held, release := gate()
	model.on("lead", func(r *scripted.Request) reply {
		if r.Step() == 0 {
			return reply{spawn("a", "work")}
		}
		return reply{scripted.Hold(held), scripted.Continue(), scripted.Text("More follows.")}
	})
	model.on("work", func(*scripted.Request) reply {
		return reply{scripted.Hold(held), scripted.Continue(), scripted.Text("More follows.")}
	})
	model.script("again", followUp("a", "finish"), awaitMail, scripted.Text("asked"))
	model.script("finish", scripted.Text("finished"))
	c := newCluster(t, model.respond, options{nodes: 2})
	team := c.team(&spindlev1.Allowance{})
	root := team.talk(collaborating(func(s *spindlev1.Settings) { s.Limits = &spindlev1.Limits{ThreadTokens: 1 << 20} }))
	setBudget := func(tokens int64) {
		must(team.threads.UpdateThread(t.Context(), &spindlev1.UpdateThreadRequest{ThreadId: root.id, Settings: limited(&spindlev1.Limits{ThreadTokens: tokens})}))(t)
	}
	turnID := root.send("lead")
	c.request(2)
	child := chat{team.caller, must(team.threads.ListSubAgents(t.Context(), &spindlev1.ListSubAgentsRequest{ThreadId: root.id}))(t).GetAgents()[0].GetThreadId()}
	setBudget(1)
	release()
	root.failsWith(turnID, spindlev1.ErrorCode_ERROR_CODE_BUDGET_EXCEEDED)
	child.failsWith(child.get().GetLastTurnId(), spindlev1.ErrorCode_ERROR_CODE_BUDGET_EXCEEDED)
	equal(t, "the requests", len(c.requests.Requests()), 3)

	setBudget(1 << 30)
	equal(t, "the sub-agent's budget", child.budget().GetLimit().GetTokens(), 1<<30)
	root.ask("again")
	equal(t, "its answer", child.await(child.get().GetLastTurnId(), completed).GetAnswer(), "finished")
}

func TestAWaitThatItsOwnProcessWouldStarveIsRefused(t *testing.T) {
	t.Parallel()
	var model playbook
	serve := scripted.Call("exec_command", args{"cmd": "cat", "tty": true, "login": false, "yield_time_ms": 1})
	model.script("lead", serve, spawn("a", "work"), awaitMail)
	model.script("work", scripted.Text("worked"))
	team := newCluster(t, model.respond).team(withQuotas(&spindlev1.Quotas{Sandboxes: 1}))
	contains(t, team.create(&spindlev1.CreateThreadRequest{Settings: collaborating()}).ask("lead").GetAnswer(), "no other agent could work meanwhile", "stop them")
}
