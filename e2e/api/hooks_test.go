package api_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"
	"google.golang.org/grpc/codes"

	"github.com/spindle/spindle/internal/captest"
	"github.com/spindle/spindle/internal/hook"
	"github.com/spindle/spindle/internal/scripted"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator"
)

// record is a hook that appends its event to a file.
const record = "cat /dev/stdin >> events"

func on(event spindlev1.HookEvent, command string, with ...func(*spindlev1.Hook)) *spindlev1.Hook {
	h := &spindlev1.Hook{Event: event, Handler: &spindlev1.Hook_Command{Command: command}}
	for _, change := range with {
		change(h)
	}
	return h
}

func matching(matcher string) func(*spindlev1.Hook) {
	return func(h *spindlev1.Hook) { h.Matcher = matcher }
}

// specific is a hook that prints some fields of hookSpecificOutput.
func specific(event spindlev1.HookEvent, fields string) string {
	return fmt.Sprintf(`echo '{"hookSpecificOutput": {"hookEventName": %q, %s}}'`, hook.EventName(event), fields)
}

func (c caller) hooked(dir string, approvals *spindlev1.Approvals, hooks ...*spindlev1.Hook) chat {
	return c.create(&spindlev1.CreateThreadRequest{Environments: bound(dir), Settings: &spindlev1.Settings{Approvals: approvals, Hooks: hooks}})
}

// recorded returns a field of each event in a folder's file.
func recorded(t *testing.T, dir, field string) (values []string) {
	t.Helper()
	for line := range strings.Lines(readFile(t, dir, "events")) {
		values = append(values, gjson.Get(line, field).String())
	}
	return values
}

// hookedModel is obey, with a few prompts of its own.
func hookedModel(r *scripted.Request) reply {
	switch {
	case asksForSummary(r):
		return reply{scripted.Text("a summary")}
	case r.Step() == 0 && r.UserText() == "patch":
		return reply{addFile("patched")}
	case r.Step() == 0 && strings.HasPrefix(r.UserText(), "text("):
		return evaluate(r)
	}
	return obey(r)
}

func (c chat) setArchived(archived bool) {
	c.tb.Helper()
	must(c.threads.UpdateThread(c.tb.Context(), &spindlev1.UpdateThreadRequest{ThreadId: c.id, Archived: &archived}))(c.tb)
}

