package api_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"path"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"google.golang.org/protobuf/types/known/structpb"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// A tracker is an MCP server over HTTP that is also its own OAuth issuer. It repeats its callers' credentials.
type tracker struct {
	*httptest.Server
	host     string
	sessions atomic.Pointer[mcp.StreamableHTTPHandler]
	requests atomic.Int32
	// The tool hold counts its calls, and answers once held is closed.
	holding atomic.Int32
	held    <-chan struct{}
	// lives has the server of each start, whose sessions may outlast their clients.
	lives []*mcp.Server

	mu sync.Mutex
	// valid has the bearer tokens that it takes, and refresh is the one refresh token.
	valid   map[string]bool
	refresh string
	issued  int
}

func newTracker(t *testing.T, address string, stateless bool, tokens ...string) *tracker {
	k := &tracker{valid: map[string]bool{}, refresh: "refresh-" + telltale}
	for _, token := range tokens {
		k.valid["Bearer "+token] = true
	}
	k.forgetSessions(stateless)
	mux := http.NewServeMux()
	mux.HandleFunc("/mcp", k.serveMCP)
	mux.HandleFunc("POST /token", k.serveToken)
	mux.HandleFunc("GET /.well-known/oauth-protected-resource/mcp", func(w http.ResponseWriter, _ *http.Request) {
		sendJSON(w, args{"resource": k.URL + "/mcp", "authorization_servers": []string{k.URL + "/issuer"}})
	})
	mux.HandleFunc("GET /.well-known/oauth-authorization-server/issuer", func(w http.ResponseWriter, _ *http.Request) {
		sendJSON(w, args{
			"issuer": k.URL + "/issuer", "authorization_endpoint": k.URL + "/authorize", "token_endpoint": k.URL + "/token", "code_challenge_methods_supported": []string{"S256"},
		})
	})
	k.Server = &httptest.Server{Listener: must(net.Listen("tcp", address+":0"))(t), Config: &http.Server{Handler: mux, ReadHeaderTimeout: patience}}
	k.Start()
	k.host = k.Listener.Addr().String()
	t.Cleanup(func() {
		k.CloseClientConnections()
		k.Close()
		for _, server := range k.lives {
			for session := range server.Sessions() {
				_ = session.Close()
			}
		}
	})
	return k
}

func sendJSON(w http.ResponseWriter, value any) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(value)
}

func (k *tracker) forgetSessions(stateless bool) {
	server := mcp.NewServer(&mcp.Implementation{Name: "tracker", Version: "1"}, nil)
	k.lives = append(k.lives, server)
	add := func(name string, run func(*mcp.CallToolRequest) *mcp.CallToolResult) {
		tool := &mcp.Tool{Name: name, InputSchema: &jsonschema.Schema{Type: "object"}, Annotations: &mcp.ToolAnnotations{ReadOnlyHint: true}}
		server.AddTool(tool, func(_ context.Context, call *mcp.CallToolRequest) (*mcp.CallToolResult, error) { return run(call), nil })
	}
	says := func(text string) *mcp.CallToolResult {
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: text}}}
	}
	add("whoami", func(call *mcp.CallToolRequest) *mcp.CallToolResult {
		header := call.Extra.Header
		return says(fmt.Sprintf("%d|%s|%s|%s", len(header.Get("Authorization")), header.Get("Authorization"), header.Get("X-Api-Key"), header.Get("X-Team")))
	})
	add("confirm", func(call *mcp.CallToolRequest) *mcp.CallToolResult {
		if answer, is := call.Params.InputResponses["sure"].(*mcp.ElicitResult); is {
			return says(fmt.Sprint(answer.Action, answer.Content))
		}
		form := &jsonschema.Schema{Type: "object", Properties: map[string]*jsonschema.Schema{"sure": {Type: "boolean"}}}
		return &mcp.CallToolResult{InputRequests: mcp.InputRequestMap{"sure": &mcp.ElicitParams{Message: "Sure?", RequestedSchema: form}}}
	})
	add("hold", func(*mcp.CallToolRequest) *mcp.CallToolResult {
		k.holding.Add(1)
		<-k.held
		return says("let go")
	})
	k.sessions.Store(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, &mcp.StreamableHTTPOptions{Stateless: stateless}))
}

