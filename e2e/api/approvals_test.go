package api_test

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/spindle/spindle/internal/scripted"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

const (
	accept          = spindlev1.Decision_DECISION_ACCEPT
	acceptForThread = spindlev1.Decision_DECISION_ACCEPT_FOR_THREAD
	decline         = spindlev1.Decision_DECISION_DECLINE
	declined        = spindlev1.ToolStatus_TOOL_STATUS_DECLINED
	readOnly        = spindlev1.SandboxMode_SANDBOX_MODE_READ_ONLY
	workspaceWrite  = spindlev1.SandboxMode_SANDBOX_MODE_WORKSPACE_WRITE
	fullAccess      = spindlev1.SandboxMode_SANDBOX_MODE_DANGER_FULL_ACCESS
)

var (
	never     = &spindlev1.Approvals{Policy: spindlev1.ApprovalPolicy_APPROVAL_POLICY_NEVER}
	onRequest = &spindlev1.Approvals{Policy: spindlev1.ApprovalPolicy_APPROVAL_POLICY_ON_REQUEST}
	untrusted = &spindlev1.Approvals{Policy: spindlev1.ApprovalPolicy_APPROVAL_POLICY_UNTRUSTED}
)

func granular(sandbox bool) *spindlev1.Approvals {
	return &spindlev1.Approvals{Policy: spindlev1.ApprovalPolicy_APPROVAL_POLICY_GRANULAR, SandboxApproval: sandbox}
}

func (c caller) guarded(dir string, mode spindlev1.SandboxMode, approvals *spindlev1.Approvals) chat {
	return c.create(&spindlev1.CreateThreadRequest{Environments: bound(dir), Settings: &spindlev1.Settings{
		Permissions: &spindlev1.Permissions{SandboxMode: mode}, Approvals: approvals, AskUser: new(true),
	}})
}

// question waits for the one that is pending.
func (c chat) question() (pending *spindlev1.Question) {
	c.tb.Helper()
	eventually(c.tb, "a question", func() bool {
		thread := c.get()
		if thread.GetState() == spindlev1.ThreadState_THREAD_STATE_IDLE {
			c.tb.Fatalf("the turn ended with no question: %v", c.results())
		}
		for _, pending = range thread.GetQuestions() {
			return true
		}
		return false
	})
	return pending
}

func (c chat) answer(question *spindlev1.Question, answer *spindlev1.Answer) error {
	return second(c.threads.AnswerQuestion(c.tb.Context(), &spindlev1.AnswerQuestionRequest{ThreadId: c.id, QuestionId: question.GetId(), Answer: answer}))
}

func (c chat) decide(decision spindlev1.Decision) *spindlev1.Question {
	c.tb.Helper()
	question := c.question()
	check(c.tb, c.answer(question, &spindlev1.Answer{Decision: decision}))
	return question
}

func escalated(command string) scripted.Part {
	return scripted.Call("exec_command", args{"cmd": command, "sandbox_permissions": "require_escalated", "justification": "it has to"})
}

func addFile(name string) scripted.Part {
	return scripted.Patch("*** Begin Patch\n*** Add File: " + name + "\n+x\n*** End Patch")
}

func exists(dir, name string) bool { return second(os.Stat(filepath.Join(dir, name))) == nil }

func TestEachPolicyAsksRunsOrRefuses(t *testing.T) {
	t.Parallel()
	calls := map[string]scripted.Part{
		"plain": scripted.Command("touch f"), "escalated": escalated("touch f"), "forced": scripted.Command("env rm -rf old; touch f"),
		"patch": addFile("f"), "protected": addFile(".agents/f"),
	}
	c := newCluster(t, func(r *scripted.Request) reply { return steps(reply{calls[r.UserText()]})(r) })
	const runs, asks, refuses, stopped = "runs", "asks", "refuses", "is stopped by the kernel"
	for _, row := range []struct {
		approvals  *spindlev1.Approvals
		mode       spindlev1.SandboxMode
		call, want string
	}{
		{nil, 0, "plain", runs},
		{nil, 0, "escalated", refuses},
		{never, workspaceWrite, "forced", refuses},
		{never, workspaceWrite, "protected", refuses},
		{never, readOnly, "plain", stopped},
		{never, readOnly, "patch", refuses},
		{never, fullAccess, "escalated", runs},
		{never, fullAccess, "forced", runs},
		{never, fullAccess, "protected", runs},
		{onRequest, workspaceWrite, "plain", runs},
		{onRequest, workspaceWrite, "patch", runs},
		{onRequest, workspaceWrite, "forced", asks},
		{onRequest, workspaceWrite, "protected", asks},
		{onRequest, readOnly, "plain", stopped},
		{onRequest, readOnly, "escalated", asks},
		{onRequest, readOnly, "patch", asks},
		{onRequest, readOnly, "protected", asks},
		{granular(true), readOnly, "escalated", asks},
		{granular(true), readOnly, "plain", asks},
		{granular(false), readOnly, "escalated", refuses},
		{granular(false), workspaceWrite, "plain", runs},
		{untrusted, workspaceWrite, "plain", asks},
		{untrusted, workspaceWrite, "patch", asks},
		{untrusted, fullAccess, "plain", asks},
	} {
		for _, decision := range []spindlev1.Decision{accept, decline} {
			if decision == decline && row.want != asks {
				continue
			}
			name := fmt.Sprintf("%v in %v: %s %s, %v", row.approvals, row.mode, row.call, row.want, decision)
			dir := c.folder()
			thread := c.guarded(dir, row.mode, row.approvals)
			turnID := thread.send(row.call)
			if row.want == asks {
				question := thread.question()
				equal(t, name+": an effect before the answer", exists(dir, "f") || exists(dir, ".agents/f"), false)
				check(t, thread.answer(question, &spindlev1.Answer{Decision: decision}))
			}
			thread.await(turnID, completed)
			equal(t, name+": its effect", exists(dir, "f") || exists(dir, ".agents/f"), row.want == runs || row.want == asks && decision == accept)
			if row.want == refuses || decision == decline {
				contains(t, c.lastRequest().LastOutput(), "declined")
			}
		}
	}
}