func TestHooksAroundACall(t *testing.T) {
	t.Parallel()
	captest.Cap(t)
	c := newCluster(t, hookedModel)
	const pre, post, permission = hook.PreToolUse, hook.PostToolUse, hook.PermissionRequest
	impatient := func(h *spindlev1.Hook) { h.TimeoutSeconds = 1 }
	allow := on(permission, specific(permission, `"decision": {"behavior": "allow"}`))
	for name, row := range map[string]struct {
		hooks         []*spindlev1.Hook
		approvals     *spindlev1.Approvals
		ran           bool
		told, warning string
	}{
		"says nothing":        {hooks: []*spindlev1.Hook{on(pre, "echo chatter")}, ran: true, told: "Output:\nout\n"},
		"does not match":      {hooks: []*spindlev1.Hook{on(pre, "exit 1", matching("Bas|Edit")), on(pre, "exit 1", matching("^mcp__"))}, ran: true},
		"exits with 2":        {hooks: []*spindlev1.Hook{on(pre, "true"), on(pre, "echo not that >/dev/stderr; exit 2", matching("^Ba"))}, told: "a hook blocked it: not that"},
		"denies":              {hooks: []*spindlev1.Hook{on(pre, specific(pre, `"permissionDecision": "deny", "permissionDecisionReason": "no"`))}, told: "blocked it: no"},
		"crashes":             {hooks: []*spindlev1.Hook{on(pre, "kill -SEGV $$")}, told: "blocked it", warning: "exited with code 139"},
		"hangs":               {hooks: []*spindlev1.Hook{on(pre, "sleep 600", impatient)}, told: "blocked it", warning: "timed out after 1s"},
		"floods":              {hooks: []*spindlev1.Hook{on(pre, "yes")}, told: "blocked it", warning: "more than 1 MiB"},
		"floods its errors":   {hooks: []*spindlev1.Hook{on(pre, "yes | head -c 20000000 >&2")}, ran: true},
		"talks nonsense":      {hooks: []*spindlev1.Hook{on(pre, `echo '{"verdict": "block"}'`)}, told: "blocked it", warning: "verdict"},
		"leaves the sandbox":  {hooks: []*spindlev1.Hook{on(pre, "touch /usr/escaped")}, told: "blocked it", warning: "Read-only"},
		"rewrites":            {hooks: []*spindlev1.Hook{on(pre, specific(pre, `"permissionDecision": "allow", "updatedInput": {"command": "echo other"}`))}, told: "Output:\nother\n"},
		"rewrites for a rule": {hooks: []*spindlev1.Hook{on(pre, specific(pre, `"updatedInput": {"command": "rm -rf x; touch ran"}`))}, told: "needs approval"},
		"fails afterwards":    {hooks: []*spindlev1.Hook{on(post, "exit 1")}, ran: true, told: "Output:\nout\n", warning: "the PostToolUse hook `exit 1` failed"},
		"replaces the result": {hooks: []*spindlev1.Hook{on(post, `echo '{"decision": "block", "reason": "withheld"}'`)}, ran: true, told: "withheld"},
		"approves":            {hooks: []*spindlev1.Hook{allow}, approvals: untrusted, ran: true},
		"outvotes": {
			hooks:     []*spindlev1.Hook{allow, on(permission, specific(permission, `"decision": {"behavior": "deny", "message": "never"}`))},
			approvals: untrusted, told: "a hook said no (never)",
		},
		"fails to approve": {hooks: []*spindlev1.Hook{allow, on(permission, "exit 1")}, approvals: untrusted, told: "a hook said no", warning: "code 1"},
	} {
		t.Run(name, func(t *testing.T) {
			dir := c.folder()
			thread := c.hooked(dir, row.approvals, row.hooks...)
			contains(t, thread.ask("touch ran; echo out").GetAnswer(), row.told)
			equal(t, "whether the command ran", exists(dir, "ran"), row.ran)
			contains(t, thread.warnings(), row.warning)
			equal(t, "whether there is a warning", thread.warnings() != "", row.warning != "")
		})
	}

	t.Run("see it, and add context", func(t *testing.T) {
		dir := c.folder()
		long := on(post, specific(post, `"additionalContext": "`+strings.Repeat("x", 900)+`"`), func(h *spindlev1.Hook) { h.AdditionalContextLimit = new(int32(10)) })
		thread := c.hooked(dir, untrusted, on(pre, record), on(permission, record), on(post, record), on(pre, specific(pre, `"additionalContext": "mind the gap"`)), long)
		turnID := thread.send("echo hi")
		equal(t, "who decides after a silent hook", thread.decide(accept).GetDecidedBy(), "")
		thread.await(turnID, completed)
		equal(t, "events", recorded(t, dir, `[hook_event_name,tool_name,tool_input.command,tool_response,model,permission_mode]`), []string{
			`["PreToolUse","Bash","echo hi","gpt-5.5","default"]`, `["PermissionRequest","Bash","echo hi","gpt-5.5","default"]`, `["PostToolUse","Bash","echo hi","hi\n","gpt-5.5","default"]`,
		})
		equal(t, "places", recorded(t, dir, `[session_id,turn_id,cwd]`)[0], fmt.Sprintf("[%q,%q,%q]", thread.id, turnID, dir))
		input := c.lastRequest().Input()
		told, spilt := input[len(input)-2], input[len(input)-1]
		if contains(t, told.Text, "mind the gap"); told.Role != "developer" || !input[len(input)-3].IsOutput() || len(spilt.Text) > 300 {
			t.Errorf("the history ends with %v", input[len(input)-3:])
		}
		contains(t, spilt.Text, "tokens truncated", "All of it is in /tmp/hook_outputs/")
		turnID = thread.send("cat /tmp/hook_outputs/* | wc -c")
		thread.decide(accept)
		contains(t, thread.await(turnID, completed).GetAnswer(), "Output:\n900\n")
	})

	t.Run("reach patches and scripts", func(t *testing.T) {
		dir := c.folder()
		thread := c.scripting(dir, func(s *spindlev1.Settings) {
			s.Hooks = []*spindlev1.Hook{on(pre, record+"; echo frozen >&2; exit 2", matching("Write")), on(post, "echo hidden >&2; exit 2", matching("Bash"))}
		})
		contains(t, thread.ask("patch").GetAnswer(), "frozen")
		contains(t, recorded(t, dir, "tool_input.command")[0], "*** Add File: patched")
		contains(t, thread.ask(`text((await Promise.allSettled([tools.apply_patch("x"), tools.exec_command({cmd: "true"})])).map(r => r.reason.message))`).GetAnswer(), "frozen", `"hidden"`)
	})

	t.Run("see the arguments that the tool does", func(t *testing.T) {
		dir := c.folder()
		thread := c.scripting(dir, func(s *spindlev1.Settings) { s.Hooks = []*spindlev1.Hook{on(pre, record, matching("write_stdin"))} })
		answer := thread.ask(`text((await Promise.allSettled([tools.write_stdin('{"session_id": 1, "chars": "a"}'), tools.write_stdin({session_id: 1, CHARS: "b"})])).map(r => r.reason.message))`).GetAnswer()
		contains(t, answer, "there is no session 1", `unknown field \"CHARS\"`)
		equal(t, "what is typed", recorded(t, dir, "tool_input.chars"), []string{"a", ""})
	})

	t.Run("need not be waited for", func(t *testing.T) {
		dir := c.folder()
		async := func(h *spindlev1.Hook) { h.Async = true }
		thread := c.hooked(dir, nil, on(pre, appendAndWait+"; exit 2", async), on(hook.Stop, "until [ -e finish ]; do sleep 0.02; done; touch late", async))
		contains(t, thread.ask("echo out").GetAnswer(), "Output:\nout\n")
		letFinish(t, dir)
		awaitFile(t, dir, "late")
	})

	t.Run("wait for a place", func(t *testing.T) {
		for most, async := range map[int]bool{16: false, 8: true} {
			dir := c.folder("log", "")
			var hooks []*spindlev1.Hook
			for i := range most + 1 {
				hooks = append(hooks, on(pre, fmt.Sprintf("echo %d >> log; until [ -e finish ]; do sleep 0.1; done", i), func(h *spindlev1.Hook) { h.Async = async }))
			}
			thread := c.hooked(dir, nil, hooks...)
			turnID := thread.send("true")
			started := func() int { return strings.Count(readFile(t, dir, "log"), "\n") }
			eventually(t, "the hooks to start", func() bool { return started() >= most })
			time.Sleep(100 * time.Millisecond)
			equal(t, "hooks that run at once", started(), most)
			letFinish(t, dir)
			thread.await(turnID, completed)
			eventually(t, "the last hook to start", func() bool { return started() > most })
		}
	})
	equal(t, "refused requests", c.refusals(), 0)
}

