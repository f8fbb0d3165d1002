package api_test

import (
	"strings"
	"testing"

	"github.com/spindle/spindle/internal/scripted"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

func TestALaterBudgetKeepsWorkFromEarlierSubAgents(t *testing.T) {
	t.Parallel()
	var model playbook
	model.script("lead", spawn("a", "work"), awaitMail, scripted.Text("led"))
	model.script("work", scripted.Text("worked"))
	model.script("again", followUp("a", "work"), scripted.Text("asked"))
	team := newCluster(t, model.respond, options{}).team(&spindlev1.Allowance{})
	root := team.create(&spindlev1.CreateThreadRequest{Settings: collaborating()})
	root.ask("lead")
	budgeted := collaborating(func(s *spindlev1.Settings) { s.Limits = &spindlev1.Limits{ThreadTokens: 1 << 30} })
	must(team.threads.UpdateThread(t.Context(), &spindlev1.UpdateThreadRequest{ThreadId: root.id, Settings: budgeted}))(t)
	root.ask("again")
	contains(t, strings.Join(root.outputs(), "\n"), "higher budget or limits")
}
