package console_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/chromedp/chromedp/kb"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

func (w *world) signInWithKey(t *testing.T) {
	m := w.newTeam(t, "keys", nil)
	threadID := m.start("hello", &spindlev1.CreateThreadRequest{NoEnvironment: true})
	m.press("button", "Sign out")
	m.isAt("/console/sign-in")
	m.open("/")
	m.isAt("/console/sign-in")
	m.inspect("sign-in")

	m.open(threadPath(threadID))
	m.fill("[name=key]", "wrong")
	m.keys(kb.Enter)
	m.sees(".problem", "The API key is not valid. Check it, or ask an admin")
	key := m.key(viewer)
	m.fill("[name=key]", key)
	m.keys(kb.Enter)
	m.isAt(threadPath(threadID))
	m.sees(".prose", "done")
	m.misses("button", "Send")
	m.misses("button", "Fork")
	contains(t, m.text(`fetch(location.pathname + "/fork", {method: "POST", headers: {"X-Requested-With": "test"}}).then((r) => r.text())`),
		"This needs the role member, and yours is viewer. Ask an admin")
	contains(t, m.text(`fetch(location).then((r) => r.headers.get("Content-Security-Policy"))`), "default-src 'none'; script-src 'self';")
	if kept := m.text(`[document.cookie, JSON.stringify([localStorage, sessionStorage]), location, document.documentElement.outerHTML]`); !strings.HasPrefix(kept, ",") || strings.Contains(kept, key) {
		t.Errorf("a script can read a cookie or the key: %.200s", kept)
	}
	if got := m.text(`fetch("/v1/threads").then((r) => r.status)`); got != "401" {
		t.Errorf("the API answers a signed-in browser with %s", got)
	}

	keyID := must(w.user.Connect(w.dev.Address, key).Identity.GetIdentity(t.Context(), &spindlev1.GetIdentityRequest{}))(t).GetActor().GetId()
	must(m.api.Keys.RevokeKey(t.Context(), &spindlev1.RevokeKeyRequest{KeyId: keyID}))(t)
	m.sees("#toast", "The API key has been revoked.")
	m.open("/console/inbox")
	m.isAt("/console/sign-in")

	m.open("/console/sign-in?next=//127.0.0.1:1/elsewhere")
	m.fill("[name=key]", w.dev.Key)
	m.keys(kb.Enter)
	m.isAt("/console/threads")
	m.open(threadPath(threadID))
	m.sees("main", "Not found", "be another tenant's")
	m.keys("gn")
	m.await(`document.querySelectorAll("#cluster [data-state=serving]").length === 3`)
	m.sees("#cluster", "Orchestrators", "Samplers", "Executors", " of ")
	m.inspect("cluster")
	m.awaitFacts(threadID, 1)
	m.open("/console/charts?everyone&by=tenant")
	m.sees("#groups th", "keys")
}

