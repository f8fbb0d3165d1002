package api_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
	"google.golang.org/grpc/codes"

	"github.com/spindle/spindle/internal/captest"
	"github.com/spindle/spindle/internal/outbound"
	"github.com/spindle/spindle/internal/scripted"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

func collab(tool string, arguments args) scripted.Part {
	return scripted.CallIn("collaboration", tool, arguments)
}

func spawn(name, task string) scripted.Part {
	return collab("spawn_agent", args{"task_name": name, "message": task})
}

func followUp(name, task string) scripted.Part {
	return collab("followup_task", args{"target": name, "message": task})
}

var awaitMail = collab("wait_agent", args{"timeout_ms": 600_000})

func collaborating(changes ...func(*spindlev1.Settings)) *spindlev1.Settings {
	settings := &spindlev1.Settings{Features: &spindlev1.Features{MultiAgentV2: new(true)}}
	for _, change := range changes {
		change(settings)
	}
	return settings
}

func (c chat) tree() []*spindlev1.SubAgentState {
	c.tb.Helper()
	return must(c.threads.ListSubAgents(c.tb.Context(), &spindlev1.ListSubAgentsRequest{ThreadId: c.id}))(c.tb).GetAgents()
}

// awaitTree takes each agent as "path status".
func (c chat) awaitTree(want ...string) {
	c.tb.Helper()
	eventually(c.tb, fmt.Sprint("the tree ", want), func() bool {
		return slices.EqualFunc(c.tree(), want, func(agent *spindlev1.SubAgentState, want string) bool {
			return agent.GetSubAgent().GetPath()+" "+strings.ToLower(strings.TrimPrefix(agent.GetStatus().String(), "SUB_AGENT_STATUS_")) == want
		})
	})
}

func (c chat) agent(nth int) chat { return chat{c.caller, c.tree()[nth].GetThreadId()} }

func (c chat) mail() (texts []string) {
	c.tb.Helper()
	for _, item := range c.items() {
		if message := item.GetContextMessage(); message.GetKind() == "agent_mail" {
			texts = append(texts, message.GetText())
		}
	}
	return texts
}

func (c chat) outputs() (texts []string) {
	c.tb.Helper()
	for _, result := range c.results() {
		texts = append(texts, result.GetParts()[0].GetText())
	}
	return texts
}

// fence takes a thread from its owner as another node would, with no chance to put its turn down.
func (c *cluster) fence(thread chat) {
	c.sql("UPDATE orchestrator.threads SET epoch = epoch + 1, owner = NULL WHERE id = $1 RETURNING epoch", thread.id)
}

