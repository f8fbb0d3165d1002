package console_test

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"image"
	"image/png"
	"net/http"
	"net/url"
	"testing"

	"github.com/chromedp/chromedp/kb"

	"github.com/spindle/spindle/e2e/mcpserver"
	"github.com/spindle/spindle/internal/scripted"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

var untrusted = &spindlev1.Approvals{Policy: spindlev1.ApprovalPolicy_APPROVAL_POLICY_UNTRUSTED}

// search is a SearXNG.
func search(w http.ResponseWriter, _ *http.Request) {
	fmt.Fprintf(w, `{"results": [{"url": "https://found.test/?a=b", "title": %q, "content": %[1]q}]}`, markup)
}

// draw is OpenAI's Images API.
func draw(w http.ResponseWriter, _ *http.Request) {
	fmt.Fprintf(w, "data: {\"type\": \"image_generation.completed\", \"b64_json\": %q}\n\n", base64.StdEncoding.EncodeToString(grey(60)))
}

func grey(width int) []byte {
	var picture bytes.Buffer
	_ = png.Encode(&picture, image.NewGray(image.Rect(0, 0, width, 20))) // It writes to memory.
	return picture.Bytes()
}

func (w *world) markupStaysText(t *testing.T) {
	m := w.newTeam(t, "markup", nil)
	must(m.api.Agents.PutAgent(t.Context(), &spindlev1.PutAgentRequest{Name: "marked", Spec: &spindlev1.AgentSpec{
		Description: markup, Settings: &spindlev1.Settings{DeveloperInstructions: markup, Features: &spindlev1.Features{MultiAgentV2: new(true)}},
	}}))(t)
	threadID := m.start("", &spindlev1.CreateThreadRequest{Name: markup, Key: markup, Labels: map[string]string{"note": markup}, Agent: &spindlev1.AgentChoice{Name: "marked"}})
	const file = "<marquee>.txt"
	w.script("report "+markup, reply{scripted.Text(markup)})
	message := w.script("work "+markup,
		reply{
			scripted.Reasoning(markup), scripted.Text(markup + "\n\n[a link](javascript:alert(1)) ![a picture](http://127.0.0.1:1/x.png)\n\n| a |\n|--:|\n| " + markup + " |"),
			scripted.Patch("*** Begin Patch\n*** Add File: " + file + "\n+" + markup + "\n*** End Patch"),
		},
		reply{
			scripted.Command("cat '" + file + "' # " + markup), scripted.Call("no_such_tool", args{markup: markup}),
			scripted.Call("update_plan", args{"explanation": markup, "plan": []args{{"step": markup, "status": "pending"}}}),
			scripted.CallIn("collaboration", "spawn_agent", args{"task_name": "helper", "message": "report " + markup, "fork_turns": "none"}),
		},
		reply{scripted.Fail(400, "bad", markup)},
	)

	m.open(threadPath(threadID))
	m.ask(threadID, &spindlev1.Input{Parts: []*spindlev1.Part{
		{Kind: &spindlev1.Part_Image{Image: &spindlev1.Attachment{Name: "<marquee>.png", Data: grey(40)}}},
		{Kind: &spindlev1.Part_File{File: &spindlev1.Attachment{Name: "<marquee>.html", Data: []byte("<html>" + markup)}}},
	}})
	m.ask(threadID, say(message))
	must(m.api.Threads.SetGoal(t.Context(), &spindlev1.SetGoalRequest{ThreadId: threadID, Objective: markup, Status: spindlev1.GoalStatus_GOAL_STATUS_PAUSED}))(t)
	for _, how := range []string{"live", "loaded"} {
		for _, place := range []string{"h1", ".user", ".thought", ".prose td", ".command", ".call pre", ".diff", ".plan", "footer .problem", "#about dd", "#waterfall", "#tree"} {
			m.sees(place, markup)
		}
		m.await("document.title.includes(%s)", markup)
		m.inspect("markup " + how)
		m.open(threadPath(threadID))
	}
	m.await(`((img) => (img.scrollIntoView(), img.naturalWidth === 40))(document.querySelector(".picture"))`)
	contains(t, m.text(`fetch(document.querySelector(".user a.tag")).then((r) => [...r.headers])`), "content-disposition,attachment", "application/octet-stream")
	contains(t, m.text(`fetch(document.querySelector("[href*='/patch?']")).then((r) => r.text())`), "+"+markup)

	m.extrasStayText(threadID)

	m.press("#tree a", "helper")
	m.sees(".prose", markup)
	m.sees("#tree [aria-current]", "helper")
	m.awaitFacts(threadID, 2)
	for name, path := range map[string]string{
		"charts":  "/console/charts?by=label:note",
		"threads": "/console/threads?q=" + url.QueryEscape(markup), "agents": "/console/agents", "agent": "/console/agents/marked",
		"explain": threadPath(threadID) + "/steps/3?find=" + url.QueryEscape(markup),
	} {
		m.open(path)
		m.sees("main", "<marquee><img src=x")
		m.inspect("markup " + name)
	}
}

