package binary_test

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/spindle/spindle/client"
	"github.com/spindle/spindle/e2e/rig"
	"github.com/spindle/spindle/internal/scripted"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

func TestFixesARealModule(t *testing.T) {
	t.Parallel()
	type variant struct {
		user  func(testing.TB) *rig.User
		model func(*testing.T, *rig.User)
	}
	variants := map[string]variant{
		"ordinary user": {rig.NewOrdinaryUser, useScript},
		"aimock":        {rig.NewUser, useAimock},
	}
	if os.Geteuid() == 0 {
		variants["root"] = variant{rig.NewUser, useScript}
	}
	for layoutName, start := range map[string]layout{"one process": oneProcess, "four processes": fourProcesses} {
		for name, v := range variants {
			t.Run(layoutName+"/"+name, func(t *testing.T) {
				t.Parallel()
				user := v.user(t)
				v.model(t, user)
				fixModule(t, user, start)
			})
		}
	}
}

func fixModule(t *testing.T, user *rig.User, start layout) {
	sound, cache := plantFault(t, user), copyWarmCache(t, user)
	user.Env["PATH"] = goSays(t, "env", "GOROOT") + "/bin:/usr/bin:/bin"
	address := start(t, user, user.Cwd, cache)
	result := user.Run("run", "--bind", "--server", address, "--json", "--writable", cache, "--env", "GOCACHE="+cache, "--env", "CGO_ENABLED=0", "Fix the tests.")
	expect(t, result, 0)
	events, turn := parseEvents(t, result)

	var work strings.Builder
	for _, event := range events {
		outcome := event.GetItemCompleted().GetToolResult()
		if command := outcome.GetCommand(); command != nil {
			fmt.Fprintf(&work, "$ %s\n%sexit %d\n", command.GetCommand(), command.GetOutput(), command.GetExitCode())
		}
		for _, change := range outcome.GetPatch().GetChanges() {
			fmt.Fprintf(&work, "patched %s\n", change.GetPath())
		}
	}
	expect(t, rig.Result{Stdout: work.String()}, 0, search, faultyFile, "exit 0", goTest, "--- FAIL: TestRandomUUID", "exit 1",
		"patched "+faultyFile, goTest, "ok  \t"+module, "exit 0")
	if diffs := turn.GetDiffs(); len(diffs) != 1 || diffs[0].GetFilesChanged() != 1 || !strings.Contains(diffs[0].GetPatch(), "-"+faultyLine+"\n+"+soundLine) {
		t.Errorf("the diff is %v", diffs)
	}
	if user.Read("work/"+faultyFile) != sound {
		t.Error("the file is not as its authors wrote it")
	}
	checkFact(t, user.Connect(address, user.Key()), turn)
}

func checkFact(t *testing.T, api *client.Client, turn *spindlev1.Turn) {
	var fact *spindlev1.TurnFact
	var err error
	eventually(t, "the fact", func() bool {
		fact, err = api.Facts.GetFact(t.Context(), &spindlev1.GetFactRequest{TurnId: turn.GetId()})
		return status.Code(err) != codes.NotFound
	})
	must(t, err)
	p := fact.GetProfile()
	sum := p.GetBeforeFirstSamplingMs() + p.GetSamplingMs() + p.GetCompactionMs() + p.GetBetweenSamplingOverheadMs() + p.GetToolBlockingMs() + p.GetAfterLastSamplingMs()
	if sum != p.GetDurationMs() || p.GetToolBlockingMs() == 0 || p.GetSamplingRequestCount() != 5 || !proto.Equal(p, turn.GetProfile()) {
		t.Errorf("the buckets add up to %d in the fact's profile %v; the turn's is %v", sum, p, turn.GetProfile())
	}
	if fact.GetStatus() != spindlev1.TurnStatus_TURN_STATUS_COMPLETED {
		t.Errorf("the fact is %v", fact)
	}
}

func commandArguments(script string) map[string]any {
	return map[string]any{"cmd": script, "yield_time_ms": 30_000}
}

func useScript(_ *testing.T, user *rig.User) {
	user.UseModel(&scripted.Server{Respond: scripted.Sequence(
		scripted.Reply{scripted.Reasoning("Look for the version's bits."), scripted.Command(search)},
		scripted.Reply{scripted.Call("exec_command", commandArguments(goTest))},
		scripted.Reply{scripted.Patch(patch)},
		scripted.Reply{scripted.Call("exec_command", commandArguments(goTest))},
		scripted.Reply{scripted.Text("Fixed.")},
	)})
}

// useAimock makes another project's mock the model. Each of its replies waits
// for the call before it, and for a sign that the call did its work.
func useAimock(t *testing.T, user *rig.User) {
	type object = map[string]any
	var fixtures []object
	match := object{"userMessage": "Fix the tests.", "hasToolResult": false}
	for i, step := range []struct{ script, sign string }{
		{search, faultyFile}, {goTest, "FAIL"}, {"apply_patch <<'EOF'\n" + patch + "EOF\n", "Success"}, {goTest, "exited with code 0"},
	} {
		id := fmt.Sprint("call_", i)
		arguments, err := json.Marshal(commandArguments(step.script))
		must(t, err)
		call := object{"id": id, "name": "exec_command", "arguments": string(arguments)}
		fixtures = append(fixtures, object{"match": match, "response": object{"toolCalls": []object{call}}})
		match = object{"toolCallId": id, "toolResultContains": step.sign}
	}
	file, err := json.Marshal(object{"fixtures": append(fixtures, object{"match": match, "response": object{"content": "Fixed."}})})
	must(t, err)
	user.Env["OPENAI_BASE_URL"] = startAimock(t, user, string(file)) + "/v1"
}

// startAimock returns the mock's address.
func startAimock(t *testing.T, user *rig.User, fixtures string) string {
	node, err := exec.LookPath("node")
	must(t, err)
	program, err := filepath.Abs("../node_modules/@copilotkit/aimock/dist/cli.js")
	must(t, err)
	if _, err := os.Stat(program); err != nil {
		t.Fatalf("%v: run `npm ci` in e2e/", err)
	}
	mock := rig.Start(t, user.Command(node, program, "--host", "127.0.0.1", "--port", "0", "--strict", "--fixtures", user.Write("fixtures.json", fixtures)))
	return mock.Await(`listening on (http://127\.0\.0\.1:\d+)\s`)
}
