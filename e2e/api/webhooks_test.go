package api_test

import (
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/encoding/protojson"

	"github.com/spindle/spindle/internal/captest"
	"github.com/spindle/spindle/internal/scripted"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

var (
	signingKey    = base64.StdEncoding.EncodeToString([]byte("thirty-two bytes of signing key."))
	webhookSecret = "whsec_" + signingKey
	withLoopback  = &spindlev1.Allowance{PrivateHosts: []string{"127.0.0.1"}}
)

// A receiver takes only what the standard's own library verifies.
type receiver struct {
	tb    testing.TB
	url   string
	posts chan post
}

type post struct {
	id string
	*spindlev1.WebhookEvent
}

// newReceiver answers as `respond` does, or with 200 if that is nil.
func newReceiver(tb testing.TB, respond http.HandlerFunc) receiver {
	r, verifier := receiver{tb: tb, posts: make(chan post, 100)}, must(standardwebhooks.NewWebhook(webhookSecret))(tb)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		body, _ := io.ReadAll(request.Body)
		event := new(spindlev1.WebhookEvent)
		if forged, unreadable := verifier.Verify(body, request.Header), protojson.Unmarshal(body, event); forged != nil || unreadable != nil {
			tb.Errorf("a delivery has %v and %v: %.200s", forged, unreadable, body)
		}
		if r.posts <- (post{request.Header.Get("Webhook-Id"), event}); respond != nil {
			respond(w, request)
		}
	}))
	tb.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	r.url = server.URL
	return r
}

func (r receiver) next() post {
	r.tb.Helper()
	select {
	case next := <-r.posts:
		return next
	case <-time.After(patience):
		r.tb.Fatal("nothing was posted")
		return post{}
	}
}

func (c caller) webhooks() spindlev1.WebhookServiceClient {
	return spindlev1.NewWebhookServiceClient(c.conn)
}

func (c caller) putWebhook(name, secret string, spec *spindlev1.WebhookSpec) error {
	return second(c.webhooks().PutWebhook(c.tb.Context(), &spindlev1.PutWebhookRequest{Name: name, Secret: secret, Spec: spec}))
}

// listen gives the tenant a webhook with a receiver of its own.
func (c caller) listen(name string, respond http.HandlerFunc, events ...string) receiver {
	r := newReceiver(c.tb, respond)
	check(c.tb, c.putWebhook(name, webhookSecret, &spindlev1.WebhookSpec{Url: r.url, Events: events}))
	return r
}

// unreachableWebhook leaves a tenant with no allowance, and a webhook that the guard has since closed.
func (t team) unreachableWebhook(name, path string) receiver {
	r := newReceiver(t.tb, nil)
	t.allow(withLoopback)
	check(t.tb, t.putWebhook(name, webhookSecret, &spindlev1.WebhookSpec{Url: r.url + path}))
	t.allow(nil)
	return r
}

// awaitDeliveries takes each as "state attempts outcome", or the start of that, newest first.
func (c caller) awaitDeliveries(name string, want ...string) {
	c.tb.Helper()
	eventually(c.tb, fmt.Sprint("the deliveries ", want), func() bool {
		listed := must(c.webhooks().ListWebhookDeliveries(c.tb.Context(), &spindlev1.ListWebhookDeliveriesRequest{Name: name}))(c.tb).GetDeliveries()
		for i, d := range listed {
			got := fmt.Sprint(strings.TrimPrefix(d.GetState().String(), "WEBHOOK_DELIVERY_STATE_"), " ", d.GetAttempts(), " ", d.GetOutcome())
			if i >= len(want) || !strings.HasPrefix(got, want[i]) {
				return false
			}
		}
		return len(listed) == len(want)
	})
}

func TestWebhooks(t *testing.T) {
	t.Parallel()
	var model playbook
	model.script("lead", spawn("a", "help"), awaitMail, scripted.Text("led"))
	model.script("escalate", escalated("true"))
	model.script("ramble", scripted.Text(strings.Repeat("words ", 200_000)))
	c := newCluster(t, model.respond)
	for name, test := range map[string]func(*testing.T, team){
		"each event is posted":      testEachEventIsPosted,
		"a failure is retried":      testAFailureIsRetried,
		"one that hangs is alone":   testAHangingReceiverDelaysNobodyElse,
		"the guard holds":           testTheGuardHoldsForWebhooks,
		"bad ones are refused":      testBadWebhooksAreRefused,
		"others pay nothing for it": testNoWebhookNoRow,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			captest.Cap(t)
			tenant := c.team(withLoopback)
			tenant.tb = t
			test(t, tenant)
		})
	}
}

