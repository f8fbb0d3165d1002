package api_test

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/spindle/spindle/e2e/issuer"
	"github.com/spindle/spindle/internal/captest"
	"github.com/spindle/spindle/internal/scripted"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator"
)

type rule = spindlev1.ClaimRule

func (c caller) issuers() spindlev1.IssuerServiceClient {
	return spindlev1.NewIssuerServiceClient(c.conn)
}

func (c caller) putIssuer(name, url string, rules ...*rule) error {
	return second(c.issuers().PutIssuer(c.tb.Context(), &spindlev1.PutIssuerRequest{
		Name: name, Spec: &spindlev1.IssuerSpec{Url: url, Audiences: []string{issuer.Audience}, Rules: rules},
	}))
}

func inGroup(group, tenant string, role spindlev1.AccessRole) *rule {
	return &rule{Claims: map[string]string{"groups": group}, Tenant: tenant, Role: role}
}

func TestClaimsGiveTenantsAndRoles(t *testing.T) {
	t.Parallel()
	captest.Cap(t)
	c, login := newCluster(t, scripted.Echo), issuer.Start(t)
	north, south := c.team(nil), c.team(nil)
	check(t, c.putIssuer("company", login.URL,
		inGroup("north", north.name, member), inGroup("south", south.name, viewer), inGroup("platform", "default", operator),
		&rule{Claims: map[string]string{"realm.roles": "lead", "https://example.com/staff": "true"}, Tenant: north.name, Role: admin},
	))
	holder := func(prefix string, claims args) caller {
		return newCaller(t, c.address, prefix+login.Token(issuer.Audience, time.Hour, claims))
	}
	lead, both := args{"groups": []string{"x", "north"}, "realm": args{"roles": []string{"lead"}}}, args{"groups": []string{"north", "south"}}
	for _, try := range []struct {
		who    caller
		tenant string
		role   spindlev1.AccessRole
	}{
		{holder("", args{"groups": "north"}), north.name, member},
		{holder("", lead), north.name, member},
		{holder("", args{"groups": lead["groups"], "realm": lead["realm"], "https://example.com/staff": true}), north.name, admin},
		{holder(south.name+":", both), south.name, viewer},
		{holder("", args{"groups": []string{"platform"}}), "default", operator},
	} {
		me := try.who.identity()
		equal(t, "the tenant and the role", fmt.Sprint(me.GetTenant(), me.GetRole()), fmt.Sprint(try.tenant, try.role))
	}
	wantCode(t, holder("", both).whoAmI(), codes.Unauthenticated, "TENANT:TOKEN", north.name, south.name)
	wantCode(t, holder("default:", both).whoAmI(), codes.PermissionDenied, "no rule")
	wantCode(t, holder("", args{"groups": []string{"North", "north "}}).whoAmI(), codes.PermissionDenied, "no rule")

	ann := holder("", args{"groups": "north", "email": "ann@example.com\x00"})
	thread := ann.newThread()
	thread.ask("hello")
	equal(t, "the actor", north.audit(&auditFilter{Method: "SubmitInput"})[0].GetActor(), &spindlev1.Actor{Id: "someone", Name: "ann@example.com\x00", Issuer: "company"})
	wantCode(t, second(holder(south.name+":", both).threads.GetThread(t.Context(), &spindlev1.GetThreadRequest{ThreadId: thread.id})), codes.NotFound)

	// A new tenant does not inherit the rules of one that had its name.
	must(c.tenants().DeleteTenant(t.Context(), &spindlev1.DeleteTenantRequest{Tenant: north.name}))(t)
	must(c.tenants().CreateTenant(t.Context(), &spindlev1.CreateTenantRequest{Name: north.name}))(t)
	wantCode(t, ann.whoAmI(), codes.PermissionDenied, "no rule")
	equal(t, "the rules left", len(must(c.issuers().GetIssuer(t.Context(), &spindlev1.GetIssuerRequest{Name: "company"}))(t).GetSpec().GetRules()), 2)

	good := strings.Split(login.Token(issuer.Audience, time.Hour, args{"groups": "south"}), ".")
	better, encode := strings.Split(login.Token(issuer.Audience, time.Hour, args{"groups": "platform"}), "."), base64.RawURLEncoding.EncodeToString
	elsewhere := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("an issuer that nobody has named was called") }))
	defer elsewhere.Close()
	for token, reason := range map[string]string{
		login.Token("urn:another", time.Hour, args{"groups": "south"}):                                       "audience",
		login.Token(issuer.Audience, time.Hour, args{"groups": "south", "pad": strings.Repeat("x", 16<<10)}): "at most 16 KiB",
		good[0] + "." + better[1] + "." + good[2]:                                                            "none of its issuer's keys",
		encode([]byte(`{"alg":"none"}`)) + "." + better[1] + ".":                                             "not valid",
		encode([]byte(`{"alg":"HS256"}`)) + "." + better[1] + "." + good[2]:                                  "not valid",
		good[0] + "." + encode(fmt.Appendf(nil, `{"iss":%q}`, elsewhere.URL)) + "." + good[2]:                "issuer is not one",
	} {
		wantCode(t, newCaller(t, c.address, token).whoAmI(), codes.Unauthenticated, reason)
	}

	wantCode(t, c.putIssuer("twin", login.URL), codes.AlreadyExists, "company")
	wantCode(t, c.putIssuer("company", login.URL, inGroup("x", south.name, operator)), codes.InvalidArgument, "spec.rules[0].role", "only in the tenant default")
	wantCode(t, c.putIssuer("company", login.URL, inGroup("x", "nobody", viewer)), codes.InvalidArgument, "no tenant nobody")
	wantCode(t, c.putIssuer("company", login.URL, &rule{Tenant: south.name, Role: viewer}), codes.InvalidArgument, "claims")
	wantCode(t, c.putIssuer("typo", login.URL+"/"), codes.InvalidArgument, "spec.url", "discovery")
	wantCode(t, second(c.issuers().PutIssuer(t.Context(), &spindlev1.PutIssuerRequest{Name: "any", Spec: &spindlev1.IssuerSpec{Url: login.URL}})), codes.InvalidArgument, "audiences")
	nine := &rule{Claims: map[string]string{}, Tenant: south.name, Role: viewer}
	for i := range 9 {
		nine.Claims[fmt.Sprint(i)] = "x"
	}
	wantCode(t, c.putIssuer("company", login.URL, nine), codes.InvalidArgument, "claims", "8")
	large := make([]*rule, 1000)
	for i := range large {
		large[i] = inGroup(strings.Repeat("x", 300), south.name, viewer)
	}
	wantCode(t, c.putIssuer("company", login.URL, large...), codes.InvalidArgument, "at most 256 KiB")
	wantCode(t, c.putIssuer("company", login.URL, append(large, large[0])...), codes.InvalidArgument, "1000")
	c.sql(`WITH added AS (INSERT INTO metadata.issuers SELECT i::text, i::text, '' FROM generate_series(1, 100) i RETURNING 1) SELECT count(*) FROM added`)
	wantCode(t, c.putIssuer("company", login.URL), codes.ResourceExhausted, "at most 100 issuers")
	check(t, newCaller(t, c.address, strings.Join(good, ".")).whoAmI())
}

