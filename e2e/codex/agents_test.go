package codex_test

import (
	"strings"
	"testing"

	"github.com/spindle/spindle/internal/scripted"
)

const goalCue = "Go on working toward the goal."

var finishGoal = scripted.Reply{scripted.Call("update_goal", object{"status": "complete"})}

// delegate has the model give a task to a sub-agent, whose steps these are, and wait for it.
func (w *world) delegate(prompt string, steps ...scripted.Reply) {
	w.script(prompt, scripted.Reply{
		scripted.CallIn("clock", "sleep", object{"duration_ms": 5}),
		scripted.CallIn("collaboration", "spawn_agent", object{"task_name": "helper", "message": "Lend a hand."}),
		scripted.CallIn("collaboration", "wait_agent", object{"timeout_ms": 600_000}),
	}, scripted.Reply{scripted.Text("All delegated.")})
	w.script("Message Type: NEW_TASK\nTask name: /root/helper\nSender: /root\nPayload:\nLend a hand.", steps...)
}

func TestAClientHearsOfSubAgentsAndAnswersTheirQuestions(t *testing.T) {
	w := newWorld(t)
	w.delegate("delegate", escalated("echo allowed"))
	first := w.connect()
	thread := first.startThread(object{"approvalPolicy": "on-request", "config": object{"features.multi_agent_v2": true}})
	turn := first.startTurn(thread, "delegate")
	equal(t, "the sleep", first.item(turn, "sleep").Get("durationMs").Int(), 5)
	spawned := first.item(turn, "collabAgentToolCall")
	child := spawned.Get("receiverThreadIds.0").Str
	equal(t, "the spawn", spawned.Get("tool").Str+" "+spawned.Get("prompt").Str+" "+spawned.Get("senderThreadId").Str, "spawnAgent Lend a hand. "+thread)
	first.await("thread/started", "thread.id", child, "thread.source.subAgent.thread_spawn.agent_path", "/root/helper")
	first.await("item/commandExecution/requestApproval", "threadId", child)

	second := w.connect()
	second.call("thread/resume", object{"threadId": thread})
	second.reply(second.await("item/commandExecution/requestApproval", "threadId", child), object{"decision": "accept"})
	equal(t, "the answer", first.answer(turn), "All delegated.")
	contains(t, "the parent's request", string(w.lastRequest("delegate").Body), "allowed")
	equal(t, "the children", strings.Join(first.pages("thread/list", object{"parentThreadId": thread}, "id"), " "), child)
	equal(t, "the threads", strings.Join(first.pages("thread/list", object{}, "id"), " "), thread)
	first.call("thread/unsubscribe", object{"threadId": thread})
	equal(t, "the threads that are followed", first.call("thread/loaded/list", object{}).Get("data").Raw, "[]")

	w.script(goalCue, finishGoal)
	set := first.call("thread/goal/set", object{"threadId": thread, "objective": "Finish.", "tokenBudget": 900_000})
	equal(t, "the goal", set.Get("goal.status").Str+" "+set.Get("goal.tokenBudget").Raw, "active 900000")
	first.answer(first.await("thread/goal/updated", "goal.status", "complete").Get("params.turnId").Str)
	first.call("thread/goal/set", object{"threadId": thread, "tokenBudget": nil})
	equal(t, "the goal", first.call("thread/goal/get", object{"threadId": thread}).Get("goal.[status,tokenBudget]").Raw, `["complete"]`)
	first.refused("thread/goal/set", object{"threadId": thread, "status": "done"}, "use one of")
	equal(t, "cleared", first.call("thread/goal/clear", object{"threadId": thread}).Get("cleared").Bool(), true)
	second.await("thread/goal/cleared")
}

func TestStockTerminalApprovesForASubAgentAndSetsAGoal(t *testing.T) {
	w := newWorld(t)
	w.delegate("delegate", escalated("touch helped"))
	w.script(goalCue, finishGoal, scripted.Reply{scripted.Text("Reached it.")})
	s := w.screen()
	s.open("--cd", w.Cwd, "-c", "features.multi_agent_v2=true")
	s.enter("delegate")
	s.shows("run the following command", "touch helped")
	s.accept()
	s.rests("All delegated")
	equal(t, "whether the command ran", w.exists("work/helped"), true)
	s.enter("/goal Tidy the attic")
	s.rests("Reached it")
}