func testEachEventIsPosted(t *testing.T, tenant team) {
	ended, asked, broke := tenant.listen("ended", nil, "turn.ended"), tenant.listen("asked", nil, "approval.needed"), tenant.listen("broke", nil, "budget.reached")
	check(t, tenant.putWebhook("picky", webhookSecret, &spindlev1.WebhookSpec{Url: ended.url, Labels: map[string]string{"team": "other"}}))
	root := tenant.create(&spindlev1.CreateThreadRequest{Key: "pull/7", Settings: collaborating(), Labels: map[string]string{"team": "core"}})
	turn := root.ask("lead")
	below, top := ended.next().GetData(), ended.next().GetData()
	if top.GetSubAgent() != nil {
		below, top = top, below
	}
	equal(t, "the turn", top.GetTurn(), turn)
	equal(t, "what names them", []string{top.GetThreadKey(), top.GetLabels()["team"], below.GetLabels()["team"], below.GetSubAgent().GetPath()}, []string{"pull/7", "core", "core", "/root/a"})
	own, its := turn.GetSpend().GetTokens(), below.GetTurn().GetSpend().GetTokens()
	equal(t, "the tokens", []any{its > 0, top.GetSpendWithSubAgents().GetTokens()}, []any{true, own + its})
	later := root.ask("ramble")
	long := ended.next().GetData()
	equal(t, "a later, long turn", []any{long.GetAbridged(), long.GetTurn().GetId(), long.GetTurn().GetAnswer(), long.GetSpendWithSubAgents()}, []any{true, later.GetId(), "", later.GetSpend()})

	guarded := tenant.create(&spindlev1.CreateThreadRequest{Settings: &spindlev1.Settings{Approvals: &spindlev1.Approvals{Policy: spindlev1.ApprovalPolicy_APPROVAL_POLICY_UNTRUSTED}}})
	waiting := guarded.send("escalate")
	check(t, guarded.answer(asked.next().GetData().GetQuestion(), &spindlev1.Answer{Decision: spindlev1.Decision_DECISION_DECLINE}))
	equal(t, "the turn that waited", ended.next().GetData().GetTurn().GetId(), waiting)

	tenant.create(&spindlev1.CreateThreadRequest{Settings: &spindlev1.Settings{Limits: &spindlev1.Limits{ThreadTokens: 10}}, Input: say("hello")})
	contains(t, broke.next().GetData().GetTurn().GetError().GetMessage(), "the thread's budget")
	equal(t, "its other event", ended.next().GetType(), "turn.ended")
	tenant.awaitDeliveries("asked", "DELIVERED 1 HTTP 200")
	tenant.awaitDeliveries("picky")
}

func testAFailureIsRetried(t *testing.T, tenant team) {
	var calls atomic.Int32
	statuses := []int{http.StatusTemporaryRedirect, http.StatusGone, http.StatusNoContent}
	r := tenant.listen("flaky", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Location", "/elsewhere")
		w.WriteHeader(statuses[calls.Add(1)-1])
	})
	thread := tenant.newThread()
	thread.ask("hello")
	first := r.next()
	must(tenant.threads.DeleteThread(t.Context(), &spindlev1.DeleteThreadRequest{ThreadId: thread.id}))(t)
	equal(t, "the second attempt", r.next().id, first.id)
	tenant.awaitDeliveries("flaky", "FAILED 2 HTTP 410")
	equal(t, "retried", must(tenant.webhooks().RetryWebhook(t.Context(), &spindlev1.RetryWebhookRequest{Name: "flaky"}))(t).GetDeliveries(), 1)
	equal(t, "the third attempt", r.next().WebhookEvent, first.WebhookEvent)
	tenant.awaitDeliveries("flaky", "DELIVERED 3 HTTP 204")
	must(tenant.webhooks().DeleteWebhook(t.Context(), &spindlev1.DeleteWebhookRequest{Name: "flaky"}))(t)
	equal(t, "rows", tenant.cluster.sql("SELECT count(*) FROM orchestrator.deliveries WHERE tenant_id = $1", tenant.id), 0)
}

