package api_test

import (
	"cmp"
	"crypto/x509"
	"fmt"
	"net/http"
	"net/http/cgi" //nolint:gosec // It runs git for a test.
	"net/http/httptest"
	"os/exec"
	"strings"
	"sync"
	"testing"

	"github.com/spindle/spindle/internal/outbound"
	"github.com/spindle/spindle/internal/outbound/proxytest"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/executor"
	"github.com/spindle/spindle/services/sampler"
)

// An intranet is a server with a private authority and a private address, under all the names of example.com. It has a git
// repository at /repo, which needs a password, and answers any other request with its Authorization.
type intranet struct {
	*httptest.Server
	t   *testing.T
	dir string
	mux *http.ServeMux

	mu       sync.Mutex
	password string
	// heard has the last Authorization, by the request's host.
	heard map[string]string
}

func newIntranet(t *testing.T, password string) *intranet {
	n := &intranet{t: t, dir: t.TempDir(), mux: http.NewServeMux(), password: password, heard: map[string]string{}}
	n.git("init", "-q", "-b", "main", "repo")
	n.git("-C", "repo", "commit", "-q", "--allow-empty", "-m", "the first commit")
	backend := &cgi.Handler{
		Path: must(exec.LookPath("git"))(t), Args: []string{"http-backend"}, Dir: n.dir,
		Env: []string{"GIT_PROJECT_ROOT=" + n.dir, "GIT_HTTP_EXPORT_ALL=1", "REMOTE_USER=agent"},
	}
	n.mux.HandleFunc("/repo/", func(w http.ResponseWriter, r *http.Request) {
		if _, given, _ := r.BasicAuth(); given == n.password {
			backend.ServeHTTP(w, r)
			return
		}
		w.Header().Set("WWW-Authenticate", `Basic realm="git"`)
		w.WriteHeader(http.StatusUnauthorized)
	})
	n.mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		n.mu.Lock()
		defer n.mu.Unlock()
		name, _, _ := strings.Cut(r.Host, ".")
		n.heard[name] = r.Header.Get("Authorization")
		fmt.Fprintf(w, "you sent [%s]\n", n.heard[name])
	})
	n.Server = httptest.NewTLSServer(n.mux)
	t.Cleanup(n.Close)
	return n
}

func (n *intranet) git(args ...string) string {
	command := exec.CommandContext(n.t.Context(), "git", append([]string{"-C", n.dir, "-c", "user.name=Test", "-c", "user.email=test@example.com"}, args...)...)
	command.Env = []string{"GIT_CONFIG_NOSYSTEM=1", "HOME=" + n.dir}
	return string(must(command.Output())(n.t))
}

// host returns one of its names, with its port.
func (n *intranet) host(name string) string {
	return strings.Replace(n.Listener.Addr().String(), "127.0.0.1", name+".example.com", 1)
}

func (n *intranet) url(name string) string { return "https://" + n.host(name) }

func (n *intranet) lastHeard(name string) string {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.heard[name]
}

// reach gives a cluster the intranet's names and authority.
func (n *intranet) reach(with options, config outbound.Config, mirrors ...string) options {
	config.ExtraCAs, config.Resolver = []*x509.Certificate{n.Certificate()}, proxytest.Loopback{}
	route := must(outbound.New(config))(n.t)
	with.executor = func(c *executor.Config) { c.Outbound, c.Mirrors = route, mirrors }
	with.sampler = func(c *sampler.Config) { c.Outbound = route }
	return with
}

func insiders() *spindlev1.Allowance {
	return &spindlev1.Allowance{PrivateHosts: []string{"*.example.com"}}
}

// online makes a thread that may reach the intranet.
func (c caller) online(request *spindlev1.CreateThreadRequest) chat {
	c.tb.Helper()
	request = cmp.Or(request, &spindlev1.CreateThreadRequest{})
	request.Settings = &spindlev1.Settings{Permissions: &spindlev1.Permissions{AllowedHosts: []string{"*.example.com"}}}
	return c.create(request)
}

func cloneOf(url string) []*spindlev1.EnvironmentChoice {
	source := &spindlev1.EnvironmentSpec_Git{Git: &spindlev1.GitSource{Url: url, FetchBeforeTurn: true}}
	return []*spindlev1.EnvironmentChoice{{Choice: &spindlev1.EnvironmentChoice_Create{Create: &spindlev1.EnvironmentSpec{Source: source}}}}
}

func (c caller) secrets() spindlev1.SecretServiceClient {
	return spindlev1.NewSecretServiceClient(c.conn)
}

func forHosts(credential *spindlev1.HostCredential, hosts ...string) *spindlev1.SecretUse {
	credential = cmp.Or(credential, &spindlev1.HostCredential{})
	credential.Hosts = hosts
	return &spindlev1.SecretUse{Kind: &spindlev1.SecretUse_Hosts{Hosts: credential}}
}

func forProvider(id string, own *spindlev1.OwnProvider) *spindlev1.SecretUse {
	return &spindlev1.SecretUse{Kind: &spindlev1.SecretUse_Provider{Provider: &spindlev1.ProviderCredential{Id: id, Own: own}}}
}

func (c caller) tryPutSecret(name, value string, use *spindlev1.SecretUse) error {
	return second(c.secrets().PutSecret(c.tb.Context(), &spindlev1.PutSecretRequest{Name: name, Value: value, Use: use}))
}

func (c caller) putSecret(name, value string, use *spindlev1.SecretUse) {
	c.tb.Helper()
	check(c.tb, c.tryPutSecret(name, value, use))
}

func (c chat) tryPutOwnSecret(name, value string, use *spindlev1.SecretUse) error {
	return second(c.secrets().PutThreadSecret(c.tb.Context(), &spindlev1.PutThreadSecretRequest{ThreadId: c.id, Name: name, Value: value, Use: use}))
}

// prints returns the output of a command, which the model runs if it obeys.
func (c chat) prints(command string) string {
	c.tb.Helper()
	_, output, _ := strings.Cut(c.ask(command).GetAnswer(), "Output:\n")
	return strings.TrimSpace(output)
}
