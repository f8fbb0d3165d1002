package api_test

import (
	"io"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/spindle/spindle/internal/config"
	"github.com/spindle/spindle/internal/scripted"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator"
)

// appendAndWait has one effect, and then runs until the test lets it finish.
const appendAndWait = "echo ran >> log; until [ -e finish ]; do sleep 0.02; done; echo finished"

func letFinish(t *testing.T, dir string) {
	t.Helper()
	check(t, os.WriteFile(filepath.Join(dir, "finish"), nil, 0o644))
}

func shortLease(config *orchestrator.Config) { config.Lease = 500 * time.Millisecond }

func TestARestartedOrchestratorReattachesToTheRunningCommand(t *testing.T) {
	t.Parallel()
	c := newCluster(t, obey)
	dir := c.folder()
	thread := c.threadIn(dir)
	turnID := thread.send(appendAndWait)
	awaitFile(t, dir, "log")
	queued := thread.submit(say("echo queued"), spindlev1.IfBusy_IF_BUSY_QUEUE).GetTurnId()
	c.orchestrator.stop()
	equal(t, "facts of a suspended turn", c.sql("SELECT (SELECT count(*) FROM orchestrator.outbox) + (SELECT count(*) FROM metadata.facts)"), 0)
	time.Sleep(100 * time.Millisecond) // Something for the time between owners to measure.
	letFinish(t, dir)
	c.restart(c.orchestrator)

	turn := thread.await(turnID, completed)
	contains(t, turn.GetAnswer(), "Output:\nfinished\n")
	contains(t, turn.GetDiffs()[0].GetPatch(), "+ran")
	equal(t, "effects", readFile(t, dir, "log"), "ran\n")
	if p := turn.GetProfile(); p.GetBetweenOwnersMs() < 100 || p.GetSamplingRequestCount() != 2 || p.TimeToFirstTokenMs == nil {
		t.Errorf("the profile does not cover both owners: %v", p)
	}
	thread.await(queued, completed)
	contains(t, strings.Join(stored(t, 0, thread.follow(0, nil)), " "), "turn_suspended turn_resumed tool_result")
	c.checkPrompts()
}

func TestACommandOfALostExecutorIsNotRunAgain(t *testing.T) {
	t.Parallel()
	c := newCluster(t, obey)
	dir := c.folder()
	thread := c.threadIn(dir)
	turnID := thread.send(appendAndWait)
	awaitFile(t, dir, "log")
	c.executor.crash()
	c.executor.start()
	turn := thread.await(turnID, completed)
	contains(t, turn.GetAnswer(), "outcome of this call is unknown")
	contains(t, turn.GetDiffs()[0].GetPatch(), "+ran")
	equal(t, "status", thread.results()[0].GetStatus(), spindlev1.ToolStatus_TOOL_STATUS_UNKNOWN_OUTCOME)
	equal(t, "effects", readFile(t, dir, "log"), "ran\n")

	c.restart(c.executor, c.sampler)
	contains(t, thread.ask("echo fresh").GetAnswer(), "Output:\nfresh\n")
	c.checkPrompts()
}

func TestAMissingServiceFailsTheTurnWithItsName(t *testing.T) {
	t.Parallel()
	c := newCluster(t, obey, options{
		orchestrator: func(config *orchestrator.Config) { config.Patience, config.QueueTimeout = time.Second, time.Second },
		provider:     func(p *config.Provider) { p.RequestMaxRetries = new(0) },
	})
	thread := c.newThread()
	for code, service := range map[spindlev1.ErrorCode]*service{
		spindlev1.ErrorCode_ERROR_CODE_EXECUTOR_UNAVAILABLE: c.executor,
		spindlev1.ErrorCode_ERROR_CODE_SAMPLER_UNAVAILABLE:  c.sampler,
	} {
		service.stop()
		failure := thread.await(thread.send("true"), failed).GetError()
		equal(t, "code", failure.GetCode(), code)
		contains(t, failure.GetMessage(), "spindle serve "+strings.ToLower(strings.Split(code.String(), "_")[2]))
		service.start()
		eventually(t, "a turn to work again", func() bool {
			turnID := thread.send("echo back")
			events := thread.follow(0, func(e *spindlev1.Event) bool { return e.GetTurnEnded().GetId() == turnID })
			return strings.Contains(events[len(events)-1].GetTurnEnded().GetAnswer(), "back")
		})
	}
	c.checkPrompts()
}

func TestTurnsGoOnWithoutNATSOrMetadataAndTheFactsFollow(t *testing.T) {
	t.Parallel()
	c := newCluster(t, scripted.Echo)
	thread := c.newThread()
	c.nats.Stop()
	c.metadata.stop()
	turns := []*spindlev1.Turn{thread.ask("one"), thread.ask("two")}
	equal(t, "facts in the outbox", c.sql("SELECT count(*) FROM orchestrator.outbox"), 2)
	_, metrics := c.rest("GET", "/metrics", "")
	contains(t, metrics, `up{dependency="nats"} 0`, `up{dependency="metadata"} 0`, `up{dependency="postgres"} 1`, `spindle_facts_waiting{place="outbox"} 2`)
	c.nats.Restart()
	c.metadata.start()
	for _, turn := range turns {
		equal(t, "profile", c.fact(turn.GetId()).GetProfile(), turn.GetProfile())
	}
	equal(t, "facts", len(must(c.facts.ListFacts(t.Context(), &spindlev1.ListFactsRequest{}))(t).GetFacts()), 2)
}