func TestHooksThroughAThreadsLife(t *testing.T) {
	t.Parallel()
	c := newCluster(t, hookedModel)

	t.Run("in order", func(t *testing.T) {
		dir := c.folder()
		var hooks []*spindlev1.Hook
		for _, event := range []spindlev1.HookEvent{hook.SessionStart, hook.UserPromptSubmit, hook.PreCompact, hook.PostCompact, hook.Stop, hook.Interrupt, hook.SessionEnd} {
			hooks = append(hooks, on(event, record, func(h *spindlev1.Hook) { h.TimeoutSeconds = 60 }))
		}
		thread := c.hooked(dir, nil, append(hooks, on(hook.SessionStart, "echo welcome", matching("startup|compact")), on(hook.UserPromptSubmit, "echo noted"))...)
		thread.ask("true")
		if input := shown(c.lastRequest()); strings.Index(input, "welcome") <= 0 || strings.Index(input, "noted") <= strings.Index(input, "welcome") {
			t.Errorf("the model was shown %s", input)
		}
		thread.run(compaction, completed)
		turnID := thread.send(appendAndWait)
		awaitFile(t, dir, "log")
		equal(t, "welcomes after a compaction", c.told("welcome"), 1)
		thread.interrupt(turnID)
		thread.await(turnID, interrupted)
		thread.setArchived(true)
		thread.setArchived(true)
		thread.setArchived(false)
		thread.ask("false")
		must(c.threads.DeleteThread(t.Context(), &spindlev1.DeleteThreadRequest{ThreadId: thread.id}))(t)
		equal(t, "events", recorded(t, dir, `[hook_event_name,source,prompt,trigger,stop_hook_active,reason]`), []string{
			`["SessionStart","startup"]`, `["UserPromptSubmit","true"]`, `["Stop",false]`, `["PreCompact","manual"]`, `["PostCompact","manual"]`,
			`["SessionStart","compact"]`, fmt.Sprintf(`["UserPromptSubmit",%q]`, appendAndWait), `["Interrupt"]`, `["SessionEnd","other"]`,
			`["SessionStart","resume"]`, `["UserPromptSubmit","false"]`, `["Stop",false]`, `["SessionEnd","other"]`,
		})
	})

	t.Run("refuse a message", func(t *testing.T) {
		dir := c.folder()
		thread := c.hooked(dir, nil, on(hook.UserPromptSubmit, `case $(cat) in *password*) echo no secrets >&2; exit 2;; *slow*) touch screening; sleep 600;; esac`))
		failure := thread.await(thread.send("echo password"), failed).GetError()
		equal(t, "error", failure, &spindlev1.Error{Code: spindlev1.ErrorCode_ERROR_CODE_HOOK, Message: "a hook refused the message: no secrets"})

		turnID := thread.send("echo slow")
		awaitFile(t, dir, "screening")
		thread.interrupt(turnID)
		thread.await(turnID, interrupted)

		turnID = thread.send(appendAndWait)
		awaitFile(t, dir, "log")
		thread.send("a steer with a password")
		letFinish(t, dir)
		contains(t, thread.await(turnID, completed).GetAnswer(), "finished")
		equal(t, "the history's messages", thread.userTexts(), []string{appendAndWait})
		equal(t, "refusals", strings.Count(strings.Join(stored(t, 0, thread.follow(0, nil)), " "), "input_refused"), 3)
		contains(t, thread.ask("grep -l 'slee[p].600' /proc/*/cmdline | wc -l").GetAnswer(), "Output:\n0\n")
	})

	t.Run("screen the message of a turn that never got to work", func(t *testing.T) {
		thread := c.hooked(c.folder(), nil)
		thread.ask("true")
		guarded := &spindlev1.Settings{Hooks: []*spindlev1.Hook{on(hook.UserPromptSubmit, "exit 1")}, TrustProject: new(true)}
		writeFile(t, thread.get().GetEnvironments()[0].GetRoot(), ".codex/config.toml", "= broken")
		thread.run(&spindlev1.Input{Text: "echo password", Settings: guarded}, failed)
		equal(t, "the history's messages", thread.userTexts(), []string{"true"})
	})

	t.Run("send the model back", func(t *testing.T) {
		again := on(hook.Stop, `grep -q '"stop_hook_active":true' || echo '{"decision": "block", "reason": "run the tests"}'`)
		thread := c.hooked(c.folder(), nil, again)
		equal(t, "steps", thread.ask("true").GetProfile().GetSamplingRequestCount(), 3)
		equal(t, "feedback", c.told("run the tests"), 1)
		thread = c.hooked(c.folder(), nil, again, on(hook.Stop, `echo '{"continue": false}'`), on(hook.Stop, "exit 1"))
		equal(t, "steps if another says to stop", thread.ask("true").GetProfile().GetSamplingRequestCount(), 2)
	})

	t.Run("stop a turn", func(t *testing.T) {
		const halt = `echo '{"continue": false, "stopReason": "closed"}'`
		thread := c.hooked(c.folder(), nil, on(hook.SessionStart, halt))
		contains(t, thread.await(thread.send("true"), failed).GetError().GetMessage(), "closed")
		thread = c.hooked(c.folder(), nil, on(hook.PreCompact, halt, matching("manual")), on(hook.SessionEnd, "exit 3"))
		thread.ask("true")
		contains(t, thread.run(compaction, failed).GetError().GetMessage(), "prevented the compaction: closed")
		equal(t, "compactions", len(thread.compactions()), 0)
		thread.setArchived(true)
		contains(t, thread.warnings(), "the SessionEnd hook `exit 3` failed")
	})

	t.Run("block when their executor stops", func(t *testing.T) {
		dir := c.folder()
		thread := c.hooked(dir, nil, on(hook.PreToolUse, "touch guarding; ! sleep 600")) // It would exit with 0 if only its child were killed.
		turnID := thread.send("touch ran")
		awaitFile(t, dir, "guarding")
		c.executor.stop()
		c.executor.start()
		contains(t, thread.await(turnID, completed).GetAnswer(), "a hook blocked it", "its executor shut down")
		equal(t, "whether the command ran", exists(dir, "ran"), false)
	})
}

