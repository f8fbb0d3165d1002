package binary_test

import (
	"crypto/rand"
	"crypto/x509"
	"net"
	"net/http"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/spindle/spindle/e2e/rig"
	"github.com/spindle/spindle/internal/natstest"
	"github.com/spindle/spindle/internal/rpc"
	"github.com/spindle/spindle/internal/scripted"
)

// reserve returns a free port on a host that no other test uses.
func reserve(t *testing.T, host string) string {
	listener, err := net.Listen("tcp", host+":0")
	must(t, err)
	must(t, listener.Close())
	return listener.Addr().String()
}

func awaitOK(t testing.TB, url, key string) {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil)
	must(t, err)
	request.Header.Set("Authorization", "Bearer "+key)
	web := http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(20 * time.Millisecond) {
		if response, err := web.Do(request); err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK {
			return
		}
	}
	t.Fatalf("%s never answered with 200", url)
}

func TestATurnOutlivesItsKilledNodeWithTLSBetweenServices(t *testing.T) {
	t.Parallel()
	user := rig.NewUser(t)
	user.Key()
	asked, killed := make(chan struct{}, 8), make(chan struct{})
	user.UseModel(&scripted.Server{Respond: func(r *scripted.Request) scripted.Reply {
		if asked <- struct{}{}; r.Step() == 0 {
			return scripted.Reply{scripted.Hold(killed), scripted.Command("echo secure")}
		}
		return scripted.Reply{scripted.Text("done")}
	}})
	files, authority := certify(t, user, x509.Certificate{DNSNames: []string{rpc.ServiceName}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}})
	natsTLS, err := rpc.LoadCertificate(files[1], files[3])
	must(t, err)
	ports := []string{reserve(t, "127.78.1.1"), reserve(t, "127.78.1.2")}
	for name, value := range map[string]string{
		"SERVICE_TOKEN": rand.Text(), "SERVICE_CERT": files[1], "SERVICE_KEY": files[3], "SERVICE_CA": authority,
		"POSTGRES_URL": postgresFor(t, user), "NATS_URL": natstest.NewTLSServer(t, natsTLS).URL, "NATS_CA": authority,
		"LISTEN": "127.0.0.1:0", "ALLOW_DIR": user.Cwd, "ORCHESTRATOR": strings.Join(ports, ","),
	} {
		user.Env["SPINDLE_"+name] = value
	}
	serve := func(args ...string) (*rig.Process, string) {
		probes := reserve(t, "127.78.1.3")
		process := user.Start(append([]string{"serve"}, append(args, "--health-listen", probes)...)...)
		awaitOK(t, "http://"+probes+"/readyz", "")
		return process, process.Await(`msg=listening .*address=(\S+)\n`)
	}
	_, user.Env["SPINDLE_METADATA"] = serve("metadata")
	serve("sampler")
	serve("executor", "--accept-unenforced", rig.AllLimits)
	owner, first := serve("orchestrator", "--cluster-listen", ports[0])
	_, second := serve("orchestrator", "--cluster-listen", ports[1])

	run := user.Start("run", "--json", "--bind", "--server", first+","+second, "task")
	<-asked
	owner.Signal(syscall.SIGKILL)
	close(killed)
	turnID := run.Await(`"turn_id": ?"([^"]+)"`)
	expect(t, run.Wait(), 0, "secure")
	awaitOK(t, "http://"+second+"/v1/facts/"+turnID, user.Env["SPINDLE_TOKEN"])
}