func TestATreeSharesOnePlaceOneWorkspaceAndOneBudget(t *testing.T) {
	t.Parallel()
	var model playbook
	model.on("earlier", func(r *scripted.Request) reply {
		return []reply{{scripted.Command("echo tool-$((6*7))")}, {scripted.Text("an earlier answer")}}[r.Step()]
	})
	model.script("lead", spawn("a", "delegate"), awaitMail, scripted.Text("led"))
	model.script("delegate", collab("spawn_agent", args{"task_name": "b", "message": "write", "fork_turns": "none"}), awaitMail, scripted.Text("delegated"))
	model.script("write", scripted.Command("echo by-b > file"), scripted.Text("written"))
	c := newCluster(t, model.respond, options{executor: oneSlot, orchestrator: unloadSoon})
	team := c.team(withQuotas(&spindlev1.Quotas{RunningTurns: 1, Sandboxes: 1}))
	root := team.create(&spindlev1.CreateThreadRequest{Settings: collaborating(), Labels: map[string]string{"team": "x"}})
	spent := root.ask("earlier").GetSpend().GetTokens()
	turn := root.ask("lead")
	root.awaitTree("/root/a completed", "/root/a/b completed")
	a, b := root.agent(0), root.agent(1)
	equal(t, "the mail", root.mail(), []string{"<agent_mail>\nMessage Type: FINAL_ANSWER\nTask name: /root\nSender: /root/a\nPayload:\ndelegated\n</agent_mail>"})
	equal(t, "the subtree", len(a.tree()), 1)
	contains(t, turn.GetDiffs()[0].GetPatch(), "+by-b")

	forked, fresh := c.requestsOn("delegate"), c.requestsOn("write")[0]
	for _, request := range forked { // The last follows a load, which finds the same inheritance.
		if contains(t, string(request.Body), "an earlier answer", "You are /root/a, a sub-agent"); strings.Contains(string(request.Body), "tool-42") {
			t.Error("a fork has its parent's tool output")
		}
	}
	if strings.Contains(string(fresh.Body), "an earlier answer") {
		t.Error("an agent that is no fork has the conversation")
	}
	metadata := gjson.Parse(fresh.Header.Get("X-Codex-Turn-Metadata"))
	for key, want := range map[string]string{
		"session_id": root.id, "thread_id": b.id, "parent_thread_id": a.id, "parent_turn_id": a.get().GetLastTurnId(), "root_turn_id": turn.GetId(), "agent_name": "/root/a/b",
	} {
		equal(t, key, metadata.Get(key).Str, want)
	}

	spent += turn.GetSpend().GetTokens()
	for _, agent := range []chat{a, b} {
		last := agent.await(agent.get().GetLastTurnId(), completed)
		spent += last.GetSpend().GetTokens()
		equal(t, "the fact's labels", team.fact(last.GetId()).GetLabels(), map[string]string{"team": "x"})
	}
	equal(t, "what the root and a sub-agent have spent", []int64{root.budget().GetSpent().GetTokens(), b.budget().GetSpent().GetTokens()}, []int64{spent, spent})
	equal(t, "listed threads", len(must(team.threads.ListThreads(t.Context(), &spindlev1.ListThreadsRequest{}))(t).GetThreads()), 1)
	wantCode(t, second(team.threads.ForkThread(t.Context(), &spindlev1.ForkThreadRequest{ThreadId: a.id})), codes.FailedPrecondition, "sub-agent")

	// What is left of the budget would do for its own requests, were it not for the root's.
	must(team.threads.UpdateThread(t.Context(), &spindlev1.UpdateThreadRequest{ThreadId: b.id, Settings: limited(&spindlev1.Limits{ThreadTokens: spent + 1})}))(t)
	b.failsWith(b.send("more"), spindlev1.ErrorCode_ERROR_CODE_BUDGET_EXCEEDED)
	eventually(t, "the failure to reach its parent", func() bool { return a.get().GetUnreadMail() == 1 })
}

func TestSpawningAndMailHappenOnceThroughATakeover(t *testing.T) {
	t.Parallel()
	var model playbook
	held, release := gate()
	working, finish := gate()
	model.on("lead", func(r *scripted.Request) reply {
		if r.Step() == 0 {
			note := collab("send_message", args{"target": "/root/a", "message": "a note"})
			return reply{spawn("a", "work"), note, followUp("a", "and this"), scripted.Hold(held)}
		}
		return []reply{nil, {awaitMail}, nil}[r.Step()]
	})
	for _, cue := range []string{"work", "and this"} {
		model.on(cue, func(*scripted.Request) reply { return reply{scripted.Hold(working), scripted.Text("worked")} })
	}
	c := newCluster(t, model.respond, options{orchestrator: unloadSoon})
	root := c.create(&spindlev1.CreateThreadRequest{Settings: collaborating()})
	turn := root.send("lead")
	eventually(t, "the letters", func() bool { return c.sql("SELECT count(*) FROM orchestrator.letters WHERE payload IS NULL") == 2 })
	equal(t, "results in the log", root.results(), nil)
	c.fence(root)
	release()
	c.awaitUnloaded(root)

	// The child goes on at another node, and its parent is woken there.
	root.caller = newCaller(t, c.addOrchestrator().address, operatorKey)
	c.orchestrator.stop()
	finish()
	root.await(turn, completed)
	root.awaitTree("/root/a completed")
	equal(t, "outputs", root.outputs()[:3], []string{`{"task_name":"/root/a"}`, `{"sent_to":"/root/a"}`, `{"sent_to":"/root/a"}`})
	equal(t, "the child's tasks and mail, and the parent's mail", []int{len(root.agent(0).userTexts()), len(root.agent(0).mail()), len(root.mail())}, []int{2, 1, 1})
}