func testAHangingReceiverDelaysNobodyElse(t *testing.T, tenant team) {
	const workers = 8
	var freed atomic.Bool
	stuck := tenant.listen("a-stuck", func(_ http.ResponseWriter, r *http.Request) {
		select {
		case <-r.Context().Done():
		case <-t.Context().Done():
		}
		freed.Store(true)
	})
	prompt, thread := tenant.listen("prompt", nil), tenant.create(&spindlev1.CreateThreadRequest{NoEnvironment: true})
	for i := range workers + 2 {
		equal(t, "the turn", thread.ask("hello").GetId(), prompt.next().GetData().GetTurn().GetId())
		if i < workers {
			stuck.next()
		}
	}
	if !freed.Load() {
		equal(t, "attempts past the limit", len(stuck.posts), 0)
	}
}

func testTheGuardHoldsForWebhooks(t *testing.T, tenant team) {
	r := tenant.unreachableWebhook("closed", "")
	wantCode(t, tenant.putWebhook("new", webhookSecret, &spindlev1.WebhookSpec{Url: r.url}), codes.InvalidArgument, "spec.url", "not public", "private_hosts")
	contains(t, must(tenant.webhooks().PingWebhook(t.Context(), &spindlev1.PingWebhookRequest{Name: "closed"}))(t).GetOutcome(), "not public")
	tenant.newThread().ask("hello")
	tenant.awaitDeliveries("closed", "PENDING 1")
	equal(t, "posts", len(r.posts), 0)
}

func testBadWebhooksAreRefused(t *testing.T, tenant team) {
	r := newReceiver(t, nil)
	spec := &spindlev1.WebhookSpec{Url: r.url}
	for _, secret := range []string{"", signingKey, "whsec_c2hvcnQ=", "whsec_" + strings.Repeat("A", 88), "whsec_" + strings.Repeat("?", 44)} {
		wantCode(t, tenant.putWebhook("a", secret, spec), codes.InvalidArgument, "24 to 64 random bytes")
	}
	wantCode(t, tenant.putWebhook("a", webhookSecret, &spindlev1.WebhookSpec{Url: r.url, Events: []string{"turn.end"}}), codes.InvalidArgument, "turn.ended")
	wantCode(t, tenant.putWebhook("a", webhookSecret, &spindlev1.WebhookSpec{Url: strings.Replace(r.url, "//", "//me:pw@", 1)}), codes.InvalidArgument, "password")
	for i := range 16 {
		check(t, tenant.putWebhook(fmt.Sprint("w", i), webhookSecret, spec))
	}
	wantCode(t, tenant.putWebhook("more", webhookSecret, spec), codes.ResourceExhausted, "16 webhooks")
	check(t, tenant.putWebhook("w0", "", spec))
	must(tenant.webhooks().PingWebhook(t.Context(), &spindlev1.PingWebhookRequest{Name: "w0"}))(t)
	equal(t, "what the kept secret signs", r.next().GetType(), "ping")
	equal(t, "the tenant's secrets", must(tenant.secrets().ListSecrets(t.Context(), &spindlev1.ListSecretsRequest{}))(t).GetSecrets(), nil)
}

// testNoWebhookNoRow has Postgres refuse any delivery of the tenant's, which would fail its turn's commit.
func testNoWebhookNoRow(_ *testing.T, tenant team) {
	tenant.cluster.execute("ALTER TABLE orchestrator.deliveries ADD CHECK (tenant_id <> '" + tenant.id + "')")
	thread := tenant.newThread()
	thread.ask("hello")
	tenant.listen("asked", nil, "approval.needed")
	thread.ask("again")
}

func TestAWebhookOutlivesItsNodeAndItsKey(t *testing.T) {
	t.Parallel()
	const secondKey = "another key - of thirty-two characters or more"
	c := newCluster(t, steps())
	tenant := c.team(withLoopback)
	r, thread := tenant.listen("ci", nil), tenant.newThread()
	c.encryptionKey = secondKey + "," + firstEncryptionKey
	c.restart(c.metadata)
	eventually(t, "the rotation", func() bool {
		return second(c.secrets().ReencryptSecrets(t.Context(), &spindlev1.ReencryptSecretsRequest{})) == nil
	})
	_, listed := tenant.rest("GET", "/v1/webhooks", "")
	if all := c.dump() + listed; strings.Contains(all, signingKey) || strings.Contains(all, fmt.Sprintf("%x", signingKey)) {
		t.Error("the secret can be read")
	}

	c.metadata.stop()
	turn := thread.ask("hello")
	c.encryptionKey = secondKey
	c.orchestrator.stop()
	equal(t, "events that wait", c.sql("SELECT count(*) FROM orchestrator.deliveries"), 1)
	c.metadata.start()
	c.orchestrator.start()
	equal(t, "the turn", r.next().GetData().GetTurn().GetId(), turn.GetId())
}