func TestATokenEndsWithItsTimeItsRuleOrItsSigningKey(t *testing.T) {
	t.Parallel()
	held, release := gate()
	defer release()
	c := newCluster(t, steps(reply{scripted.Hold(held)}), options{orchestrator: func(config *orchestrator.Config) { config.IssuerInterval = 2 * time.Second }})
	login, owner := issuer.Start(t), c.team(nil)
	check(t, c.putIssuer("company", login.URL, inGroup("a", owner.name, viewer), inGroup("b", owner.name, viewer)))
	thread := owner.newThread()
	turn := thread.send("go")
	holder := func(group string, lifetime time.Duration) chat {
		return chat{newCaller(t, c.address, login.Token(issuer.Audience, lifetime, args{"groups": group})), thread.id}
	}
	old := holder("a", time.Hour)
	oldEnded, expired := old.watch(turn), holder("a", 4*time.Second).watch(turn)

	login.Publish("second", "first")
	demoted, lasting := holder("b", time.Hour).watch(turn), holder("a", time.Hour)
	check(t, old.whoAmI())
	expired("expired")
	login.Publish("second")
	oldEnded("withdrawn")

	// Tokens that nobody has signed share their fetches of the keys.
	before, began := login.Fetches(), time.Now()
	var flood sync.WaitGroup
	for i := range 100 {
		flood.Go(func() {
			code, _ := c.rest("GET", "/v1/identity", "", "Authorization", fmt.Sprintf("Bearer %s%04d", lasting.key[:len(lasting.key)-6], i)+"AA")
			equal(t, "the status for a forged token", code, http.StatusUnauthorized)
		})
	}
	flood.Wait()
	if fetched := login.Fetches() - before; fetched > int(time.Since(began).Seconds())+2 {
		t.Errorf("the issuer was asked %d times in %v", fetched, time.Since(began))
	}

	// While the issuer is down, its tokens work, and its rules can be changed.
	login.Signal(syscall.SIGKILL)
	login.Wait()
	check(t, c.putIssuer("company", login.URL, inGroup("a", owner.name, viewer)))
	demoted("no rule")
	ended := lasting.watch(turn)
	must(c.issuers().DeleteIssuer(t.Context(), &spindlev1.DeleteIssuerRequest{Name: "company"}))(t)
	ended("issuer is not one")
}