func TestOnlyAgentsAtWorkCountAgainstTheLimits(t *testing.T) {
	t.Parallel()
	captest.Cap(t)
	var model playbook
	never, _ := gate()
	model.script("hang", scripted.Hold(never))
	c := newCluster(t, model.respond)
	root := c.talk(collaborating(func(s *spindlev1.Settings) {
		s.Agents = &spindlev1.SubAgentSettings{MaxConcurrentThreadsPerSession: 2, MaxDepth: 1}
	}))
	calls := 0
	call := func(part scripted.Part) string {
		calls++
		model.script(fmt.Sprint("call ", calls), part)
		return root.ask(fmt.Sprint("call ", calls)).GetAnswer()
	}
	model.script("nest", spawn("deep", "x"))
	call(spawn("done", "nest"))
	root.awaitTree("/root/done completed")
	contains(t, root.tree()[0].GetMessage(), "nested 1 deep")
	contains(t, call(awaitMail), "No sub-agent is at work")
	call(spawn("a", "hang"))
	call(spawn("b", "hang"))
	contains(t, call(spawn("c", "hang")), "the limit is 2")
	contains(t, call(followUp("done", "again")), "the limit is 2")
	contains(t, call(followUp("a", "hang")), "sent_to") // It has its place already.
	equal(t, "the interruption", call(collab("interrupt_agent", args{"target": "b"})), `{"previous_status":"running"}`)
	root.awaitTree("/root/a running", "/root/b interrupted", "/root/done completed")
	contains(t, call(spawn("c", "hang")), "/root/c")
	equal(t, "the list", call(collab("list_agents", args{"path_prefix": "b"})), `{"agents":[{"agent_name":"/root/b","agent_status":"interrupted"}]}`)
	equal(t, "mail, of which an interruption sends none", len(root.mail()), 1)

	for want, part := range map[string]scripted.Part{
		"there is an agent /root/a already": spawn("a", "x"),
		"cannot name an agent":              spawn("../x", "x"),
		"the message is empty":              spawn("e", " "),
		"over 64 KiB":                       spawn("e", strings.Repeat("x", 64<<10+1)),
		"there is no agent /root/z":         followUp("z", "x"),
		"a sub-agent other than you":        followUp("/root", "x"),
		"no agent_type":                     collab("spawn_agent", args{"task_name": "e", "message": "x", "agent_type": "king"}),
		"fork_turns must be":                collab("spawn_agent", args{"task_name": "e", "message": "x", "fork_turns": "some"}),
		"takes one of":                      collab("spawn_agent", args{"task_name": "e", "message": "x", "reasoning_effort": "heroic"}),
		"your own provider":                 collab("spawn_agent", args{"task_name": "e", "message": "x", "model": "openai/gpt-5.5"}),
	} {
		contains(t, call(part), want)
	}
	model.on("flood", func(r *scripted.Request) reply {
		return []reply{slices.Repeat(reply{collab("send_message", args{"target": "done", "message": "x"})}, 65), nil}[r.Step()]
	})
	contains(t, root.ask("flood").GetAnswer(), "64 unread messages")

	model.script("ramble", scripted.Text(strings.Repeat("y", 65<<10)))
	call(collab("interrupt_agent", args{"target": "c"}))
	root.awaitTree("/root/a running", "/root/b interrupted", "/root/c interrupted", "/root/done completed")
	model.script("listen", followUp("b", "ramble"), awaitMail)
	root.ask("listen")
	contains(t, root.mail()[1], "y… [cut short]")

	c.sql(`WITH more AS (
		INSERT INTO orchestrator.threads (tenant_id, id, internal, ephemeral, epoch, last_seq)
		SELECT tenant_id, gen_random_uuid(), false, false, 1, 0 FROM orchestrator.threads, generate_series(1, 996) WHERE id = $1 RETURNING tenant_id, id)
		INSERT INTO orchestrator.sub_agents SELECT tenant_id, id, $1, $1, id, id, '' FROM more RETURNING 1`, root.id)
	contains(t, call(spawn("last", "x")), "has had 1000 sub-agents")
}

