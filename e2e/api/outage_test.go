package api_test

import (
	"crypto/sha256"
	"flag"
	"fmt"
	"net"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/spindle/spindle/internal/scripted"
	metadatav1 "github.com/spindle/spindle/proto/spindle/metadata/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator"
)

var outage = flag.Duration("outage", 4*time.Second, "how long Postgres is out of reach in the failover test")

// A blackHole carries connections to Postgres. While it is open it swallows
// what they send, and those that it has swallowed from never work again.
type blackHole struct {
	open atomic.Bool
}

func (h *blackHole) before(t *testing.T, postgresURL string) string {
	target := must(url.Parse(postgresURL))(t)
	query := target.Query()
	socket := query.Get("host") + "/.s.PGSQL.5432"
	listener := must(net.Listen("tcp", "127.0.0.1:0"))(t)
	t.Cleanup(func() { listener.Close() })
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			if server, err := net.Dial("unix", socket); err == nil {
				go h.carry(client, server)
				go h.carry(server, client)
			}
		}
	}()
	host, port, _ := net.SplitHostPort(listener.Addr().String())
	query.Set("host", host)
	query.Set("port", port)
	target.RawQuery = query.Encode()
	return target.String()
}

func (h *blackHole) carry(from, to net.Conn) {
	defer to.Close()
	buffer := make([]byte, 32<<10)
	for dead := false; ; {
		n, err := from.Read(buffer)
		if dead = dead || h.open.Load(); !dead {
			_, _ = to.Write(buffer[:n])
		}
		if err != nil {
			return
		}
	}
}

func TestAFailoverOfPostgresFailsNoTurnAndMovesNoThread(t *testing.T) {
	t.Parallel()
	var hole blackHole
	var over atomic.Bool
	c := newCluster(t, func(r *scripted.Request) reply {
		switch {
		case r.UserText() != "keep stepping":
			return obey(r)
		case over.Load():
			return done
		}
		return reply{scripted.Command("echo >> steps")}
	}, options{postgres: func(url string) string { return hole.before(t, url) }})
	other := newCaller(t, c.addOrchestrator().address, operatorKey)
	other.awaitSamplers(spindlev1.MemberState_MEMBER_STATE_SERVING, 1)
	dir := c.folder()
	thread := c.threadIn(dir)
	turnID := thread.send(appendAndWait)
	awaitFile(t, dir, "log")
	// Some are at each point of a step when Postgres goes.
	stepping := map[chat]string{}
	for range 3 {
		managed := c.newThread()
		stepping[managed] = managed.send("keep stepping")
		eventually(t, "a step", func() bool { return len(managed.results()) > 0 })
	}

	hole.open.Store(true)
	letFinish(t, dir)
	time.Sleep(*outage)
	hole.open.Store(false)
	over.Store(true)
	eventually(t, "the turn to end", func() bool { return c.sql("SELECT count(*) FROM orchestrator.threads WHERE busy") == 0 })
	c.awaitReady()
	contains(t, thread.await(turnID, completed).GetAnswer(), "finished")
	equal(t, "effects", readFile(t, dir, "log"), "ran\n")
	for managed, turnID := range stepping {
		managed.await(turnID, completed)
		equal(t, "steps", len(managed.file("steps")), len(managed.results()))
	}
	equal(t, "the epoch", c.sql("SELECT max(epoch) FROM orchestrator.threads"), 1)
	c.fact(turnID)
}