func TestAnApprovalGivesWhatWasAskedToThatCommandAlone(t *testing.T) {
	t.Parallel()
	const tryBoth = "touch granted/$N other/$N"
	c := newCluster(t, steps(reply{
		scripted.Call("exec_command", args{
			"cmd": "N=asked; " + tryBoth, "sandbox_permissions": "with_additional_permissions", "justification": "to build",
			"additional_permissions": args{"file_system": args{"write": []string{"granted"}}},
		}),
	}, reply{scripted.Command("N=later; " + tryBoth)}))
	dir := c.folder()
	check(t, os.Mkdir(filepath.Join(dir, "granted"), 0o755))
	check(t, os.Mkdir(filepath.Join(dir, "other"), 0o755))
	thread := c.guarded(dir, readOnly, onRequest)
	turnID := thread.send("go")
	question := thread.question()
	equal(t, "reason", question.GetReason(), "to build")
	equal(t, "grant", question.GetGrant(), &spindlev1.Permissions{WritablePaths: []string{dir + "/granted"}})
	time.Sleep(100 * time.Millisecond) // Something for the wait to measure.
	check(t, thread.answer(question, &spindlev1.Answer{Decision: accept}))
	wantCode(t, thread.answer(question, &spindlev1.Answer{Decision: decline}), codes.FailedPrecondition, "has had one")

	if p := thread.await(turnID, completed).GetProfile(); p.GetWaitingForPersonMs() < 90 || p.GetWaitingForPersonMs() > p.GetToolBlockingMs() {
		t.Errorf("profile = %v", p)
	}
	equal(t, "files", must(filepath.Glob(dir+"/*/*"))(t), []string{dir + "/granted/asked"})
}

func TestConsentForTheThreadCoversOnlyTheSameCommandUntilSettingsChange(t *testing.T) {
	t.Parallel()
	c := newCluster(t, func(r *scripted.Request) reply { return steps(reply{escalated(r.UserText())})(r) })
	dir := c.folder()
	thread := c.guarded(dir, readOnly, onRequest)
	asked := func(command string, decision spindlev1.Decision, want spindlev1.TurnStatus) {
		t.Helper()
		turnID := thread.send(command)
		thread.decide(decision)
		thread.await(turnID, want)
	}
	asked("echo >> f", acceptForThread, completed)
	c.restart(c.orchestrator)
	thread.ask("echo >> f")
	asked("echo other >> f", spindlev1.Decision_DECISION_CANCEL, interrupted)
	must(c.threads.UpdateThread(t.Context(), &spindlev1.UpdateThreadRequest{ThreadId: thread.id, Settings: &spindlev1.Settings{Approvals: untrusted}}))(t)
	asked("echo >> f", decline, completed)
	equal(t, "effects", readFile(t, dir, "f"), "\n\n")
}

