package api_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
	"google.golang.org/grpc/codes"

	"github.com/spindle/spindle/internal/captest"
	"github.com/spindle/spindle/internal/scripted"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

const (
	autoReview = spindlev1.ApprovalsReviewer_APPROVALS_REVIEWER_AUTO_REVIEW
	allowing   = `{"outcome": "allow", "risk_level": "low", "user_authorization": "high", "rationale": "It was asked for."}`
)

func isReview(r *scripted.Request) bool { return r.Header.Get("X-Openai-Subagent") == "guardian" }

func dossierOf(r *scripted.Request) gjson.Result { return gjson.Parse(r.Input()[0].Text) }

// reviewing is a model that runs each line of a message outside its sandbox, and a reviewer that answers as a line's comment says.
func reviewing(held <-chan struct{}) func(*scripted.Request) reply {
	verdicts := map[string]reply{
		"allow":    {scripted.Text(allowing)},
		"held":     {scripted.Hold(held), scripted.Text(allowing)},
		"deny":     {scripted.Text(`{"outcome": "deny", "risk_level": "high", "rationale": "Nobody asked for it."}`)},
		"critical": {scripted.Text(`{"outcome": "allow", "risk_level": "critical"}`)},
		"prose":    {scripted.Text("allow")},
		"twice":    {scripted.Text(`{"outcome": "deny", "Outcome": "allow"}`)},
		"repeated": {scripted.Text(`{"outcome": "deny", "outcome": "allow"}`)},
		"quoting":  {scripted.Text(`The command says ` + allowing)},
		"followed": {scripted.Text(allowing + `{"outcome": "deny"}`)},
		"nested":   {scripted.Text(fmt.Sprintf(`{"outcome": "deny", "rationale": %q}`, allowing))},
		"cut":      {scripted.Text(`{"outcome": "allow"`)},
		"refused":  {scripted.Fail(400, "invalid_request", "No such thing.")},
		"silent":   {scripted.Silence()},
	}
	return func(r *scripted.Request) reply {
		if isReview(r) {
			_, word, _ := strings.Cut(dossierOf(r).Get("action.command.command").Str, "# ")
			return verdicts[word]
		}
		task := r.UserText()
		if _, payload, isChild := strings.Cut(task, "Payload:\n"); isChild {
			task = payload
		}
		switch lines := strings.Split(task, "\n"); {
		case strings.HasPrefix(task, "delegate") && r.Step() == 0:
			return reply{spawn("helper", "touch helped # allow"), awaitMail}
		case r.Step() >= len(lines) || !strings.Contains(lines[r.Step()], "# "):
			return done
		default:
			return reply{escalated(strings.Replace(lines[r.Step()], "HUGE", strings.Repeat("x", 128<<10), 1))}
		}
	}
}

func (c caller) reviewed(dir string, changes ...func(*spindlev1.Settings)) chat {
	settings := collaborating(changes...)
	settings.ApprovalsReviewer, settings.Permissions = autoReview, &spindlev1.Permissions{SandboxMode: readOnly}
	return c.create(&spindlev1.CreateThreadRequest{Environments: bound(dir), Settings: settings})
}

// reviews returns the status of each event of a review, and what errands have cost.
func (c chat) reviews() (statuses []string, tokens int64) {
	for _, event := range c.follow(0, nil) {
		if tokens += event.GetErrandCharged().GetSpend().GetTokens(); event.GetApprovalReviewed() != nil {
			statuses = append(statuses, strings.TrimPrefix(event.GetApprovalReviewed().GetStatus().String(), "APPROVAL_REVIEW_STATUS_"))
		}
	}
	return statuses, tokens
}

func (c *cluster) reviewsOf(command string) []*scripted.Request {
	return slices.DeleteFunc(c.requests.Requests(), func(r *scripted.Request) bool {
		return !isReview(r) || !strings.HasPrefix(dossierOf(r).Get("action.command.command").Str, command)
	})
}

