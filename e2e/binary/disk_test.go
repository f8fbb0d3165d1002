package binary_test

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/tidwall/gjson"

	"github.com/spindle/spindle/e2e/rig"
	"github.com/spindle/spindle/internal/localpg"
	"github.com/spindle/spindle/internal/scripted"
)

// supervisedPostgres starts the server again whenever it ends, as a service manager does.
const supervisedPostgres = `bin=$1 data=$2; shift 2
"$bin/initdb" -D "$data" -U spindle --auth=trust --no-sync --wal-segsize=1 --locale=C -E UTF8 || exit
case $* in *--ssl=on*) kind=hostssl;; *) kind=host;; esac
echo "$kind all all 127.0.0.0/8 trust" > "$data/pg_hba.conf"
while :; do "$bin/postgres" -D "$data" -k '' -c fsync=off "$@"; sleep 0.2; done`

func smallDisk(dir string, mebibytes int) []string {
	return []string{"--size", fmt.Sprint(mebibytes << 20), "--tmpfs", dir}
}

// postgres starts a server on a small disk at postgres/. If it has TLS, it takes no connection without.
func (s *site) postgres(host string, settings ...string) *rig.Process {
	install, err := localpg.Find(0)
	must(s.t, err)
	dir := s.Mkdir("postgres")
	server := s.within(append(smallDisk(dir, 64), "--unshare-user", "--uid", "65534", "--unshare-pid"),
		append([]string{"sh", "-c", supervisedPostgres, "sh", install.BinDir, dir + "/data", "-h", host}, settings...)...)
	server.Await("ready to accept connections")
	return server
}

// fill takes all the room that is left in a folder which only a process's children see.
func fill(t *testing.T, process *rig.Process, dir string) (free func()) {
	path := fmt.Sprintf("/proc/%d/root%s/filler", process.Descendants()[0], dir)
	if err := os.WriteFile(path, make([]byte, 64<<20), 0o600); !errors.Is(err, syscall.ENOSPC) {
		t.Fatalf("want the disk full, got %v", err)
	}
	return func() { must(t, os.Remove(path)) }
}

// heldAtFirst obeys, but answers a message that starts with "held" only once it is released.
func heldAtFirst() (model *scripted.Server, asked <-chan struct{}, release func()) {
	requests, released := make(chan struct{}, 64), make(chan struct{})
	return &scripted.Server{Respond: func(r *scripted.Request) scripted.Reply {
		if r.Step() > 0 || !strings.HasPrefix(r.UserText(), "held") {
			return obey(r)
		}
		requests <- struct{}{}
		return append(scripted.Reply{scripted.Hold(released)}, obey(r)...)
	}}, requests, func() { close(released) }
}

func TestTheDiskOfPostgresFillsAndIsFreed(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	model, asked, release := heldAtFirst()
	s.UseModel(model)
	host := s.network.Host()
	postgres := s.postgres(host)
	s.executor("only")
	_, api := s.start("postgres://spindle@" + host + "/postgres?sslmode=disable")
	running := api.create("{}")
	turnID := running.submit(saying("held=1; echo once >> count; head -c 20000 /dev/urandom | base64"))
	receive(t, asked)
	conn, err := pgx.Connect(t.Context(), s.Env["SPINDLE_POSTGRES_URL"])
	must(t, err)
	defer conn.Close(t.Context())

	free := fill(t, postgres, s.Path("postgres"))
	release()
	acknowledged := map[chat]string{running: turnID}
	for refused := 0; refused < 2; {
		switch code, body := api.try("POST", "/v1/threads", saying("echo once >> count")); code {
		case http.StatusOK:
			acknowledged[chat{api, gjson.Get(body, "thread.id").Str}] = gjson.Get(body, "routing.turn_id").Str
		case http.StatusServiceUnavailable:
			refused++
		default:
			t.Fatalf("with the disk full: %d %s", code, body)
		}
	}
	// So far only tables could not grow. With no room for its WAL, the server stops, and cannot start.
	_, _ = conn.Exec(t.Context(), "SELECT pg_logical_emit_message(true, 'filler', repeat('x', 32 << 20))")
	postgres.Await(`PANIC: .*No space left`)
	if code, body := api.try("POST", "/v1/threads", "{}"); code != http.StatusServiceUnavailable {
		t.Errorf("with no room for the WAL: %d %s", code, body)
	}
	free()

	eventually(t, "writes to work", func() bool { code, _ := api.try("POST", "/v1/threads", "{}"); return code == http.StatusOK })
	for thread, turnID := range acknowledged {
		thread.await(turnID)
		thread.prints("cat count", "once")
		awaitOK(t, "http://"+api.address+"/v1/facts/"+turnID, api.key)
	}
}

func TestAnExecutorsDiskFillsInATurnAndIsFreed(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	model, asked, release := heldAtFirst()
	s.UseModel(model)
	executor := s.executor("small", smallDisk(s.Path("small"), 32)...)
	_, api := s.start(postgresFor(t, s.User))
	thread := api.create("{}")
	thread.prints("echo kept | tee f", "kept")
	turnID := thread.submit(saying("held=1; mv f g; head -c 1000000 /dev/zero > large"))
	receive(t, asked)

	free := fill(t, executor, s.Path("small"))
	release()
	contains(t, thread.await(turnID), "No space left")
	executor.Await("takes no new turns")
	free()

	thread.prints("cat g", "kept")
	thread.saved()
	thread.fork().prints("cat g", "kept")
	api.create("{}").prints("echo new", "new")
}