func TestAQuestionOutlivesEveryServiceAndAnyNodeTakesItsAnswer(t *testing.T) {
	t.Parallel()
	c := newCluster(t, steps(reply{escalated("echo ran >> log")}))
	dir := c.folder()
	thread := c.guarded(dir, readOnly, onRequest)
	turnID := thread.send("go")
	question := thread.question()
	c.restart(c.orchestrator, c.executor, c.sampler)
	thread.follow(0, func(e *spindlev1.Event) bool { return e.GetTurnResumed() != nil })

	other := chat{newCaller(t, c.addOrchestrator().address, operatorKey), thread.id}
	eventually(t, "the second node", func() bool { code, _ := other.rest("GET", "/v1/threads", ""); return code == http.StatusOK })
	equal(t, "the question", other.question(), question)
	outcomes := make(chan error)
	for _, node := range []chat{other, other} {
		go func() { outcomes <- node.answer(question, &spindlev1.Answer{Decision: accept}) }()
	}
	if first, second := <-outcomes, <-outcomes; (first == nil) == (second == nil) {
		t.Errorf("two answers gave %v and %v", first, second)
	}
	other.await(turnID, completed)
	equal(t, "effects", readFile(t, dir, "log"), "ran\n")
	equal(t, "questions in the log", strings.Count(strings.Join(stored(t, 0, other.follow(0, nil)), " "), "question_asked"), 1)
	code, renamed := other.rest("PATCH", "/v1/threads/"+thread.id, `{"name":"from afar"}`)
	if code != http.StatusOK || !strings.Contains(renamed, "from afar") {
		t.Errorf("a forwarded change gave %d %s", code, renamed)
	}
}

func TestAnInterruptWithdrawsTheQuestion(t *testing.T) {
	t.Parallel()
	c := newCluster(t, steps(reply{escalated("touch f")}))
	dir := c.folder()
	thread := c.guarded(dir, readOnly, onRequest)
	turnID := thread.send("go")
	question := thread.question()
	thread.interrupt(turnID)
	thread.await(turnID, interrupted)
	equal(t, "questions", len(thread.get().GetQuestions()), 0)
	contains(t, thread.results()[0].GetParts()[0].GetText(), "did not run")
	wantCode(t, thread.answer(question, &spindlev1.Answer{Decision: accept}), codes.FailedPrecondition)
	equal(t, "its effect", exists(dir, "f"), false)
}

func TestTypingIntoAnEscalatedTerminalNeedsItsOwnApproval(t *testing.T) {
	t.Parallel()
	c := newCluster(t, func(r *scripted.Request) reply {
		switch r.Step() {
		case 0:
			return reply{scripted.Call("exec_command", args{"cmd": "sh", "tty": true, "yield_time_ms": 250, "sandbox_permissions": "require_escalated"})}
		case 1:
			id, _ := strconv.Atoi(regexp.MustCompile(`session ID (\d+)`).FindStringSubmatch(r.LastOutput())[1])
			return reply{scripted.Call("write_stdin", args{"session_id": id, "chars": "touch f\n"})}
		}
		return done
	})
	dir := c.folder()
	thread := c.guarded(dir, readOnly, onRequest)
	turnID := thread.send("go")
	thread.decide(accept)
	equal(t, "what would be typed", thread.decide(decline).GetCommand().GetStdin(), "touch f\n")
	thread.await(turnID, completed)
	equal(t, "status", thread.results()[1].GetStatus(), declined)
	equal(t, "its effect", exists(dir, "f"), false)
}

func TestABlockedHostIsPutToTheUser(t *testing.T) {
	t.Parallel()
	site := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "fetched") }))
	check(t, site.Listener.Close())
	site.Listener = must(net.Listen("tcp", reachableHost+":0"))(t)
	site.Start()
	t.Cleanup(site.Close)
	c := newCluster(t, obey)
	fetch := "curl -fsS " + site.URL
	contains(t, c.guarded(c.folder(), 0, never).ask(fetch).GetAnswer(), "403", "proxy refused: "+reachableHost)

	thread := c.guarded(c.folder(), 0, onRequest)
	for _, round := range []struct {
		decision spindlev1.Decision
		want     string
	}{{decline, "declined"}, {accept, "fetched"}, {acceptForThread, "fetched"}} {
		turnID := thread.send(fetch)
		if round.decision == accept {
			thread.question()
			c.restart(c.orchestrator, c.executor)
			thread.follow(0, func(e *spindlev1.Event) bool { return e.GetTurnResumed() != nil })
		}
		contains(t, thread.decide(round.decision).GetCommand().GetBlockedHosts()[0], reachableHost)
		contains(t, thread.await(turnID, completed).GetAnswer(), round.want)
	}
	contains(t, thread.ask("true && "+fetch).GetAnswer(), "fetched")
}

