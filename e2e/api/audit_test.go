package api_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/spindle/spindle/internal/captest"
	"github.com/spindle/spindle/internal/scripted"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator"
)

const (
	changes   = spindlev1.AuditKind_AUDIT_KIND_CHANGE
	approvals = spindlev1.AuditKind_AUDIT_KIND_APPROVAL
	reads     = spindlev1.AuditKind_AUDIT_KIND_READ
	refusals  = spindlev1.AuditKind_AUDIT_KIND_REFUSAL
)

type auditFilter = spindlev1.ListAuditEntriesRequest

func (c caller) auditLog() spindlev1.AuditServiceClient {
	return spindlev1.NewAuditServiceClient(c.conn)
}

// audit returns all the entries that pass a filter, newest first.
func (c caller) audit(filter *auditFilter) (entries []*spindlev1.AuditEntry) {
	c.tb.Helper()
	for {
		page := must(c.auditLog().ListAuditEntries(c.tb.Context(), filter))(c.tb)
		if entries, filter.PageToken = append(entries, page.GetEntries()...), page.GetNextPageToken(); filter.GetPageToken() == "" {
			return entries
		}
	}
}

// story has a line for each entry, oldest first.
func (c caller) story(filter *auditFilter) (lines []string) {
	c.tb.Helper()
	for _, e := range slices.Backward(c.audit(filter)) {
		lines = append(lines, fmt.Sprint(e.GetActor().GetName(), " ", e.GetMethod(), " ", e.GetOutcome()))
	}
	return lines
}

func (t team) person(name string, role spindlev1.AccessRole, at *service) caller {
	created := must(t.keys().CreateKey(t.tb.Context(), &spindlev1.CreateKeyRequest{Name: name, Role: role}))(t.tb)
	return newCaller(t.tb, at.address, created.GetValue())
}

func TestTheAuditLogSaysWhoDidWhatAndNothingOfTheContent(t *testing.T) {
	t.Parallel()
	c := newCluster(t, steps(reply{escalated("echo " + classified)}))
	owner, elsewhere := c.team(nil), c.addOrchestrator()
	mia, abe, val := owner.person("mia", member, c.orchestrator), owner.person("abe", approver, elsewhere), owner.person("val", viewer, c.orchestrator)
	began := timestamppb.Now()
	thread := mia.create(&spindlev1.CreateThreadRequest{Name: classified, Key: classified, Settings: &spindlev1.Settings{Approvals: onRequest}})
	turn := thread.send(classified)
	question := thread.question()
	forged := &spindlev1.Answer{Decision: accept, Actor: mia.identity().GetActor()}
	wantCode(t, chat{val, thread.id}.answer(question, forged), codes.PermissionDenied, "needs the role approver")
	check(t, chat{abe, thread.id}.answer(question, forged))
	events := thread.follow(0, func(e *spindlev1.Event) bool { return e.GetQuestionAnswered() != nil })
	equal(t, "who answered", events[len(events)-1].GetQuestionAnswered().GetAnswer().GetActor(), abe.identity().GetActor())
	thread.await(turn, completed)
	for range 3 {
		chat{val, thread.id}.items()
	}
	must(owner.putAgent("a", briefed(classified)))(t)
	newCaller(t, elsewhere.address, owner.key).audit(&auditFilter{})

	equal(t, "the changes", owner.story(&auditFilter{Kind: changes, Since: began, PageSize: 1}), []string{"mia CreateThread OK", "mia SubmitInput OK", "test PutAgent OK"})
	equal(t, "the changes before", owner.story(&auditFilter{Kind: changes, Until: began, Actor: "bootstrap"}), []string{"bootstrap CreateKey OK"})
	equal(t, "what val did to the thread", owner.story(&auditFilter{Actor: "val", Subject: strings.ToUpper(thread.id)}), []string{"val AnswerQuestion PermissionDenied", "val ListItems OK"})
	equal(t, "the count of val's reads", owner.audit(&auditFilter{Actor: "val", Kind: reads})[0].GetCount(), 3)
	equal(t, "who began the turn", owner.story(&auditFilter{Subject: turn, Kind: changes}), []string{"mia SubmitInput OK"})
	approved := owner.audit(&auditFilter{Kind: approvals})
	equal(t, "the approval, which went through two nodes", approved, []*spindlev1.AuditEntry{{
		Id: approved[0].GetId(), Time: approved[0].GetTime(), Kind: approvals, Method: "AnswerQuestion", Tenant: owner.name, Actor: abe.identity().GetActor(), Role: approver,
		Address: "127.0.0.1", Subject: map[string]string{"thread_id": thread.id, "question_id": question.GetId(), "decision": "DECISION_ACCEPT"}, Outcome: "OK", Count: 1,
	}})
	if slices.Contains(c.tablesWith(classified), "orchestrator.audit") {
		t.Error("the audit log has what people wrote")
	}

	check(t, owner.revoke(val.identity().GetActor().GetId()))
	wantCode(t, val.whoAmI(), codes.Unauthenticated)
	wantCode(t, newCaller(t, c.address, "wrong").whoAmI(), codes.Unauthenticated)
	equal(t, "the tenant's refusals", owner.story(&auditFilter{Kind: refusals, Method: "GetIdentity"}), []string{"val GetIdentity Unauthenticated"})
	equal(t, "everyone's refusals", c.story(&auditFilter{Kind: refusals, Method: "GetIdentity", Everyone: true}), []string{"val GetIdentity Unauthenticated", " GetIdentity Unauthenticated"})
	equal(t, "a neighbour's view", c.tenant().story(&auditFilter{Subject: thread.id}), nil)
	wantCode(t, second(owner.auditLog().ListAuditEntries(t.Context(), &auditFilter{PageToken: "x"})), codes.InvalidArgument, "page_token")
	equal(t, "a filter that Postgres's text could not hold", owner.story(&auditFilter{Actor: "\x00'"}), nil)
}

