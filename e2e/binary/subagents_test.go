package binary_test

import (
	"strings"
	"testing"

	"github.com/spindle/spindle/e2e/rig"
	"github.com/spindle/spindle/internal/scripted"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// delegating is a model that gives its task to a sub-agent, which makes one call.
func delegating(call scripted.Part) *scripted.Server {
	return &scripted.Server{Recorder: new(scripted.Recorder), Respond: func(r *scripted.Request) scripted.Reply {
		switch isChild := strings.Contains(r.UserText(), "NEW_TASK"); {
		case r.Step() > 0:
			return scripted.Reply{scripted.Text("Heard: " + r.LastOutput())}
		case isChild:
			return scripted.Reply{call}
		}
		return scripted.Reply{
			scripted.CallIn("collaboration", "spawn_agent", `{"task_name": "helper", "message": "Lend a hand."}`),
			scripted.CallIn("collaboration", "wait_agent", `{"timeout_ms": 600000}`),
		}
	}}
}

func TestRunPutsASubAgentsQuestionAndShowsItsWork(t *testing.T) {
	t.Parallel()
	user := rig.NewUser(t)
	user.UseModel(delegating(escalated("echo helped > file")))
	user.Commit()
	run := openScreen(t, user, "run", "-c", "features.multi_agent_v2=true", "task")
	run.answer("y\n", "Spawn helper: Lend a hand.", "│ echo helped > file", "The sub-agent /root/helper asks.")
	run.expectExit(0, "Mail from another agent", "Sender: /root/helper", "+helped")
}

func TestSignalsSubAgentsAndGoalsFromTheCommandLine(t *testing.T) {
	t.Parallel()
	user := rig.NewUser(t)
	model := delegating(scripted.Call("wait_for_signal", `{"name": "ci"}`))
	delegate, turns := model.Respond, 0
	model.Respond = func(r *scripted.Request) scripted.Reply {
		if !strings.Contains(r.UserText(), "goal") || r.Step() > 0 {
			return delegate(r)
		} else if turns++; turns == 2 {
			return scripted.Reply{scripted.Call("update_goal", `{"status": "complete"}`)}
		}
		return scripted.Reply{scripted.Call("get_goal", "{}")}
	}
	user.UseModel(model)
	user.Commit()
	dev := user.Dev("--allow-dir", user.Cwd)
	run := func(args ...string) rig.Result { return user.Run(append(args, "--server", dev.Address)...) }

	created, err := dev.Client.Threads.CreateThread(t.Context(), &spindlev1.CreateThreadRequest{
		Input: &spindlev1.Input{Text: "task"}, Settings: &spindlev1.Settings{Features: &spindlev1.Features{MultiAgentV2: new(true)}},
	})
	must(t, err)
	thread, listed := created.GetThread().GetId(), []string(nil)
	eventually(t, "the sub-agent", func() bool { listed = strings.Fields(run("subagents", thread).Stdout); return len(listed) == 8 })
	expect(t, run("signal", listed[7], "ci", "green"), 0)
	eventually(t, "its answer", func() bool { return strings.Contains(run("subagents", thread).Stdout, "completed") })
	expectOneLine(t, run("signal", thread, "no spaces"), 2, "name")

	expect(t, run("run", "--thread", thread, "--goal", "Tidy up."), 0, "get_goal", "update_goal", "The goal is complete")
	expectOneLine(t, run("goal", "pause", listed[7]), 3, "a sub-agent has no goal")
	expect(t, run("goal", "get", thread), 0, "complete", "Tidy up.")
	expect(t, run("goal", "clear", thread), 0, "no goal")
	if result := run("run", "--goal", "--goal-tokens", "1", "Tidy up."); result.Code != 1 || !strings.Contains(result.Stderr, "budget-limited") {
		t.Errorf("want a goal out of tokens, got %v", result)
	}
}