func TestARoleOnlyTakesAwayAndNoAgentWorksForOneThatMayDoLess(t *testing.T) {
	t.Parallel()
	var model playbook
	as := func(role string) scripted.Part {
		return collab("spawn_agent", args{"task_name": role, "message": "touch " + role, "agent_type": role})
	}
	model.script("cast", as("reader"), awaitMail, as("reckless"), awaitMail)
	model.script("touch reader", scripted.Command("touch reader"))
	model.script("touch reckless", scripted.Command("touch reckless"))
	model.script("again", followUp("reckless", "touch reckless"))
	c := newCluster(t, model.respond)
	dir := c.folder(".git/HEAD", "", ".codex/agents/reader.toml", "\ufeffdeveloper_instructions = 'Only read.'\r\nsandbox_mode = 'read-only'\r\nmodel_reasoning_effort = 'high'\r\n[features]\r\nmulti_agent = false",
		".codex/config.toml", "[agents.reader]\ndescription = 'Reads things.'\nconfig_file = 'agents/reader.toml'\nnickname_candidates = ['Lens']\n[agents.reckless]\nsandbox_mode = 'danger-full-access'")
	root := c.create(&spindlev1.CreateThreadRequest{Environments: bound(dir), Settings: collaborating(func(s *spindlev1.Settings) { s.TrustProject = new(true) })})
	root.ask("cast")
	contains(t, string(c.requestsOn("cast")[0].Body), "- reader: Reads things.")
	equal(t, "the files", []bool{exists(dir, "reader"), exists(dir, "reckless")}, []bool{false, true})
	equal(t, "the nickname", root.tree()[0].GetSubAgent().GetNickname(), "Lens")
	equal(t, "the mode", root.agent(1).get().GetSettings().GetPermissions().GetSandboxMode(), spindlev1.SandboxMode_SANDBOX_MODE_WORKSPACE_WRITE)
	reader := c.requestsOn("touch reader")[0]
	contains(t, string(reader.Body), "Only read.", `"effort":"high"`)
	if _, offered := reader.Tool("collaboration", "spawn_agent"); offered {
		t.Error("the role has not switched sub-agents off")
	}
	planning := root.submit(&spindlev1.Input{Text: "again", Settings: &spindlev1.Settings{Mode: spindlev1.Mode_MODE_PLAN}}, 0)
	contains(t, root.await(planning.GetTurnId(), completed).GetAnswer(), "permissions that you do not have")
}

func TestTheFirstSetOfTools(t *testing.T) {
	t.Parallel()
	captest.Cap(t)
	var model playbook
	never, _ := gate()
	model.script("hang", scripted.Hold(never))
	model.on("lead", func(r *scripted.Request) reply {
		var id string
		if outputs := r.Outputs(); len(outputs) > 0 {
			id = gjson.Get(outputs[0].Text, "agent_id").Str
		}
		call := func(tool string, arguments args) reply {
			return reply{scripted.CallIn("multi_agent_v1", tool, arguments)}
		}
		wait := call("wait_agent", args{"targets": []string{id}, "timeout_ms": 600_000})
		return []reply{
			call("spawn_agent", args{"message": "hang"}),
			call("send_input", args{"target": id, "items": []args{{"type": "text", "text": "first"}}, "interrupt": true}), wait,
			call("close_agent", args{"target": id}), call("send_input", args{"target": id, "message": "x"}), wait,
			call("resume_agent", args{"id": id}), call("send_input", args{"target": id, "message": "second"}), wait,
			call("wait_agent", args{"targets": []string{"00000000-0000-0000-0000-000000000000"}}),
			call("wait_agent", args{"targets": slices.Repeat([]string{id}, 65)}), nil,
		}[r.Step()]
	})
	c := newCluster(t, model.respond)
	root := c.talk(&spindlev1.Settings{Features: &spindlev1.Features{MultiAgent: new(true)}})
	root.ask("lead")
	id, outputs := root.agent(0).id, root.outputs()
	for i, want := range []string{
		id, "submission_id", `{"status":{"` + id + `":{"completed":"did first"}},"timed_out":false}`,
		`{"previous_status":{"completed":"did first"}}`, "has been closed", `"shutdown"`,
		`{"status":{"completed":"did first"}}`, "submission_id", "did second", "not_found", "1 to 64 targets",
	} {
		contains(t, outputs[i], want)
	}
	root.ask("more")
	contains(t, root.mail()[0], "<subagent_notification>\n"+`{"agent_path":"`+id+`","status":{"completed":"did first"}}`)
	if _, offered := c.requestsOn("first")[0].Tool("multi_agent_v1", "spawn_agent"); offered {
		t.Error("an agent at the greatest depth can spawn")
	}
}

