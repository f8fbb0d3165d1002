package binary_test

import (
	"crypto/rand"
	"io"
	"net"
	"net/url"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/spindle/spindle/e2e/rig"
	"github.com/spindle/spindle/internal/localpg/pgtest"
	"github.com/spindle/spindle/internal/natstest"
)

// A layout starts Spindle with some folders allowed, and returns the API's address.
type layout func(t *testing.T, user *rig.User, workspace, cache string) string

func oneProcess(_ *testing.T, user *rig.User, workspace, cache string) string {
	return user.Dev("--allow-dir", workspace, "--allow-dir", cache).Address
}

func fourProcesses(t *testing.T, user *rig.User, workspace, cache string) string {
	user.Key()
	user.Env["SPINDLE_SERVICE_TOKEN"] = rand.Text()
	user.Env["SPINDLE_POSTGRES_URL"], user.Env["SPINDLE_NATS_URL"] = postgresFor(t, user), natstest.Start(t)
	user.Env["SPINDLE_LISTEN"], user.Env["SPINDLE_ALLOW_DIR"] = "127.0.0.1:0", workspace+","+cache
	serve := func(service string, args ...string) string {
		process := user.Start(append([]string{"serve", service}, args...)...)
		t.Cleanup(func() {
			process.Signal(syscall.SIGTERM)
			expect(t, process.Wait(), 0)
		})
		return process.Await(`msg=listening .*address=(\S+)\n`)
	}
	port := reserve(t, "127.78.0.1") // The members must know it first.
	user.Env["SPINDLE_ORCHESTRATOR"], user.Env["SPINDLE_CLUSTER_LISTEN"] = port, port
	root := goSays(t, "env", "GOROOT")
	user.Env["SPINDLE_METADATA"] = serve("metadata")
	serve("executor", "--accept-unenforced", rig.AllLimits, "--mount", root, "--env", "PATH="+root+"/bin:/usr/bin:/bin")
	serve("sampler")
	return serve("orchestrator")
}

// postgresFor returns the URL of a new database, through a socket that the user may open.
func postgresFor(t *testing.T, user *rig.User) string {
	const socket = ".s.PGSQL.5432"
	database, err := url.Parse(pgtest.NewDatabase(t))
	must(t, err)
	query, dir := database.Query(), user.Mkdir("postgres")
	listener, err := net.Listen("unix", filepath.Join(dir, socket))
	must(t, err)
	t.Cleanup(func() { listener.Close() })
	user.Own(dir)
	go func(server string) {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go relay(conn, server)
		}
	}(filepath.Join(query.Get("host"), socket))
	query.Set("host", dir)
	return strings.Replace(database.String(), database.RawQuery, query.Encode(), 1)
}

func relay(client net.Conn, socket string) {
	defer client.Close()
	server, err := net.Dial("unix", socket)
	if err != nil {
		return
	}
	go func() {
		defer server.Close()
		_, _ = io.Copy(server, client)
	}()
	_, _ = io.Copy(client, server)
}
