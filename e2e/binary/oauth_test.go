package binary_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"sync"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"golang.org/x/oauth2"

	"github.com/spindle/spindle/e2e/rig"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// A wiki is an MCP server and its own issuer. A refresh token is good once, and an access token is expired as it is issued, so every request needs a refresh.
type wiki struct {
	*httptest.Server

	mu        sync.Mutex
	issued    int
	challenge string
}

func newWiki(t *testing.T) *wiki {
	w, mux := &wiki{}, http.NewServeMux()
	server := mcp.NewServer(&mcp.Implementation{Name: "wiki"}, nil)
	server.AddTool(&mcp.Tool{Name: "read", InputSchema: map[string]any{"type": "object"}}, func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: "the page"}}}, nil
	})
	tools := mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, &mcp.StreamableHTTPOptions{Stateless: true})
	mux.HandleFunc("/mcp", func(out http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer access-token" {
			out.WriteHeader(http.StatusUnauthorized)
			return
		}
		tools.ServeHTTP(out, r)
	})
	mux.HandleFunc("/.well-known/oauth-authorization-server", func(out http.ResponseWriter, _ *http.Request) {
		answerJSON(out, http.StatusOK, map[string]any{
			"issuer": w.URL, "authorization_endpoint": w.URL + "/authorize", "token_endpoint": w.URL + "/token", "code_challenge_methods_supported": []string{"S256"},
		})
	})
	mux.HandleFunc("/authorize", func(out http.ResponseWriter, r *http.Request) {
		w.mu.Lock()
		defer w.mu.Unlock()
		asked := r.URL.Query()
		w.challenge = asked.Get("code_challenge")
		http.Redirect(out, r, asked.Get("redirect_uri")+"?"+url.Values{"code": {"the-code"}, "state": {asked.Get("state")}}.Encode(), http.StatusFound) //nolint:gosec // It is a test's.
	})
	mux.HandleFunc("/token", w.grant)
	w.Server = httptest.NewServer(mux)
	t.Cleanup(w.Close)
	return w
}

func answerJSON(out http.ResponseWriter, status int, body map[string]any) {
	out.Header().Set("Content-Type", "application/json")
	out.WriteHeader(status)
	_ = json.NewEncoder(out).Encode(body)
}

func (w *wiki) grant(out http.ResponseWriter, r *http.Request) {
	w.mu.Lock()
	defer w.mu.Unlock()
	form := r.PostFormValue
	refreshes := form("grant_type") == "refresh_token" && form("refresh_token") == fmt.Sprint("refresh-", w.issued)
	signsIn := form("code") == "the-code" && oauth2.S256ChallengeFromVerifier(form("code_verifier")) == w.challenge
	if !refreshes && !signsIn || form("client_id") != "spindle" || form("resource") != w.URL+"/mcp" {
		answerJSON(out, http.StatusBadRequest, map[string]any{"error": "invalid_grant"})
		return
	}
	w.issued++
	answerJSON(out, http.StatusOK, map[string]any{"access_token": "access-token", "token_type": "Bearer", "expires_in": 1, "refresh_token": fmt.Sprint("refresh-", w.issued)})
}

func TestAnMcpServersOauthFromAStoredTokenAndFromASignIn(t *testing.T) {
	t.Parallel()
	user, w := rig.NewUser(t), newWiki(t)
	user.Write("home/.config/spindle/config.toml", fmt.Sprintf("model_provider = 'scripted'\n[mcp_servers.wiki]\nconnector = true\nurl = '%s/mcp'\noauth.client_id = 'spindle'", w.URL))
	dev := user.Dev("--allow-private", "127.0.0.1")
	user.Env["SPINDLE_TOKEN"], user.Env["SPINDLE_SERVER"] = user.Key(), dev.Address
	created, err := dev.Client.Threads.CreateThread(t.Context(), &spindlev1.CreateThreadRequest{})
	if err != nil {
		t.Fatal(err)
	}
	read := func() rig.Result { return user.Run("mcp", "call", created.GetThread().GetId(), "wiki", "read") }
	store := func(more ...string) {
		put := []string{"secret", "put", "MCP_WIKI_REFRESH_TOKEN", "--from-file", user.Write("token", "refresh-0"), "--host", w.Listener.Addr().String(), "--plain-http"}
		expect(t, user.Run(append(put, more...)...), 0, "stored")
	}
	store()
	expectOneLine(t, read(), 3, "--oauth-token-url")
	store("--oauth-token-url", w.URL+"/token")
	expect(t, read(), 0, "the page")
	expect(t, read(), 0, "the page")
	store("--oauth-token-url", w.URL+"/token") // It has been used.
	expectOneLine(t, read(), 3, "invalid_grant")

	expectOneLine(t, user.Run("mcp", "login", "blog"), 2, "neither a connector")
	login := user.Start("mcp", "login", "wiki")
	address := login.Await(`(http://\S+)\n`)
	browsed, err := http.Get(address)
	if err != nil {
		t.Fatal(err)
	}
	defer browsed.Body.Close()
	expect(t, login.Wait(), 0, "stored MCP_WIKI_REFRESH_TOKEN")
	expect(t, read(), 0, "the page")
}
