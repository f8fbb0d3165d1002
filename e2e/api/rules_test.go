package api_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"google.golang.org/grpc/codes"

	"github.com/spindle/spindle/internal/rules"
	"github.com/spindle/spindle/internal/scripted"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

func compileRules(t *testing.T, source string) []*spindlev1.CommandRule {
	t.Helper()
	return must(rules.Compile(rules.File{Name: "team.rules", Text: source}))(t).Rules
}

// escalating runs the user's text as a command that asks for full access, and offers its first word as a prefix.
func escalating(r *scripted.Request) reply {
	var program string
	_, _ = fmt.Sscan(r.UserText(), &program) // Every input has a word.
	return steps(reply{scripted.Call("exec_command", args{"cmd": r.UserText(), "sandbox_permissions": "require_escalated", "prefix_rule": []string{program}})})(r)
}

func TestRulesAllowAskAndForbid(t *testing.T) {
	t.Parallel()
	c := newCluster(t, escalating)
	tenants := compileRules(t, `prefix_rule(["touch", "never"], "forbidden", justification = "it is not ours")`+"\n"+`prefix_rule(["touch", "asked"], "prompt")`)
	must(spindlev1.NewConfigurationServiceClient(c.conn).PutConfiguration(t.Context(), &spindlev1.PutConfigurationRequest{Policy: &spindlev1.Policy{Settings: &spindlev1.Settings{Rules: tenants}}}))(t)
	dir := c.folder()
	thread := c.guarded(dir, readOnly, never)
	thread.change(&spindlev1.Settings{Rules: compileRules(t, `prefix_rule(["touch"])`), Clear: []string{"rules"}})

	thread.ask("touch allowed")
	contains(t, string(c.lastRequest().Body), "approved already", "`touch`", "refused: `touch never`")
	for command, told := range map[string]string{
		"touch a; touch never": "forbidden, because it matches the rule for `touch never` in team.rules:1 (it is not ours)",
		"touch asked":          "needs approval, because it matches the rule for `touch asked`",
		"touch b >c":           "asks for more than the sandbox allows",
	} {
		thread.ask(command)
		contains(t, c.lastRequest().LastOutput(), "declined", told)
	}
	thread.await(thread.submit(&spindlev1.Input{Task: &spindlev1.Input_Command{Command: "touch never"}}, 0).GetTurnId(), completed)
	equal(t, "the user's own command", thread.results()[len(thread.results())-1].GetStatus(), declined)

	thread.change(&spindlev1.Settings{Approvals: onRequest})
	turnID := thread.send("touch asked")
	wantCode(t, thread.answer(thread.question(), &spindlev1.Answer{Decision: spindlev1.Decision_DECISION_ACCEPT_PREFIX}), codes.InvalidArgument, "no prefix")
	contains(t, thread.decide(accept).GetReason(), "team.rules:2")
	thread.await(turnID, completed)
	equal(t, "what was made", fmt.Sprint(must(filepath.Glob(dir+"/[a-z]*"))(t)), fmt.Sprint([]string{dir + "/allowed", dir + "/asked"}))
}

func TestAnAllowRuleStaysWithinTheRequirements(t *testing.T) {
	t.Parallel()
	c := newCluster(t, escalating)
	require := func(requirements *spindlev1.Requirements) {
		must(spindlev1.NewConfigurationServiceClient(c.conn).PutConfiguration(t.Context(), &spindlev1.PutConfigurationRequest{Policy: &spindlev1.Policy{Requirements: requirements}}))(t)
	}
	require(&spindlev1.Requirements{AllowedSandboxModes: []spindlev1.SandboxMode{readOnly}})
	dir, allow := c.folder(), &spindlev1.Settings{Rules: compileRules(t, `prefix_rule(["touch"])`)}
	c.create(&spindlev1.CreateThreadRequest{Environments: bound(dir), Settings: allow}).ask("touch f")
	contains(t, c.lastRequest().LastOutput(), "allowed_sandbox_modes")
	equal(t, "whether it ran", exists(dir, "f"), false)

	require(&spindlev1.Requirements{AllowedApprovalPolicies: []spindlev1.ApprovalPolicy{untrusted.GetPolicy()}})
	wantCode(t, second(c.threads.CreateThread(t.Context(), &spindlev1.CreateThreadRequest{Settings: allow})), codes.InvalidArgument, "rules", "allowed_approval_policies")
}

func TestAnApprovedPrefixIsRememberedThroughARestart(t *testing.T) {
	t.Parallel()
	c := newCluster(t, escalating)
	dir := c.folder()
	thread := c.guarded(dir, readOnly, onRequest)
	turnID := thread.send("touch a")
	equal(t, "the prefix", fmt.Sprint(thread.decide(spindlev1.Decision_DECISION_ACCEPT_PREFIX).GetCommand().GetPrefix()), "[touch]")
	thread.await(turnID, completed)
	c.restart(c.orchestrator)
	thread.ask("touch b && touch c")
	equal(t, "whether it ran unasked", exists(dir, "c"), true)
	for _, command := range []string{"touch d; mkdir e", "touch $(mkdir e)", "sh -c 'mkdir e'"} {
		turnID = thread.send(command)
		equal(t, "the prefix of "+command, len(thread.decide(decline).GetCommand().GetPrefix()), 0)
		thread.await(turnID, completed)
	}
}

func TestWhatIsTypedIntoAShellIsJudgedToo(t *testing.T) {
	t.Parallel()
	c := newCluster(t, func(r *scripted.Request) reply {
		var session int
		if match := regexp.MustCompile(`session ID (\d+)`).FindStringSubmatch(r.LastOutput()); match != nil {
			_, _ = fmt.Sscan(match[1], &session) // It is a number.
		}
		return steps(
			reply{scripted.Call("exec_command", args{"cmd": "sh", "tty": true, "yield_time_ms": 250})},
			reply{scripted.Call("write_stdin", args{"session_id": session, "chars": "touch f\r"})},
		)(r)
	})
	c.create(&spindlev1.CreateThreadRequest{Settings: &spindlev1.Settings{Rules: compileRules(t, `prefix_rule(["touch"], "forbidden")`)}}).ask("go")
	contains(t, c.lastRequest().LastOutput(), "forbidden")
}

func TestAProjectsRulesOnlyRestrictAndFailClosed(t *testing.T) {
	t.Parallel()
	c := newCluster(t, escalating)
	dir := c.folder(".codex/rules/Team.RULES", "\ufeffprefix_rule(['touch'])\r\nprefix_rule(['mkdir'], 'forbidden')\r\n", ".codex/rules/README.md", "(")
	thread := c.create(&spindlev1.CreateThreadRequest{Environments: bound(dir), Settings: &spindlev1.Settings{TrustProject: new(true)}})
	thread.ask("touch f")
	contains(t, c.lastRequest().LastOutput(), "asks for more than the sandbox allows")
	thread.ask("mkdir f")
	contains(t, c.lastRequest().LastOutput(), "forbidden", "Team.RULES:2")

	check(t, os.WriteFile(filepath.Join(dir, ".codex/rules/broken.rules"), []byte("\nprefix_rule(['a']]"), 0o644))
	failure := thread.await(thread.send("mkdir f"), failed).GetError()
	equal(t, "the code", failure.GetCode(), spindlev1.ErrorCode_ERROR_CODE_CONFIGURATION)
	contains(t, failure.GetMessage(), "broken.rules:2")
}
