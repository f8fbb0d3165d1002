// Package binary_test uses the built binary as its users do.
package binary_test

import (
	"bytes"
	"fmt"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/encoding/protojson"

	"github.com/spindle/spindle/e2e/rig"
	"github.com/spindle/spindle/internal/localpg/pgtest"
	"github.com/spindle/spindle/internal/scripted"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

func TestMain(m *testing.M) {
	os.Exit(rig.Main(func() int { return pgtest.Run(m) }))
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// expect checks an exit code, and that standard output has some texts in this order.
func expect(t *testing.T, result rig.Result, code int, texts ...string) {
	t.Helper()
	if result.Code != code {
		t.Fatalf("want exit code %d, got %v", code, result)
	}
	rest := result.Stdout
	for _, text := range texts {
		var found bool
		if _, rest, found = strings.Cut(rest, text); !found {
			t.Fatalf("want %q next, got %v", text, result)
		}
	}
}

// expectOneLine checks an exit code, and that standard error is one line with all of some texts.
func expectOneLine(t *testing.T, result rig.Result, code int, texts ...string) {
	t.Helper()
	expect(t, result, code)
	result.Stderr = limitsWarning.ReplaceAllString(result.Stderr, "")
	if strings.Count(result.Stderr, "\n") != 1 || !strings.HasPrefix(result.Stderr, "spindle: ") {
		t.Fatalf("want one line of error, got %v", result)
	}
	for _, text := range texts {
		if !strings.Contains(result.Stderr, text) {
			t.Fatalf("want an error with %q, got %v", text, result)
		}
	}
}

func expectEmpty(t *testing.T, dirs ...string) {
	t.Helper()
	for _, dir := range dirs {
		if entries, err := os.ReadDir(dir); err != nil || len(entries) > 0 {
			t.Errorf("%s was left with %v (%v)", dir, entries, err)
		}
	}
}

// eventually polls for what gives no signal.
func eventually(t testing.TB, what string, happened func() bool) {
	t.Helper()
	for deadline := time.Now().Add(rig.Patience); !happened(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited in vain for %s", what)
		}
	}
}

func expectGone(t *testing.T, pids []int) {
	t.Helper()
	if len(pids) == 0 {
		t.Fatal("there were no processes to watch")
	}
	for _, pid := range pids {
		eventually(t, fmt.Sprint("the end of process ", pid), func() bool {
			stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
			return err != nil || bytes.Contains(stat, []byte(") Z "))
		})
	}
}

// commands is a model that runs each command in turn, and then says "Done."
func commands(scripts ...string) *scripted.Server {
	return &scripted.Server{Recorder: new(scripted.Recorder), Respond: func(r *scripted.Request) scripted.Reply {
		if r.Step() < len(scripts) {
			return scripted.Reply{scripted.Call("exec_command", commandArguments(scripts[r.Step()]))}
		}
		return scripted.Reply{scripted.Text("Done.")}
	}}
}

// parseEvents reads the output of --json, which must end with the turn.
func parseEvents(t *testing.T, result rig.Result) (events []*spindlev1.Event, turn *spindlev1.Turn) {
	t.Helper()
	for line := range strings.Lines(result.Stdout) {
		event := new(spindlev1.Event)
		must(t, protojson.Unmarshal([]byte(line), event))
		events, turn = append(events, event), event.GetTurnEnded()
	}
	if turn == nil {
		t.Fatalf("want the turn last, got %v", result)
	}
	return events, turn
}

// takenAddress is a port of the test's own, which hangs up on every caller.
func takenAddress(t *testing.T) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			conn.Close()
		}
	}()
	return listener.Addr().String()
}