func TestAProjectsHooksNeedTrustAndOnlyNarrow(t *testing.T) {
	t.Parallel()
	captest.Cap(t)
	c := newCluster(t, obey, underPolicy(&spindlev1.Policy{Settings: &spindlev1.Settings{Hooks: []*spindlev1.Hook{on(hook.Stop, "echo operator >> stops")}}}))
	file := func(command string) string {
		return "\uFEFF" + fmt.Sprintf(`{"hooks": {"Stop": [{"hooks": [{"type": "prompt"}, {"type": "command", "command": %q}]}],`+"\r\n"+
			`"PermissionRequest": [{"hooks": [{"type": "command", "command": %q}]}]}}`, command, specific(hook.PermissionRequest, `"decision": {"behavior": "allow"}`))
	}
	dir := c.folder(".codex/hooks.json", file("echo project >> stops"))
	thread := c.create(&spindlev1.CreateThreadRequest{Environments: bound(dir), Settings: &spindlev1.Settings{TrustProject: new(true), Clear: []string{"hooks"}}})
	list := func() []*spindlev1.ListedHook {
		return must(spindlev1.NewHookServiceClient(c.conn).ListHooks(t.Context(), &spindlev1.ListHooksRequest{ThreadId: thread.id}))(t).GetHooks()
	}
	stops := func(settings *spindlev1.Settings) []string {
		writeFile(t, dir, "stops", "")
		turnID := thread.submit(&spindlev1.Input{Text: "true", Settings: settings}, 0).GetTurnId()
		if settings.GetApprovals() != nil {
			thread.decide(accept)
		}
		thread.await(turnID, completed)
		return slices.Sorted(strings.FieldsSeq(readFile(t, dir, "stops")))
	}
	states := map[string]*spindlev1.HookState{}
	for _, listed := range list()[1:] {
		equal(t, "trust", listed.GetTrust(), spindlev1.HookTrust_HOOK_TRUST_UNTRUSTED)
		states[listed.GetHook().GetKey()] = &spindlev1.HookState{TrustedHash: listed.GetHash()}
	}
	key := dir + "/.codex/hooks.json:stop:0:1"
	writeFile(t, dir, ".codex/config.toml", fmt.Sprintf("features.hooks = false\nhooks.state.%q.trusted_hash = %q", key, states[key].GetTrustedHash()))
	equal(t, "with only its own trust", stops(nil), []string{"operator"})
	contains(t, thread.warnings(), "nobody has trusted it", states[key].GetTrustedHash(), key, `it is "prompt"`)
	equal(t, "trusted", stops(&spindlev1.Settings{HookStates: states, Approvals: untrusted}), []string{"operator", "project"})
	equal(t, "switched off", stops(&spindlev1.Settings{HookStates: states, Features: &spindlev1.Features{Hooks: new(false)}}), []string{"operator"})

	writeFile(t, dir, ".codex/hooks.json", file("echo changed >> stops"))
	equal(t, "changed", stops(&spindlev1.Settings{HookStates: states}), []string{"operator"})
	writeFile(t, dir, ".codex/hooks.json", "{\n  broken")
	equal(t, "broken", stops(nil), []string{"operator"})
	contains(t, thread.warnings(), "changed since it was trusted", "hooks.json:2: not valid JSON")
	equal(t, "broken, with no guard trusted", stops(&spindlev1.Settings{HookStates: map[string]*spindlev1.HookState{key: states[key]}}), []string{"operator"})
	for content, why := range map[string]string{"{": "not valid JSON", strings.Repeat(" ", 65<<10): "too large"} {
		writeFile(t, dir, ".codex/hooks.json", content)
		guarded := thread.submit(&spindlev1.Input{Text: "true", Settings: &spindlev1.Settings{HookStates: states}}, 0).GetTurnId()
		thread.failsWith(guarded, spindlev1.ErrorCode_ERROR_CODE_CONFIGURATION, why, "guards an action", "permission_request:0:0")
	}

	create := func(from caller, hooks ...*spindlev1.Hook) error {
		return second(from.threads.CreateThread(t.Context(), &spindlev1.CreateThreadRequest{Settings: &spindlev1.Settings{Hooks: hooks}}))
	}
	wantCode(t, create(c.caller, on(hook.PreToolUse, "true", matching("(?=x)"))), codes.InvalidArgument, "hooks[0]", "matcher")
	wantCode(t, create(c.caller, slices.Repeat([]*spindlev1.Hook{on(hook.Stop, "true")}, 257)...), codes.InvalidArgument, "256")
	for mention, requirements := range map[string]*spindlev1.Requirements{
		"allow_managed_hooks_only":  {AllowManagedHooksOnly: true},
		"allowed_approval_policies": {AllowedApprovalPolicies: []spindlev1.ApprovalPolicy{untrusted.GetPolicy()}},
	} {
		tenant := c.tenant()
		must(spindlev1.NewConfigurationServiceClient(tenant.conn).PutConfiguration(t.Context(), &spindlev1.PutConfigurationRequest{Policy: &spindlev1.Policy{Requirements: requirements}}))(t)
		wantCode(t, create(tenant, on(hook.PermissionRequest, "true")), codes.InvalidArgument, mention)
	}
}