// pooled returns the URL of a new database behind PgBouncer in transaction mode, for a role that only owns it.
func pooled(t *testing.T, adminURL string) string {
	admin := must(pgx.Connect(t.Context(), adminURL))(t)
	defer admin.Close(t.Context())
	name := admin.Config().Database + "_pooled"
	must(admin.Exec(t.Context(), "CREATE ROLE "+name+" LOGIN"))(t)
	must(admin.Exec(t.Context(), "CREATE DATABASE "+name+" OWNER "+name))(t)
	server := must(pgx.ParseConfig(new(blackHole).before(t, adminURL)))(t) // PgBouncer's user may not open the socket.

	reserved := must(net.Listen("tcp", ownLoopback()))(t)
	host, port, _ := net.SplitHostPort(reserved.Addr().String())
	check(t, reserved.Close())
	settings := filepath.Join(t.TempDir(), "pgbouncer.ini")
	check(t, os.WriteFile(settings, fmt.Appendf(nil, `[databases]
spindle = host=%s port=%d dbname=%s user=%[3]s
[pgbouncer]
listen_addr = %s
listen_port = %s
unix_socket_dir =
auth_type = any
pool_mode = transaction
default_pool_size = 3
server_round_robin = 1
`, server.Host, server.Port, name, host, port), 0o644))
	args := []string{"--quiet", settings}
	if os.Getuid() == 0 {
		args = slices.Insert(args, 0, "--user", "nobody")
	}
	program, err := exec.LookPath("pgbouncer")
	if err != nil {
		program = "/usr/sbin/pgbouncer"
	}
	bouncer := exec.Command(program, args...)
	check(t, bouncer.Start())
	t.Cleanup(func() { _, _ = bouncer.Process.Kill(), bouncer.Wait() })
	address := "postgres://" + name + "@" + reserved.Addr().String() + "/spindle?sslmode=disable"
	eventually(t, "PgBouncer to answer", func() bool {
		conn, err := pgx.Connect(t.Context(), address)
		return err == nil && conn.Close(t.Context()) == nil
	})
	return address
}

func TestAllRunsThroughPgBouncerAndOnANewerSchema(t *testing.T) {
	t.Parallel()
	c := newCluster(t, scripted.Echo, options{database: func(url string) string { return pooled(t, url) }, nodes: 3})
	var threads sync.WaitGroup
	for i := range 6 {
		threads.Go(func() {
			turn := c.create(&spindlev1.CreateThreadRequest{NoEnvironment: true}).ask(fmt.Sprint("task ", i))
			if !strings.Contains(turn.GetAnswer(), fmt.Sprint("task ", i)) {
				t.Errorf("thread %d answered %q", i, turn.GetAnswer())
			}
			c.fact(turn.GetId())
		})
	}
	threads.Wait()

	conn := must(pgx.Connect(t.Context(), c.postgresURL))(t)
	defer conn.Close(t.Context())
	must(conn.Exec(t.Context(), `INSERT INTO spindle_orchestrator_applied (name) VALUES ('99999_next.sql');
		ALTER TABLE orchestrator.threads ADD COLUMN next text`))(t)
	c.restart(c.orchestrator, c.metadata)
	contains(t, c.newThread().ask("again").GetAnswer(), "again")
}

func TestTheLossOfOneMetadataReplicaIsNotNoticed(t *testing.T) {
	t.Parallel()
	c := newCluster(t, scripted.Echo)
	replica := c.addMetadata()
	node := c.addOrchestrator(func(config *orchestrator.Config) { config.Metadata += "," + replica.address })
	user := newCaller(t, node.address, operatorKey)
	listFacts := func() error { return second(user.facts.ListFacts(t.Context(), &spindlev1.ListFactsRequest{})) }
	direct := must(c.mesh("test").Dial(replica.address))(t)
	defer direct.Close()
	key := sha256.Sum256([]byte(operatorKey))
	eventually(t, "the replica and the node to answer", func() bool {
		_, err := metadatav1.NewMetadataServiceClient(direct).ResolveKey(t.Context(), &metadatav1.ResolveKeyRequest{KeySha256: key[:]})
		return err == nil && listFacts() == nil
	})
	var stopping sync.WaitGroup
	defer stopping.Wait()
	stopping.Go(c.metadata.stop)
	for range 50 {
		check(t, listFacts())
	}
}