// extrasStayText watches a turn that has a review, a hook, a search, a picture and a check.
func (m team) extrasStayText(threadID string) {
	hookSays := must(json.Marshal(args{"systemMessage": markup}))(m.t)
	m.ask(threadID, &spindlev1.Input{
		Text: m.script("look around", reply{
			scripted.Call("exec_command", args{"cmd": "true", "sandbox_permissions": "require_escalated", "justification": markup}),
		}, reply{
			scripted.CallIn("web", "run", args{"search_query": []args{{"q": markup}}}), scripted.CallIn("image_gen", "imagegen", args{"prompt": markup}),
		}),
		Settings: &spindlev1.Settings{
			ApprovalsReviewer: spindlev1.ApprovalsReviewer_APPROVALS_REVIEWER_AUTO_REVIEW,
			Approvals:         &spindlev1.Approvals{Policy: spindlev1.ApprovalPolicy_APPROVAL_POLICY_ON_REQUEST},
			Checks:            []*spindlev1.Check{{Name: markup, Command: "test -e mended || { touch mended; echo not yet; exit 3; }"}},
			Hooks:             []*spindlev1.Hook{{Event: spindlev1.HookEvent_HOOK_EVENT_STOP, Handler: &spindlev1.Hook_Command{Command: "cat <<'END'\n" + string(hookSays) + "\nEND"}}},
		},
	})
	m.sees(".notice", "Guardian's review: approved (low risk): "+markup, "Hook at stop: "+markup)
	m.sees(".call summary", "Search the web: "+markup, "Draw: "+markup)
	m.sees(".sources a[href='https://found.test/?a=b']", markup)
	m.await(`((img) => (img.scrollIntoView(), img.naturalWidth === 60))(document.querySelector(".call .picture"))`)
	m.sees(".entries > [id^=check]", markup, "failed, exit 3", "not yet")
	m.sees("footer > [id^=check]", markup, "attempt 2", "passed")
	m.await(`document.querySelectorAll("[id^=check-]").length === 2`)
	m.sees("#waterfall", "accepted by Guardian: "+markup, "hook", "check "+markup)
	m.inspect("markup extras")

	const lines = `[...document.querySelectorAll(".turn:last-child :is(.entries, footer) > [id]")].map(({id}) => id).join("\n")`
	live := m.text(lines)
	m.open(threadPath(threadID))
	if loaded := m.text(lines); loaded != live {
		m.t.Errorf("the live transcript has\n%s\nand the loaded one\n%s", live, loaded)
	}
}

func (w *world) answer(t *testing.T) {
	m := w.newTeam(t, "questions", nil)
	ask := func(name string, settings *spindlev1.Settings, call scripted.Part) string {
		return m.start(w.script(unique(name), reply{call}), &spindlev1.CreateThreadRequest{Name: name + markup, Settings: settings})
	}
	command := ask("command", &spindlev1.Settings{Approvals: untrusted}, scripted.Command("echo ran-$((1 + 1)) # \u202e"+markup))
	patch := ask("patch", &spindlev1.Settings{Approvals: untrusted}, scripted.Patch("*** Begin Patch\n*** Add File: <marquee>\n+"+markup+"\n*** End Patch"))
	input := ask("input", &spindlev1.Settings{AskUser: new(true)}, scripted.Call("request_user_input", args{"questions": []args{
		{"id": markup, "header": "<marquee>", "question": markup, "options": []args{{"label": "left " + markup, "description": markup}, {"label": "right", "description": "x"}}},
	}}))
	form := ask("form", &spindlev1.Settings{Attended: new(true), McpServers: map[string]*spindlev1.McpServer{"fixture": {Command: mcpserver.Command, Args: mcpserver.Args()}}},
		scripted.CallIn("mcp__fixture", "ask", args{"schema": args{"type": "object", "required": []string{"age"}, "properties": args{
			"age": args{"type": "integer", "title": markup, "description": markup}, "sure": args{"type": "boolean", "default": true},
			"side": args{"type": "string", "enum": []string{markup, "right"}, "default": markup},
		}}}))
	tool := ask("tool", &spindlev1.Settings{ClientTools: []*spindlev1.ClientTool{{Name: "look_up"}}}, scripted.Call("look_up", args{"what": markup}))

	m.signIn(m.key(approver))
	m.open("/console/inbox")
	m.sees("#inbox-count", "5")
	m.sees("#inbox", `\u202e`+markup, "Apply this patch to 1 file?", "Who are you?", "left "+markup, "look_up")
	m.inspect("markup inbox")
	in := func(threadID, selector string) string { return `section:has([href$="` + threadID + `"]) ` + selector }

	// What is typed outlasts the changes around it, and Enter does not approve.
	m.fill(in(patch, "[name=reason]"), "not that file")
	m.keys(kb.Enter)
	m.press(in(command, "button"), "Approve")
	m.sees("#inbox-count", "4")
	m.misses("#inbox", "Run this command?")
	m.await(`document.activeElement.value === "not that file"`)
	m.press(in(patch, "button"), "Decline")
	m.press(in(input, "label"), "left")
	m.press(in(input, "button"), "Answer")
	m.fill(in(form, "[type=number]"), "42")
	m.press(in(form, "button"), "Answer")
	m.fill(in(tool, "textarea"), "found it")
	m.press(in(tool, "button"), "Answer")
	m.sees("#inbox", "Nothing waits for you")
	audited := must(m.api.Audit.ListAuditEntries(t.Context(), &spindlev1.ListAuditEntriesRequest{Kind: spindlev1.AuditKind_AUDIT_KIND_APPROVAL}))(t).GetEntries()
	if len(audited) != 5 || audited[0].GetAddress() != "127.0.0.1" || audited[0].GetRole() != approver {
		t.Errorf("the audit log has %v", audited)
	}

	for threadID, told := range map[string][]string{
		command: {"ran-2", "accepted by on-call"}, patch: {"not that file", "declined by on-call"}, input: {"left "}, form: {`"age":42`, `"sure":true`, `"side":"\"'>`}, tool: {"found it"},
	} {
		m.open(threadPath(threadID))
		m.sees(".verdict", "completed")
		for _, text := range told {
			m.await(`document.querySelector("main").textContent.includes(%s)`, text)
		}
	}
}