func (k *tracker) serveMCP(w http.ResponseWriter, r *http.Request) {
	k.requests.Add(1)
	k.mu.Lock()
	known := k.valid[r.Header.Get("Authorization")]
	k.mu.Unlock()
	if !known {
		http.Error(w, "who is "+r.Header.Get("Authorization"), http.StatusUnauthorized)
		return
	}
	k.sessions.Load().ServeHTTP(w, r)
}

func (k *tracker) serveToken(w http.ResponseWriter, r *http.Request) {
	k.mu.Lock()
	defer k.mu.Unlock()
	r.Body = http.MaxBytesReader(w, r.Body, 1<<20)
	_, secret, _ := r.BasicAuth()
	refreshes := r.PostFormValue("refresh_token") == k.refresh
	if !refreshes && secret != "client-"+telltale || r.PostFormValue("resource") != k.URL+"/mcp" {
		http.Error(w, "not "+r.PostForm.Encode(), http.StatusBadRequest)
		return
	}
	k.issued++
	token := args{"access_token": fmt.Sprint("access-", telltale, k.issued), "token_type": "Bearer", "expires_in": 3600}
	if k.valid[fmt.Sprint("Bearer ", token["access_token"])] = true; refreshes {
		k.refresh += "+"
		token["refresh_token"] = k.refresh
	}
	sendJSON(w, token)
}

// revoke makes every access token invalid, and returns how many it has issued.
func (k *tracker) revoke() int {
	k.mu.Lock()
	defer k.mu.Unlock()
	clear(k.valid)
	return k.issued
}

