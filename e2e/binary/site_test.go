package binary_test

import (
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/spindle/spindle/e2e/deploy/loopback"
	"github.com/spindle/spindle/e2e/rig"
	"github.com/spindle/spindle/internal/natstest"
	"github.com/spindle/spindle/internal/scripted"
)

const (
	servicePort = ":17480"
	clusterPort = ":17484"
)

// A site runs each service as a process, on a host of its own. Its model obeys.
type site struct {
	*rig.User
	t       *testing.T
	network *loopback.Network
	// hosts has those of the two orchestrators that there may be.
	hosts []string
}

func newSite(t *testing.T) *site {
	s := &site{User: rig.NewUser(t), t: t, network: loopback.NewNetwork()}
	s.hosts = []string{s.network.Host(), s.network.Host()}
	s.UseModel(&scripted.Server{Respond: obey})
	s.Key()
	s.Env["SPINDLE_SERVICE_TOKEN"], s.Env["SPINDLE_NATS_URL"] = rand.Text(), natstest.Start(t)
	s.Env["SPINDLE_ORCHESTRATOR"] = s.hosts[0] + clusterPort + "," + s.hosts[1] + clusterPort
	s.Env["SPINDLE_OBJECT_STORE"], s.Env["SPINDLE_ACCEPT_UNENFORCED"] = s.Mkdir("objects"), rig.AllLimits
	return s
}

// obey runs the user's message as a command, and answers with the result.
func obey(r *scripted.Request) scripted.Reply {
	if strings.Contains(r.UserText(), "Your context is about to be cleared") {
		return scripted.Reply{scripted.Text("Notes.")}
	} else if r.Step() == 0 {
		return scripted.Reply{scripted.Call("exec_command", commandArguments(r.UserText()))}
	}
	return scripted.Reply{scripted.Text(r.LastOutput())}
}

// serve starts a service. If there are mounts, which are bubblewrap's arguments, it alone sees them.
func (s *site) serve(mounts []string, service, host string, args ...string) *rig.Process {
	args = append([]string{"serve", service, "--listen", host + servicePort}, args...)
	if mounts == nil {
		return s.Start(args...)
	}
	if os.Geteuid() == 0 {
		mounts = append([]string{"--cap-add", "ALL"}, mounts...)
	}
	return s.within(mounts, append([]string{rig.Binary()}, args...)...)
}

func (s *site) within(options []string, command ...string) *rig.Process {
	return rig.Start(s.t, s.Command("bwrap", slices.Concat([]string{"--dev-bind", "/", "/", "--die-with-parent"}, options, command)...))
}

func (s *site) orchestrator(index int, mounts ...string) (*rig.Process, web) {
	process := s.serve(mounts, "orchestrator", s.hosts[index], "--cluster-listen", s.hosts[index]+clusterPort)
	return process, newWeb(s.t, s.hosts[index]+servicePort, s.Key())
}

func (s *site) executor(name string, mounts ...string) *rig.Process {
	return s.serve(mounts, "executor", s.network.Host(), "--data-dir", s.Mkdir(name), "--env", "NODE="+name)
}

// start starts all but an executor.
func (s *site) start(postgresURL string) (*rig.Process, web) {
	metadata := s.network.Host()
	s.Env["SPINDLE_POSTGRES_URL"], s.Env["SPINDLE_METADATA"] = postgresURL, metadata+servicePort
	s.serve(nil, "metadata", metadata)
	s.serve(nil, "sampler", s.network.Host())
	return s.orchestrator(0)
}

// A web uses the REST API, and repeats nothing.
type web struct {
	tb           testing.TB
	address, key string
}

// newWeb returns once the API answers.
func newWeb(tb testing.TB, address, key string) web {
	awaitOK(tb, "http://"+address+"/v1/threads", key)
	return web{tb, address, key}
}

func (w web) open(method, path, body string) (*http.Response, error) {
	request, err := http.NewRequestWithContext(w.tb.Context(), method, "http://"+w.address+path, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+w.key)
	return (&http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: rig.Patience}).Do(request)
}

func (w web) try(method, path, body string) (int, string) {
	w.tb.Helper()
	response, err := w.open(method, path, body)
	must(w.tb, err)
	defer response.Body.Close()
	return response.StatusCode, readAll(w.tb, response.Body)
}

func readAll(tb testing.TB, reader io.Reader) string {
	tb.Helper()
	content, err := io.ReadAll(reader)
	must(tb, err)
	return string(content)
}

func (w web) call(method, path, body string) gjson.Result {
	w.tb.Helper()
	code, answer := w.try(method, path, body)
	if code != http.StatusOK {
		w.tb.Fatalf("%s %s: %d %s", method, path, code, answer)
	}
	return gjson.Parse(answer)
}

// A chat is a thread, as one node serves it.
type chat struct {
	web
	id string
}

func (w web) create(request string) chat {
	w.tb.Helper()
	return chat{w, w.call("POST", "/v1/threads", request).Get("thread.id").Str}
}

func (c chat) path() string { return "/v1/threads/" + c.id }

func (c chat) environmentPath() string {
	return "/v1/environments/" + c.call("GET", c.path(), "").Get("environments.0.id").Str
}

func (c chat) fork() chat {
	c.tb.Helper()
	return chat{c.web, c.call("POST", c.path()+"/fork", "{}").Get("id").Str}
}

func saying(text string) string { return fmt.Sprintf(`{"input": {"text": %q}}`, text) }

func (c chat) submit(request string) (turnID string) {
	c.tb.Helper()
	return c.call("POST", c.path()+"/inputs", request).Get("turn_id").Str
}

// await returns the answer of a turn that must complete.
func (c chat) await(turnID string) string {
	c.tb.Helper()
	turn := c.call("GET", c.path()+"/turns/"+turnID+"?wait=60s", "")
	if turn.Get("status").Str != "TURN_STATUS_COMPLETED" {
		c.tb.Fatalf("the turn is %s, and its thread %s", turn, c.call("GET", c.path(), ""))
	}
	return turn.Get("answer").Str
}

// prints has an obedient model run a command, and checks its output.
func (c chat) prints(command, want string) {
	c.tb.Helper()
	if _, got, _ := strings.Cut(c.await(c.submit(saying(command))), "Output:\n"); strings.TrimSpace(got) != want {
		c.tb.Fatalf("%s printed %q, want %q", command, got, want)
	}
}

// events returns the log of an idle thread as server-sent events.
func (c chat) events() string {
	c.tb.Helper()
	_, events := c.try("GET", c.path()+"/events?until_idle=true", "")
	return events
}

// saved waits until the log names a checkpoint of all that the thread has done.
func (c chat) saved() {
	c.tb.Helper()
	eventually(c.tb, "a checkpoint", func() bool {
		var result, through int64
		for line := range strings.Lines(c.events()) {
			event := gjson.Parse(strings.TrimPrefix(line, "data: "))
			if event.Get("item_completed.tool_result").Exists() {
				result = event.Get("seq").Int()
			}
			through = max(through, event.Get("workspace_checkpointed.through_seq").Int())
		}
		return result > 0 && through >= result
	})
}

func contains(tb testing.TB, got string, wants ...string) {
	tb.Helper()
	for _, want := range wants {
		if !strings.Contains(got, want) {
			tb.Errorf("%q is missing from:\n%s", want, got)
		}
	}
}