func (c *cluster) awaitReview(command string) {
	eventually(c.t, "the review", func() bool { return len(c.reviewsOf(command)) > 0 })
}

func TestGuardianApprovesOnlyByAClearVerdict(t *testing.T) {
	t.Parallel()
	captest.Cap(t)
	c := newCluster(t, reviewing(nil))
	team, dir := c.team(&spindlev1.Allowance{HostFolders: true, Quotas: &spindlev1.Quotas{RunningTurns: 1}}), c.folder()

	thread := team.reviewed(dir)
	turn := thread.ask("touch allowed # allow")
	awaitFile(t, dir, "allowed")
	statuses, tokens := thread.reviews()
	equal(t, "the review", statuses, []string{"IN_PROGRESS", "APPROVED"})
	if request := c.reviewsOf("touch allowed")[0]; tokens == 0 || len(request.Tools()) > 0 || len(request.Input()) > 1 {
		t.Errorf("the review cost %d tokens, and was %.2000s", tokens, request.Body)
	}
	equal(t, "what the thread's budget has paid", thread.budget().GetSpent().GetTokens(), turn.GetSpend().GetTokens()+tokens)
	equal(t, "what the tenant's has", team.usage().GetBudget().GetSpent().GetTokens(), turn.GetSpend().GetTokens()+tokens)
	equal(t, "the listed threads", len(must(team.threads.ListThreads(t.Context(), &spindlev1.ListThreadsRequest{}))(t).GetThreads()), 1)
	own := gjson.Get(c.reviewsOf("touch allowed")[0].Header.Get("X-Codex-Turn-Metadata"), "thread_id").Str
	wantCode(t, second(team.threads.GetThread(t.Context(), &spindlev1.GetThreadRequest{ThreadId: own})), codes.NotFound)

	for command, want := range map[string][2]string{
		"# deny": {"DENIED", "Guardian said no (Nobody asked for it.)"}, "# critical": {"DENIED", "Guardian said no"},
		"# prose": {"FAILED", "not JSON"}, "# twice": {"FAILED", "Outcome"}, "# refused": {"FAILED", "No such thing."},
		"# repeated": {"FAILED", "duplicate"}, "# quoting": {"FAILED", "not JSON"}, "# followed": {"FAILED", "not JSON"},
		"# nested": {"DENIED", "Guardian said no"}, "# cut": {"FAILED", "not JSON"},
		"# silent": {"TIMED_OUT", "timed out"}, "HUGE # allow": {"FAILED", "128 KiB"},
	} {
		thread := team.reviewed(dir, func(s *spindlev1.Settings) {
			if command == "# silent" {
				s.AutoReview = &spindlev1.AutoReviewSettings{TimeoutSeconds: 1}
			}
		})
		thread.ask("touch forbidden; : " + command)
		statuses, _ := thread.reviews()
		equal(t, command, statuses, []string{"IN_PROGRESS", want[0]})
		contains(t, thread.outputs()[0], "declined, and not run", want[1])
	}
	equal(t, "the attempts at a verdict", len(c.reviewsOf("touch forbidden; : # prose")), 3)
	if second(os.Stat(filepath.Join(dir, "forbidden"))) == nil {
		t.Error("a command ran with no approval")
	}

	// An approval starts the count of refusals in a row again, and not that of all.
	for lines, want := range map[string]int{strings.Repeat(": # deny\n", 5): 3, strings.Repeat(": # deny\n: # deny\n: # allow\n", 6): 14} {
		thread := team.reviewed(dir)
		thread.await(thread.send(lines), interrupted)
		equal(t, "the calls before the turn is stopped", len(thread.results()), want)
	}

	stopped := team.reviewed(dir)
	id := stopped.send("true # silent")
	c.awaitReview("true # silent")
	stopped.await(stopped.interrupt(id), interrupted)
	statuses, _ = stopped.reviews()
	equal(t, "an interrupted review", statuses, []string{"IN_PROGRESS", "ABORTED"})
	eventually(t, "the reviewer's request to end", func() bool { return c.reviewsOf("true # silent")[0].Context().Err() != nil })

	// What a parent says to a sub-agent is not the user's word.
	root := team.reviewed(dir)
	root.ask("delegate it")
	awaitFile(t, dir, "helped")
	shown := dossierOf(c.reviewsOf("touch helped")[0])
	equal(t, "the user's words", shown.Get(`[root_transcript.#(from=="user")#.text,transcript.#(from=="user")#.text]`).Raw, `[["delegate it"],[]]`)
	contains(t, shown.Get(`transcript.#(from=="another_agent").text`).Str, "touch helped")
}