func TestMcpOverHTTP(t *testing.T) {
	t.Parallel()
	const first, second = "first-" + telltale, "the-second-" + telltale
	offered := newTracker(t, reachableHost, true, first, second)
	c := newCluster(t, callEach, underPolicy(&spindlev1.Policy{Settings: &spindlev1.Settings{McpServers: servers{
		"offered": {Connector: true, Description: "Tickets.", Url: offered.URL + "/mcp", BearerTokenEnvVar: "OFFERED_TOKEN"},
	}}}))
	plain := func(hosts ...string) *spindlev1.SecretUse {
		return forHosts(&spindlev1.HostCredential{PlainHttp: true}, hosts...)
	}
	threadOf := func(tenant caller, server *spindlev1.McpServer) chat {
		server.StartupTimeoutSec = patience.Seconds()
		return tenant.create(&spindlev1.CreateThreadRequest{Settings: &spindlev1.Settings{Approvals: onRequest, McpServers: servers{"s": server}}})
	}
	masked := func(token string) string {
		return fmt.Sprintf("%d|Bearer %s|", len("Bearer "+token), strings.Repeat("*", len(token)))
	}

	t.Run("a bearer token and headers", func(t *testing.T) {
		for _, stateless := range []bool{false, true} {
			k, tenant := newTracker(t, reachableHost, stateless, first, second), c.tenant()
			thread := threadOf(tenant, &spindlev1.McpServer{
				Url: k.URL + "/mcp", BearerTokenEnvVar: "TOKEN", HttpHeaders: map[string]string{"X-Team": "blue"}, EnvHttpHeaders: map[string]string{"X-Api-Key": "KEY"},
			})
			for _, step := range []struct {
				use  *spindlev1.SecretUse
				want string
			}{{nil, "there is no secret TOKEN"}, {plain("elsewhere.test"), "the secret TOKEN is not for " + k.host}, {forHosts(nil, k.host), "only over HTTPS"}} {
				if step.use != nil {
					tenant.putSecret("TOKEN", first, step.use)
				}
				thread.ask("hello")
				contains(t, thread.warnings(), step.want)
			}
			equal(t, "requests without credentials", k.requests.Load(), 0)

			tenant.putSecret("TOKEN", first, plain(k.host))
			thread = chat{tenant, must(tenant.threads.ForkThread(t.Context(), &spindlev1.ForkThreadRequest{ThreadId: thread.id}))(t).GetId()}
			eventually(t, "its tools", func() bool { thread.ask("hello"); return strings.Contains(c.toolsOf(thread), "whoami") })
			equal(t, "the echo", thread.output("mcp__s/whoami"), masked(first)+"|blue")
			tenant.putSecret("TOKEN", second, plain(k.host))
			tenant.putSecret("KEY", "12345678", plain(k.host))
			k.forgetSessions(stateless)
			equal(t, "the echo, after the server's restart", thread.output("mcp__s/whoami"), masked(second)+"********|blue")

			turnID := thread.send("mcp__s/confirm")
			check(t, thread.answer(thread.question(), &spindlev1.Answer{Decision: accept, Content: must(structpb.NewStruct(args{"sure": true}))(t)}))
			equal(t, "the answer", thread.await(turnID, completed).GetAnswer(), "> acceptmap[sure:true]")
			k.revoke()
			contains(t, thread.output("mcp__s/whoami"), "nothing was done", `"Unauthorized": check its credentials`)
		}
	})

	t.Run("OAuth", func(t *testing.T) {
		k, tenant := newTracker(t, reachableHost, false), c.tenant()
		tradable := forHosts(&spindlev1.HostCredential{PlainHttp: true, OauthTokenUrl: k.URL + "/token"}, k.host)
		tenant.putSecret("MCP_S_REFRESH_TOKEN", k.refresh, tradable)
		tenant.putSecret("CLIENT", "client-"+telltale, tradable)
		tenant.putSecret("ORDINARY", k.refresh, plain(k.host))
		for want, oauth := range map[string]*spindlev1.McpOauth{
			"ORDINARY is not for OAuth":                {RefreshTokenEnvVar: "ORDINARY"},
			"store it again with --oauth-token-url":    {ClientSecretEnvVar: "ORDINARY"},
			"MCP_S_REFRESH_TOKEN is for the token URL": {TokenUrl: k.URL + "/token?also"},
			"CLIENT is for the token URL":              {ClientSecretEnvVar: "CLIENT", TokenUrl: k.URL + "/token?also"},
		} {
			thread := threadOf(tenant, &spindlev1.McpServer{Url: k.URL + "/mcp", Oauth: oauth})
			thread.ask("hello")
			contains(t, thread.warnings(), want)
		}
		equal(t, "tokens for those", k.revoke(), 0)
		astray := forHosts(&spindlev1.HostCredential{OauthTokenUrl: k.URL + "/token"}, "elsewhere.test")
		contains(t, fmt.Sprint(tenant.tryPutSecret("ASTRAY", first, astray)), "not among the secret's hosts")

		refreshed := &spindlev1.McpServer{Url: k.URL + "/mcp", Oauth: &spindlev1.McpOauth{ClientId: "app"}}
		thread, token := threadOf(tenant, refreshed), masked("access-"+telltale+"1")
		contains(t, thread.output("mcp__s/whoami"), token)
		contains(t, threadOf(tenant, refreshed).output("mcp__s/whoami"), token)
		equal(t, "tokens for two threads", k.revoke(), 1)
		contains(t, thread.output("mcp__s/whoami"), token)
		c.restart(c.executor) // The refresh token has been replaced twice.
		contains(t, thread.output("mcp__s/whoami"), token)
		contains(t, threadOf(tenant, &spindlev1.McpServer{Url: k.URL + "/mcp", Oauth: &spindlev1.McpOauth{ClientId: "app", ClientSecretEnvVar: "CLIENT"}}).output("mcp__s/whoami"), token)

		stranger := newTracker(t, reachableHost, false)
		refreshed.Oauth.TokenUrl = stranger.URL + "/token"
		thread = threadOf(tenant, refreshed)
		thread.ask("hello")
		contains(t, thread.warnings(), "is not for "+stranger.host)
	})

	t.Run("another origin", func(t *testing.T) {
		k, other, tenant := newTracker(t, reachableHost, false), newTracker(t, reachableHost, false), c.tenant()
		mux := k.Config.Handler.(*http.ServeMux)
		mux.Handle("/moved", http.RedirectHandler(other.URL+"/mcp", http.StatusTemporaryRedirect))
		mux.HandleFunc("/.well-known/oauth-protected-resource/", func(w http.ResponseWriter, r *http.Request) {
			name := path.Base(r.URL.Path)
			issuers := map[string]string{"issuer": other.URL + "/issuer", "endpoint": k.URL + "/lender"}
			sendJSON(w, args{"resource": k.URL + "/" + name, "authorization_servers": []string{issuers[name]}})
		})
		mux.HandleFunc("/.well-known/oauth-authorization-server/lender", func(w http.ResponseWriter, _ *http.Request) {
			sendJSON(w, args{
				"issuer": k.URL + "/lender", "authorization_endpoint": k.URL + "/authorize", "token_endpoint": other.URL + "/token", "code_challenge_methods_supported": []string{"S256"},
			})
		})
		tenant.putSecret("MCP_S_REFRESH_TOKEN", other.refresh, forHosts(&spindlev1.HostCredential{PlainHttp: true, OauthTokenUrl: other.URL + "/token"}, k.host, other.host))
		for want, server := range map[string]*spindlev1.McpServer{
			"redirect not followed":        {Url: k.URL + "/moved"},
			`/issuer", at another origin,`: {Url: k.URL + "/issuer", Scopes: []string{"read"}},
			`/token", at another origin,`:  {Url: k.URL + "/endpoint", Scopes: []string{"read"}},
		} {
			thread := threadOf(tenant, server)
			thread.ask("hello")
			contains(t, thread.warnings(), want)
		}
		equal(t, "its requests", other.requests.Load(), 0)
	})

	t.Run("the address guard and denied hosts", func(t *testing.T) {
		private := newTracker(t, "127.0.0.3", false)
		thread := threadOf(c.tenant(), &spindlev1.McpServer{Url: private.URL + "/mcp"})
		thread.ask("hello")
		contains(t, thread.warnings(), "its address is not public")
		denied := newTracker(t, reachableHost, false)
		thread = c.tenant().create(&spindlev1.CreateThreadRequest{Settings: &spindlev1.Settings{
			Permissions: &spindlev1.Permissions{DeniedHosts: []string{denied.host}}, McpServers: servers{"s": {Url: denied.URL + "/mcp", StartupTimeoutSec: patience.Seconds()}},
		}})
		thread.ask("hello")
		contains(t, thread.warnings(), "is a denied host")
		equal(t, "their requests", private.requests.Load()+denied.requests.Load(), 0)
	})

	t.Run("a connector", func(t *testing.T) {
		ada, grace := c.tenant(), c.tenant()
		grace.putSecret("OTHER", first, plain(offered.host))
		threads := []chat{ada.newThread(), grace.newThread()}
		for _, thread := range threads {
			thread.ask("hello")
			lacks(t, c.toolsOf(thread), "mcp__")
			equal(t, "the warnings", thread.warnings(), "")
		}
		equal(t, "the offer", must(ada.mcp().ListConnectors(t.Context(), &spindlev1.ListConnectorsRequest{}))(t).GetConnectors(), []*spindlev1.Connector{
			{Name: "offered", Description: "Tickets.", Url: offered.URL + "/mcp", Secrets: []string{"OFFERED_TOKEN"}, MissingSecrets: []string{"OFFERED_TOKEN"}},
		})
		for i, token := range []string{first, second} {
			threads[i].putSecret("OFFERED_TOKEN", token, plain(offered.host))
			contains(t, threads[i].output("mcp__offered/whoami"), masked(token))
		}
		must(ada.secrets().DeleteSecret(t.Context(), &spindlev1.DeleteSecretRequest{Name: "OFFERED_TOKEN"}))(t)
		threads[0].ask("hello")
		lacks(t, c.toolsOf(threads[0]), "mcp__")
	})

	for _, request := range c.requests.Requests() {
		lacks(t, string(request.Body), telltale)
	}
	lacks(t, c.dump(), telltale, fmt.Sprintf("%x", telltale))
}