func (w *world) signInWithProvider(t *testing.T) {
	spec := &spindlev1.IssuerSpec{Url: w.provider.URL, Audiences: []string{"console"}}
	for _, tenant := range []string{"north", "south"} {
		must(w.dev.Client.Tenants.CreateTenant(t.Context(), &spindlev1.CreateTenantRequest{Name: tenant}))(t)
		spec.Rules = append(spec.Rules, &spindlev1.ClaimRule{Claims: map[string]string{"groups": tenant}, Tenant: tenant, Role: approver})
	}
	must(w.dev.Client.Issuers.PutIssuer(t.Context(), &spindlev1.PutIssuerRequest{Name: "company", Spec: spec}))(t)
	b := w.newTab(t)
	signIn := func(tenant, name, groups string) {
		b.fill("[name=tenant]", tenant)
		b.press("button", "Continue with 127.0.0.1")
		b.isAt("/interaction/")
		b.fill("[name=name]", name)
		b.fill("[name=groups]", groups)
		b.press("button", "Sign in")
	}

	b.open("/console/sign-in/callback?code=x&state=y")
	b.sees(".problem", "This sign-in was not begun in this browser")
	b.open("/console/inbox")
	signIn("", "", "")
	b.sees(".problem", "The provider has not signed you in: nobody has no account.")
	// So many groups make a token that one cookie cannot hold.
	groups := "north,south" + strings.Repeat(",a-group", 150)
	signIn("", "someone", groups)
	b.sees(".problem", "in the tenants north, south. Name one below")
	b.inspect("sign-in refused")
	signIn("south", "someone", groups)
	b.isAt("/console/inbox")
	b.sees(".who", "south", "someone@example.com", "approver")

	// Requests that come together share a renewal, or the provider would give no second.
	b = w.newTab(t)
	b.open("/console/inbox")
	signIn("", "brief", "north")
	b.sees(".who", "brief")
	b.await(`await new Promise((go) => setTimeout(go, 300)) ??
		(await Promise.all([1, 2, 3].map(() => fetch(location).then((r) => r.text())))).every((page) => /brief([3-9]|\d\d)@/.test(page))`)
}

func (w *world) crossOrigin(t *testing.T) {
	m := w.newTeam(t, "origins", nil)
	// Another port is the same site, so the browser sends the cookie.
	other := httptest.NewServer(http.HandlerFunc(func(page http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(page, `<!doctype html><form method=post action="%s/console/threads"><input name=text value=hello><button>Go</button></form>`, w.url)
	}))
	defer other.Close()
	elsewhere := m.tab
	elsewhere.base = other.URL
	elsewhere.open("/")
	m.press("button", "Go")
	m.sees("body", "cross-origin request")
	m.open("/console/threads")
	m.sees("main", "No threads yet")
}

func (w *world) emptyAndWrong(t *testing.T) {
	m := w.newTeam(t, "empty", nil)
	m.sees("main", "No threads yet")
	m.inspect("threads empty")
	for _, page := range []struct{ keys, name, says string }{
		{"gi", "inbox", "Nothing waits for you"},
		{"gc", "charts", "No turn has ended"},
		{"ga", "agents", "No agents yet"},
	} {
		m.keys(page.keys)
		m.sees("main", page.says)
		m.inspect(page.name + " empty")
	}
	m.keys("?")
	m.sees("#keys", "Keyboard shortcuts")
	m.inspect("shortcuts")
	light := m.text("getComputedStyle(document.body).backgroundColor")
	m.press("#theme", "")
	m.open(threadPath(m.start("", &spindlev1.CreateThreadRequest{})))
	m.await("getComputedStyle(document.body).backgroundColor !== %s", light)
	m.press("#theme", "")
	m.inspect("thread empty")

	for path, says := range map[string]string{
		"/console/nothing":           "The console has no such page.\n\nCheck the address.",
		"/console/threads/x":         "valid UUID",
		"/console/threads?q=%ff":     "The address or the form is malformed.\n\nCorrect it",
		"/console/threads?state=odd": `There is no state "odd".`,
		"/console/cluster":           "This needs the role operator, and yours is admin.\n\nAsk an operator",
		"/console/charts?where=a=b":  `"a" is not a dimension: use tenant`,
		"/console/agents/nobody":     "It may have been deleted",
	} {
		m.open(path)
		m.sees(".empty", says)
	}
	m.inspect("error")

	m.open("/console/new")
	m.inspect("new thread")
	m.fill("[name=text]", "a task that took long to write")
	for workspace, says := range map[string]string{"relative": "or a folder's absolute path. Correct it and try again.", w.user.Dir: "a folder of the host. Ask an operator"} {
		m.fill("[name=workspace]", workspace)
		m.press("button", "Start")
		m.sees(".problem", says)
	}
	m.await(`document.querySelector("[name=text]").value === "a task that took long to write"`)
	m.inspect("new thread refused")
}