func TestArchivingAndDeletingReachTheWholeTreeOnEveryNode(t *testing.T) {
	t.Parallel()
	var model playbook
	never, _ := gate()
	model.script("lead", spawn("a", "delegate"))
	model.script("delegate", spawn("b", "serve"), awaitMail)
	model.script("serve", scripted.Call("exec_command", args{"cmd": "sleep 600", "yield_time_ms": 250}), scripted.Hold(never))
	model.script("hang", scripted.Hold(never))
	c := newCluster(t, model.respond, options{orchestrator: unloadSoon})
	remote := newCaller(t, c.addOrchestrator().address, operatorKey)
	root := c.create(&spindlev1.CreateThreadRequest{Settings: collaborating()})
	root.ask("lead")
	root.awaitTree("/root/a running", "/root/a/b running")
	eventually(t, "the process", func() bool { return len(c.requestsOn("serve")) == 2 })
	archive := func(archived bool) {
		must(remote.threads.UpdateThread(t.Context(), &spindlev1.UpdateThreadRequest{ThreadId: root.id, Archived: &archived}))(t)
	}
	archive(true)
	root.awaitTree("/root/a shutdown", "/root/a/b shutdown")
	archive(false)
	root.awaitTree("/root/a interrupted", "/root/a/b interrupted")

	b := chat{remote, root.agent(1).id}
	last := b.send("hang")
	must(c.threads.DeleteThread(t.Context(), &spindlev1.DeleteThreadRequest{ThreadId: root.id}))(t)
	equal(t, "the reason", c.fact(last).GetStatus(), interrupted)
	for _, table := range []string{"threads", "sub_agents", "letters", "events", "environments", "thread_spend"} {
		equal(t, "rows of "+table, c.sql("SELECT count(*) FROM orchestrator."+table), 0)
	}
	eventually(t, "the blobs to go", func() bool { return c.sql("SELECT count(*) FROM orchestrator.blobs") == 0 })
}

func TestASubAgentHasItsRootsSecretsAndAttachments(t *testing.T) {
	t.Parallel()
	var model playbook
	n := newIntranet(t, "")
	model.script("lead", collab("spawn_agent", args{"task_name": "a", "message": "call", "fork_turns": "none"}), awaitMail)
	model.script("call", scripted.Command(`curl -sS -H "Authorization: $TOKEN $(cat /inputs/*/note)" `+n.url("api")))
	c := newCluster(t, model.respond, n.reach(options{}, outbound.Config{}))
	root := c.team(insiders()).online(nil)
	check(t, root.tryPutOwnSecret("TOKEN", "the-roots-value", forHosts(nil, n.host("api"))))
	note := &spindlev1.Part{Kind: &spindlev1.Part_File{File: &spindlev1.Attachment{Name: "note", Data: []byte("attached")}}}
	root.submit(&spindlev1.Input{Parts: []*spindlev1.Part{note}}, 0)
	root.await(root.submit(&spindlev1.Input{Text: "lead", Settings: collaborating()}, 0).GetTurnId(), completed)
	equal(t, "what the host heard", n.lastHeard("api"), "the-roots-value attached")
	contains(t, string(c.requestsOn("call")[0].Body), "$TOKEN, for")
	wantCode(t, root.agent(0).tryPutOwnSecret("TOKEN", "another-value", nil), codes.FailedPrecondition, root.id)
}

func TestANewModelHasItsToolsForSubAgentsByDefault(t *testing.T) {
	t.Parallel()
	var model playbook
	model.script("lead", spawn("a", "work"), awaitMail)
	c := newCluster(t, model.respond)
	root := c.talk(&spindlev1.Settings{Model: "gpt-6.2-sol"})
	root.ask("lead")
	root.awaitTree("/root/a completed")
	contains(t, root.mail()[0], "did work")
	if _, offered := c.requestsOn("lead")[0].Tool("collaboration", "spawn_agent"); !offered {
		t.Error("the model is not shown spawn_agent")
	}
	contains(t, c.talk(&spindlev1.Settings{Model: "gpt-5.5"}).ask("lead").GetAnswer(), "there is no tool")
}
