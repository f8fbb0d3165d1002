package api_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"golang.org/x/net/http/httpproxy"
	"google.golang.org/grpc/codes"

	"github.com/spindle/spindle/internal/config"
	"github.com/spindle/spindle/internal/outbound"
	"github.com/spindle/spindle/internal/outbound/proxytest"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

func TestPrivateHostsAreOpenedAndClosedTenantByTenant(t *testing.T) {
	t.Parallel()
	n := newIntranet(t, "")
	c := newCluster(t, obey, n.reach(options{}, outbound.Config{}))
	team, fetch := c.team(nil), "curl -sS "+n.url("wiki")
	waiting := team.online(nil)
	contains(t, waiting.prints(fetch), "403")
	creation := &spindlev1.CreateThreadRequest{Environments: cloneOf(n.url("git") + "/repo")}
	wantCode(t, second(team.threads.CreateThread(t.Context(), creation)), codes.InvalidArgument, n.host("git"), "not public")

	// One command, and so no new request of the orchestrator's, sees both changes.
	turnID := waiting.send(fmt.Sprintf(`until %s -H "Authorization: open"; do sleep 0.1; done 2>/dev/null; until %[1]s -H "Authorization: open" 2>&1 | grep "response 403"; do sleep 0.1; done`, fetch))
	waiting.follow(0, func(e *spindlev1.Event) bool {
		return e.GetTurnId() == turnID && e.GetItemCompleted().GetToolCall() != nil
	})
	team.allow(insiders())
	contains(t, team.create(creation).prints("git log --format=%s"), "the first commit")
	contains(t, c.team(nil).online(nil).prints(fetch), "403")
	eventually(t, "the command to get through", func() bool { return n.lastHeard("wiki") == "open" })
	team.allow(&spindlev1.Allowance{})
	contains(t, waiting.await(turnID, completed).GetAnswer(), "you sent [open]", "403")
}

func TestASubmoduleIsUnderTheGuardToo(t *testing.T) {
	t.Parallel()
	n := newIntranet(t, "")
	writeFile(t, n.dir, "repo/.gitmodules", "[submodule \"inner\"]\n\tpath = inner\n\turl = "+n.url("inner")+"/repo\n")
	n.git("-C", "repo", "update-index", "--add", ".gitmodules", "--cacheinfo", "160000,"+strings.TrimSpace(n.git("-C", "repo", "rev-parse", "HEAD"))+",inner")
	n.git("-C", "repo", "commit", "-q", "-m", "a submodule")
	team := newCluster(t, obey, n.reach(options{}, outbound.Config{})).team(&spindlev1.Allowance{PrivateHosts: []string{"git.example.com"}})
	creation := &spindlev1.CreateThreadRequest{Environments: cloneOf(n.url("git") + "/repo")}
	creation.GetEnvironments()[0].GetCreate().GetGit().Submodules = true
	wantCode(t, second(team.threads.CreateThread(t.Context(), creation)), codes.InvalidArgument, n.host("inner"), "not public")
}

// everyClient fetches $URL with each program that must trust the sandbox's authorities. Each prints a line that starts with "ok".
const everyClient = `try() { "$@" >/tmp/out 2>&1 && echo "ok $1" || cat /tmp/out; }
try curl -fsS $URL
try git ls-remote $URL/repo
try python3 -c "import urllib.request; urllib.request.urlopen('$URL')"
try node -e "
	const [host, port] = new URL('$URL').host.split(':'), proxy = new URL(process.env.HTTPS_PROXY)
	require('http').request({host: proxy.hostname, port: proxy.port, method: 'CONNECT', path: host + ':' + port})
		.on('connect', (_, socket) => require('tls').connect({socket, servername: host}, () => process.exit())).end()"`

func TestACompanysProxyAuthorityAndMirrors(t *testing.T) {
	t.Parallel()
	n, proxy := newIntranet(t, ""), proxytest.Start(t, httptest.NewServer)
	for path, answer := range map[string][2]string{
		"/go/example.com/m/@v/list":        {"text/plain", "v1.2.3\n"},
		"/go/example.com/m/@v/v1.2.3.info": {"application/json", `{"Version": "v1.2.3"}`},
		"/go/example.com/m/@v/v1.2.3.mod":  {"text/plain", "module example.com/m\n"},
		"/npm/m":                           {"application/json", `{"name": "m", "dist-tags": {"latest": "4.5.6"}, "versions": {"4.5.6": {"name": "m", "version": "4.5.6"}}}`},
		"/pip/m/":                          {"text/html", `<!DOCTYPE html><a href="m-7.8.9-py3-none-any.whl">m-7.8.9-py3-none-any.whl</a>`},
	} {
		n.mux.HandleFunc(path, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", answer[0])
			fmt.Fprint(w, answer[1])
		})
	}
	mirror := n.url("packages")
	c := newCluster(t, obey, n.reach(
		options{provider: func(p *config.Provider) { p.BaseURL = strings.Replace(p.BaseURL, "127.0.0.1", "models.example.com", 1) }},
		outbound.Config{Proxy: httpproxy.Config{HTTPProxy: proxy.Address, HTTPSProxy: proxy.Address, NoProxy: "direct.example.com"}},
		"go="+mirror+"/go", "npm="+mirror+"/npm", "pip="+mirror+"/pip"))

	const fromMirrors = `cd /tmp; GOSUMDB=off go list -m -versions example.com/m & npm view --no-update-notifier --fetch-retries=0 m version & python3 -m pip index versions m & wait`
	outsider := c.team(nil)
	contains(t, outsider.newThread().prints(fromMirrors), "v1.2.3", "4.5.6", "7.8.9")
	must(spindlev1.NewConfigurationServiceClient(outsider.conn).PutConfiguration(t.Context(), &spindlev1.PutConfigurationRequest{
		Policy: &spindlev1.Policy{Requirements: &spindlev1.Requirements{AllowNetwork: new(false)}},
	}))(t)
	contains(t, outsider.newThread().prints("curl -sS "+mirror), "403")

	team := c.team(insiders())
	team.putSecret("TOKEN", "a-token-of-some-length", forHosts(nil, n.host("api")))
	thread := team.online(&spindlev1.CreateThreadRequest{Environments: cloneOf(n.url("git") + "/repo")})
	for _, name := range []string{"direct", "api"} {
		equal(t, name, thread.prints("URL="+n.url(name)+"; "+everyClient), "ok curl\nok git\nok python3\nok node")
	}
	equal(t, "what the proxy saw", fmt.Sprint(proxy.Seen()), "[CONNECT api.example.com CONNECT git.example.com CONNECT packages.example.com POST models.example.com]")
}

func TestADeniedHostIsRefusedAndPutToNobody(t *testing.T) {
	t.Parallel()
	n := newIntranet(t, "")
	thread := newCluster(t, obey, n.reach(options{}, outbound.Config{})).team(insiders()).create(&spindlev1.CreateThreadRequest{Settings: &spindlev1.Settings{
		Attended: new(true), Permissions: &spindlev1.Permissions{AllowedHosts: []string{"*.example.com"}, DeniedHosts: []string{"denied.example.com"}},
	}})
	contains(t, thread.prints("curl -sS "+n.url("wiki")+" "+n.url("denied")), "you sent", "403")
}