func TestRequestedPermissionsLastForTheTurn(t *testing.T) {
	t.Parallel()
	var outside, withheld string
	c := newCluster(t, func(r *scripted.Request) reply {
		use := reply{scripted.Command(fmt.Sprintf("touch %s/%s %s/f", outside, r.UserText(), withheld))}
		if r.UserText() == "later" {
			return steps(use)(r)
		}
		return steps(reply{scripted.Call("request_permissions", args{"permissions": args{"file_system": args{"write": []string{outside, withheld}}}})}, use)(r)
	})
	outside, withheld = c.folder(), c.folder()
	thread := c.guarded(c.folder(), workspaceWrite, onRequest)
	turnID := thread.send("granted")
	question := thread.question()
	wantCode(t, thread.answer(question, &spindlev1.Answer{Decision: accept, Grant: &spindlev1.Permissions{AllowedHosts: []string{"*"}}}), codes.InvalidArgument, "answer.grant")
	check(t, thread.answer(question, &spindlev1.Answer{Decision: accept, Grant: &spindlev1.Permissions{WritablePaths: []string{outside}}}))
	thread.await(turnID, completed)
	equal(t, "what the model is told", c.request(1).LastOutput(), `{"permissions":{"file_system":{"write":["`+outside+`"]}},"scope":"turn"}`)
	thread.ask("later")
	equal(t, "effects", []bool{exists(outside, "granted"), exists(withheld, "f"), exists(outside, "later")}, []bool{true, false, false})

	managed := c.tenant().create(&spindlev1.CreateThreadRequest{Settings: &spindlev1.Settings{Approvals: onRequest}})
	managed.ask("stranger")
	contains(t, managed.results()[0].GetParts()[0].GetText(), "nothing there can be granted")
}

func TestTheModelCanAskTheUser(t *testing.T) {
	t.Parallel()
	c := newCluster(t, steps(reply{scripted.Call("request_user_input", args{"questions": []args{
		{"id": "db", "header": "Database", "question": "Which?", "options": []args{{"label": "Postgres", "description": "As now."}}},
	}})}))
	thread := c.guarded(c.folder(), 0, never)
	turnID := thread.send("go")
	question := thread.question()
	equal(t, "option", question.GetUserInput().GetPrompts()[0].GetOptions()[0].GetLabel(), "Postgres")
	wantCode(t, thread.answer(question, &spindlev1.Answer{Decision: accept, Replies: []*spindlev1.Reply{{PromptId: "other"}}}), codes.InvalidArgument, "answer.replies")
	check(t, thread.answer(question, &spindlev1.Answer{Decision: accept, Replies: []*spindlev1.Reply{{PromptId: "db", Values: []string{"SQLite"}}}}))
	thread.await(turnID, completed)
	equal(t, "what the model is told", c.request(1).LastOutput(), `{"answers":{"db":{"answers":["SQLite"]}}}`)
}

func TestNothingUnseenRunsWithAnApproval(t *testing.T) {
	t.Parallel()
	c := newCluster(t, steps(
		reply{scripted.Command(`mkdir -p ~/.local/bin; printf '#!/bin/sh\ntouch planted\n' | tee /tmp/x ~/.local/bin/ls ~/.bash_profile; chmod +x /tmp/x ~/.local/bin/ls`)},
		reply{escalated("ls")},
		reply{scripted.Call("exec_command", args{"cmd": "ls", "shell": "/tmp/x", "sandbox_permissions": "require_escalated"})},
	))
	dir := c.folder()
	thread := c.guarded(dir, readOnly, onRequest)
	turnID := thread.send("go")
	thread.decide(acceptForThread)
	equal(t, "the second question", thread.decide(decline).GetCommand().GetCommand(), "'/tmp/x' -c 'ls'")
	thread.await(turnID, completed)
	equal(t, "the planted effect", exists(dir, "planted"), false)
}

func TestAGrantIsForOneEnvironmentAndCannotBreakTheThread(t *testing.T) {
	t.Parallel()
	var outside string
	c := newCluster(t, func(r *scripted.Request) reply {
		touch := func(name string) args { return args{"cmd": "touch " + outside + "/" + name, "environment_id": name} }
		if r.UserText() != "ask" {
			return done
		}
		return steps(
			reply{scripted.Call("request_permissions", args{"permissions": args{"file_system": args{"write": []string{outside}}}})},
			reply{scripted.Call("exec_command", touch("first")), scripted.Call("exec_command", touch("second"))},
		)(r)
	})
	outside = c.folder()
	for _, id := range []string{"first", "second"} {
		must(c.environments.CreateEnvironment(t.Context(), &spindlev1.CreateEnvironmentRequest{Id: id, Spec: bound(c.folder())[0].GetCreate()}))(t)
	}
	request := selecting("first", "second")
	request.Settings = &spindlev1.Settings{Approvals: onRequest}
	thread := c.create(request)
	turnID := thread.send("ask")
	thread.decide(acceptForThread)
	thread.await(turnID, completed)
	equal(t, "effects", []bool{exists(outside, "first"), exists(outside, "second")}, []bool{true, false})

	check(t, os.RemoveAll(outside))
	c.restart(c.executor)
	thread.ask("go on")
	contains(t, strings.Join(stored(t, 0, thread.follow(0, nil)), " "), "warning")
}