func (c *cluster) execute(statements string) {
	conn := must(pgx.Connect(c.t.Context(), c.postgresURL))(c.t)
	defer conn.Close(c.t.Context())
	must(conn.Exec(c.t.Context(), statements))(c.t)
}

func TestNoChangeTakesEffectWithoutItsEntry(t *testing.T) {
	t.Parallel()
	c := newCluster(t, steps(reply{escalated("true")}))
	owner := c.team(nil)
	thread := owner.create(&spindlev1.CreateThreadRequest{Settings: &spindlev1.Settings{Approvals: onRequest}})
	turn := thread.send("go")
	question := thread.question()

	c.execute(`ALTER TABLE orchestrator.audit ADD CONSTRAINT broken CHECK (false) NOT VALID`)
	wantCode(t, second(owner.putAgent("a", briefed("a"))), codes.Internal)
	wantCode(t, second(owner.threads.CreateThread(t.Context(), &spindlev1.CreateThreadRequest{})), codes.Internal)
	wantCode(t, thread.answer(question, &spindlev1.Answer{Decision: accept}), codes.Internal)
	equal(t, "the agents", len(must(owner.agents().ListAgents(t.Context(), &spindlev1.ListAgentsRequest{}))(t).GetAgents()), 0)
	equal(t, "the threads", len(owner.listNames(&spindlev1.ListThreadsRequest{})), 1)
	equal(t, "the question", thread.question().GetId(), question.GetId())
	c.execute(`ALTER TABLE orchestrator.audit DROP CONSTRAINT broken`)

	// The entry is in the table when the answer is acknowledged, in the very transaction of its event, with no metadata service.
	c.metadata.crash()
	check(t, thread.answer(question, &spindlev1.Answer{Decision: accept}))
	for _, method := range []string{"createthread", "submitinput", "answerquestion"} {
		equal(t, method+"'s entries that were committed with events", c.sql(`SELECT count(*) FROM orchestrator.audit a
			WHERE $1 = ANY (terms) AND a.xmin::text IN (SELECT e.xmin::text FROM orchestrator.events e)`, "method="+method), 1)
	}
	thread.await(turn, completed)
	equal(t, "the approvals", owner.story(&auditFilter{Kind: approvals}), []string{"test AnswerQuestion Internal", "test AnswerQuestion OK"})
	equal(t, "the reads that had to wait", owner.story(&auditFilter{Method: "ListAgents"}), []string{"test ListAgents OK"})
}

func TestOldEntriesGo(t *testing.T) {
	t.Parallel()
	captest.Cap(t)
	c := newCluster(t, scripted.Echo)
	c.team(nil)
	equal(t, "the changes", c.story(&auditFilter{Kind: changes}), []string{"bootstrap CreateTenant OK", "bootstrap CreateKey OK"})
	c.addOrchestrator(func(config *orchestrator.Config) { config.Audit.Retention = time.Nanosecond })
	eventually(t, "the changes to go", func() bool { return c.story(&auditFilter{Kind: changes}) == nil })
}