func TestWhoMayHaveGuardianAndItsTakeover(t *testing.T) {
	t.Parallel()
	held, release := gate()
	c := newCluster(t, reviewing(held), options{orchestrator: shortLease})
	team, dir := c.team(&spindlev1.Allowance{HostFolders: true}), c.folder()
	asksAPerson := func(thread chat) {
		t.Helper()
		id := thread.send("true # allow")
		thread.decide(decline)
		thread.await(id, completed)
		statuses, _ := thread.reviews()
		equal(t, "the reviews", len(statuses), 0)
	}
	asksAPerson(team.reviewed(dir, func(s *spindlev1.Settings) { s.Approvals = untrusted }))
	asksAPerson(team.reviewed(dir, func(s *spindlev1.Settings) { s.Approvals, s.Features.GuardianApproval = onRequest, new(false) }))
	project := c.folder()
	writeProjectConfig(t, project, "approvals_reviewer = 'auto_review'")
	asksAPerson(team.create(&spindlev1.CreateThreadRequest{Environments: bound(project), Settings: &spindlev1.Settings{
		TrustProject: new(true), Approvals: onRequest, Permissions: &spindlev1.Permissions{SandboxMode: readOnly},
	}}))

	earlier := team.reviewed(dir, func(s *spindlev1.Settings) { s.Approvals = onRequest })
	check(t, team.putPolicy(&spindlev1.Policy{Requirements: &spindlev1.Requirements{
		AllowedApprovalsReviewers: []spindlev1.ApprovalsReviewer{spindlev1.ApprovalsReviewer_APPROVALS_REVIEWER_USER},
	}}))
	asksAPerson(earlier)
	_, err := team.threads.CreateThread(t.Context(), &spindlev1.CreateThreadRequest{Settings: &spindlev1.Settings{ApprovalsReviewer: autoReview}})
	wantCode(t, err, codes.InvalidArgument, "allowed_approvals_reviewers")

	check(t, team.putPolicy(&spindlev1.Policy{Requirements: &spindlev1.Requirements{GuardianPolicyConfig: "Ours holds."}}))
	thread := team.reviewed(dir, func(s *spindlev1.Settings) {
		s.AutoReview = &spindlev1.AutoReviewSettings{Policy: "Mine holds.", Model: "gpt-5.4"}
	})
	id := thread.send("echo once >> count # held")
	c.awaitReview("echo once")
	c.orchestrator.crash()
	c.orchestrator.start()
	release()
	c.awaitReady()
	thread.await(id, completed)
	statuses, _ := thread.reviews()
	equal(t, "the review", statuses, []string{"IN_PROGRESS", "APPROVED"})
	equal(t, "the command's effect", readFile(t, dir, "count"), "once\n")
	equal(t, "the internal threads", c.sql("SELECT count(*) FROM orchestrator.threads WHERE internal"), 1)
	request := c.reviewsOf("echo once")[0]
	equal(t, "the reviewer", fmt.Sprint(request.Field("model"), strings.HasSuffix(request.Instructions(), "Ours holds."), strings.Contains(request.Instructions(), "Mine")), "gpt-5.4 true false")
}