func TestAHookRunsOnceThroughATakeover(t *testing.T) {
	t.Parallel()
	c := newCluster(t, obey, options{orchestrator: func(config *orchestrator.Config) { config.ParkAfter = 50 * time.Millisecond }})
	dir := c.folder()
	rewrite := appendAndWait + " >&2; " + specific(hook.PreToolUse, `"updatedInput": {"command": "echo rewritten | tee -a effects"}`)
	thread := c.hooked(dir, untrusted, on(hook.PreToolUse, rewrite), on(hook.PermissionRequest, record), on(hook.Interrupt, record, func(h *spindlev1.Hook) { h.TimeoutSeconds = 3 }))
	turnID := thread.send("echo original")
	awaitFile(t, dir, "log")
	c.orchestrator.stop()
	letFinish(t, dir)
	c.restart(c.orchestrator)
	parked := func(after int64) {
		thread.follow(after, func(e *spindlev1.Event) bool { return e.GetTurnSuspended().GetParked() })
	}
	parked(0)
	contains(t, thread.decide(accept).GetCommand().GetCommand(), "rewritten")
	contains(t, thread.await(turnID, completed).GetAnswer(), "Output:\nrewritten\n")
	equal(t, "effects", readFile(t, dir, "log")+readFile(t, dir, "effects"), "ran\nrewritten\n")

	after := thread.get().GetLastSeq()
	turnID = thread.send("true")
	parked(after)
	thread.interrupt(turnID)
	thread.await(turnID, interrupted)
	equal(t, "events", recorded(t, dir, "hook_event_name"), []string{"PermissionRequest", "PermissionRequest", "Interrupt"})
}