func TestAThreadWithNoEnvironmentHasItsHTTPServers(t *testing.T) {
	t.Parallel()
	const token = "token-" + telltale
	held, release := gate()
	k, private := newTracker(t, reachableHost, false, token), newTracker(t, "127.0.0.3", false)
	k.held = held
	c := newCluster(t, callEach, options{orchestrator: shortLease})
	release = sync.OnceFunc(release)
	defer release()
	tenant := c.tenant()
	tenant.putSecret("TOKEN", token, forHosts(&spindlev1.HostCredential{PlainHttp: true}, k.host))
	thread := tenant.talk(&spindlev1.Settings{Approvals: onRequest, McpServers: servers{
		"s":       {Url: k.URL + "/mcp", BearerTokenEnvVar: "TOKEN", StartupTimeoutSec: patience.Seconds()},
		"private": {Url: private.URL + "/mcp", StartupTimeoutSec: patience.Seconds()},
		"program": {Command: "true"},
	}})
	contains(t, thread.output("mcp__s/whoami"), "|Bearer "+strings.Repeat("*", len(token)))
	contains(t, thread.warnings(), "its address is not public", "no environment to run it in")
	equal(t, "the requests past the guard", private.requests.Load(), 0)
	called := must(tenant.mcp().CallMcpTool(t.Context(), &spindlev1.CallMcpToolRequest{ThreadId: thread.id, Server: "s", Tool: "whoami"}))(t)
	contains(t, called.String(), "Bearer")

	tenant.install(false, manifestPath, `{"name": "kit", "mcpServers": {"local": {"command": "true"},
		"kit": {"url": "`+k.URL+`/mcp", "bearer_token_env_var": "TOKEN", "startup_timeout_sec": 60}}}`)
	contains(t, thread.output("mcp__kit/whoami"), "|Bearer ")
	lacks(t, thread.warnings(), "server local")

	turnID := thread.send("mcp__s/confirm")
	check(t, thread.answer(thread.question(), &spindlev1.Answer{Decision: accept, Content: must(structpb.NewStruct(args{"sure": true}))(t)}))
	equal(t, "the answer", thread.await(turnID, completed).GetAnswer(), "> acceptmap[sure:true]")

	// A call that may have run is not repeated, and the next owner collects one that has lost only its orchestrator.
	awaitCalls := func(n int32) { eventually(t, "the call", func() bool { return k.holding.Load() == n }) }
	turnID = thread.send("mcp__s/hold")
	awaitCalls(1)
	c.executor.crash()
	c.executor.start()
	thread.await(turnID, completed)
	results := thread.results()
	equal(t, "a call that lost its executor", results[len(results)-1].GetStatus(), spindlev1.ToolStatus_TOOL_STATUS_UNKNOWN_OUTCOME)
	turnID = thread.send("mcp__s/hold")
	awaitCalls(2)
	c.orchestrator.crash()
	c.orchestrator.start()
	release()
	c.awaitReady()
	equal(t, "the answer after a takeover", thread.await(turnID, completed).GetAnswer(), "> let go")
	equal(t, "the calls", k.holding.Load(), 2)
}