func TestAnIdleThreadIsUnloadedAndLosesNothing(t *testing.T) {
	t.Parallel()
	c := newCluster(t, obey, options{orchestrator: func(config *orchestrator.Config) { config.IdleTimeout = 20 * time.Millisecond }})
	thread := c.newThread()
	thread.saved(thread.ask("sleep 0.1; echo kept > f"))
	eventually(t, "the thread to be unloaded", func() bool {
		_, metrics := c.rest("GET", "/metrics", "")
		return strings.Contains(metrics, "spindle_threads_loaded 0")
	})
	equal(t, "threads with an owner", c.sql("SELECT count(owner) FROM orchestrator.threads"), 0)
	must(c.threads.UpdateThread(t.Context(), &spindlev1.UpdateThreadRequest{ThreadId: thread.id, Name: new("renamed")}))(t)
	equal(t, "the name", thread.get().GetName(), "renamed")
	contains(t, thread.ask("cat f").GetAnswer(), "kept")
	c.checkPrompts()
}

// A link carries connections to Postgres, and can be cut.
type link struct {
	t     *testing.T
	down  atomic.Bool
	conns sync.Map
}

func (l *link) through(postgresURL string) string {
	target := must(url.Parse(postgresURL))(l.t)
	query := target.Query()
	socket := query.Get("host") + "/.s.PGSQL.5432"
	listener := must(net.Listen("tcp", "127.0.0.1:0"))(l.t)
	l.t.Cleanup(func() { listener.Close() })
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			server, err := net.Dial("unix", socket)
			if err != nil {
				client.Close()
				continue
			}
			l.conns.Store(client, nil)
			if l.down.Load() {
				client.Close()
			}
			go func() { _, _ = io.Copy(server, client); server.Close() }()
			go func() { _, _ = io.Copy(client, server); client.Close() }()
		}
	}()
	host, port, _ := net.SplitHostPort(listener.Addr().String())
	query.Set("host", host)
	query.Set("port", port)
	target.RawQuery = query.Encode()
	return target.String()
}

func (l *link) sever() {
	for conn := range l.conns.Range {
		conn.(net.Conn).Close()
		l.conns.Delete(conn)
	}
}

func TestTheLogIsWholeThoughConnectionsBreakInMidCommit(t *testing.T) {
	t.Parallel()
	const commands = 40
	flaky := &link{t: t}
	c := newCluster(t, func(r *scripted.Request) reply {
		if r.Step() < commands {
			return reply{scripted.Command("echo >> count")}
		}
		return done
	}, options{postgres: flaky.through})
	dir := c.folder()
	thread := c.threadIn(dir)
	turnID := thread.send("go")
	for deadline := time.Now().Add(patience); len(c.requests.Requests()) <= commands && time.Now().Before(deadline); {
		flaky.sever()
		// A wait for progress, and a varying one after it, so that cuts fall on every part of a step.
		seen := len(c.requests.Requests())
		c.request(min(seen, commands))
		time.Sleep(time.Duration(seen%8) * 500 * time.Microsecond)
	}
	eventually(t, "the turn to end", func() bool { return c.sql("SELECT count(*) FROM orchestrator.threads WHERE busy") == 0 })
	c.restart(c.orchestrator)
	thread.await(turnID, completed)
	equal(t, "effects", len(readFile(t, dir, "count")), commands)
	equal(t, "events", len(stored(t, 0, thread.follow(0, nil))), 8+4*commands+4)
	c.checkPrompts()
}

func TestAnOwnerThatIsCutOffIsReplacedAndFenced(t *testing.T) {
	t.Parallel()
	cutOff := &link{t: t}
	var started atomic.Int32
	c := newCluster(t, obey, options{orchestrator: shortLease, postgres: func(url string) string {
		if started.Add(1) == 1 {
			return cutOff.through(url)
		}
		return url
	}})
	dir := c.folder()
	thread := c.threadIn(dir)
	turnID := thread.send(appendAndWait)
	awaitFile(t, dir, "log")
	successor := chat{newCaller(t, c.addOrchestrator().address, operatorKey), thread.id}
	cutOff.down.Store(true)
	cutOff.sever()
	successor.follow(0, func(e *spindlev1.Event) bool { return e.GetTurnResumed() != nil })

	_, metrics := c.rest("GET", "/metrics", "")
	contains(t, metrics, `spindle_dependency_up{dependency="postgres"} 0`)

	// The old owner comes back, still holding the turn and waiting on the same command.
	cutOff.down.Store(false)
	eventually(t, "the old owner to drop the thread", func() bool {
		_, metrics := c.rest("GET", "/metrics", "")
		return strings.Contains(metrics, "spindle_threads_loaded 0")
	})
	letFinish(t, dir)
	contains(t, thread.await(turnID, completed).GetAnswer(), "finished")
	equal(t, "effects", readFile(t, dir, "log"), "ran\n")
	equal(t, "results", len(successor.results()), 1)
	equal(t, "model requests", len(c.requests.Requests()), 2)
}
