// Package limits_test goes past the limits of docs/limits.md with the built binary, under a cap on memory and time.
package limits_test

import (
	"context"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"golang.org/x/sys/unix"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/spindle/spindle/e2e/rig"
	"github.com/spindle/spindle/internal/captest"
	"github.com/spindle/spindle/internal/scripted"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

const (
	kib, mib = 1 << 10, 1 << 20
	// memoryCap is for the four services together, and for each command of the binary.
	memoryCap = captest.Memory
)

func TestMain(m *testing.M) { os.Exit(rig.Main(m.Run)) }

// cases has one for each row of the table that is marked "binary", by the row's name.
var cases = map[string]func(*trial){
	"A request":                         largeRequest,
	"Nesting in a request":              nestedRequest,
	"An upload, as sent":                largeUpload,
	"Any other field":                   everyField,
	"A project's instructions":          longInstructions,
	"Paths in one request for approval": manyGrants,
	"A tenant's skills together":        heavySkills,
	"History in one response":           longHistory,
	"A client's message":                largeMessage,
	"A connection's requests in flight": heavyRequests,
	"The files of one patch":            laboriousPatch,
	"An input":                          longInput,
	"A file or an image":                largeAttachments,
	"An image as the model gets it":     scaledImages,
	"An output schema":                  largeSchemas,
	"An environment's definition":       largeEnvironment,
	"An agent; a tenant's settings":     largeAgent,
	"Calls of a step at once":           manyCalls,
	"Nesting in a call's arguments":     nestedArguments,
	"A tool's output":                   longOutput,
	"A diff in `patch`":                 longDiff,
	"An inspection":                     longInspection,
	"A file read; a file patched":       largeFiles,
	"A TOML file":                       largeTOML,
	"A project's settings and rules":    largeProject,
	"A rule file":                       largeRules,
	"A script that rules can read":      unreadableScripts,
	"A pattern of paths":                branchingPattern,
	"A `SKILL.md`":                      largeManifests,
	"A search for skills":               wideSearch,
	"Skills that an input mentions":     manyMentions,
	"A tenant's skills":                 manySkills,
}

// The cases share a server and take turns, so that the one that takes too much memory is the one that fails.
func TestPastEachLimit(t *testing.T) {
	shared := serve(t)
	for _, name := range slices.Sorted(maps.Keys(cases)) {
		var peak int
		passed := t.Run(name, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), captest.Time)
			defer cancel()
			c := &trial{T: t, server: shared, ctx: ctx}
			c.forgetPeak()
			cases[name](c)
			if turn := c.turn(saying("Are you there?")); turn.GetAnswer() != "Done." {
				t.Errorf("the next turn is %v", turn)
			}
			peak = c.checkPeak()
		})
		// A large heap of garbage would count against the next case.
		if !passed || peak > memoryCap/3 {
			shared.Signal(unix.SIGTERM)
			shared = serve(t)
		}
	}
}

// A server is a `spindle dev` under the cap, and its model.
type server struct {
	*rig.Dev
	user    *rig.User
	replies atomic.Pointer[[]scripted.Reply]
	// heard is the model's latest request.
	heard atomic.Pointer[scripted.Request]
}

func serve(t *testing.T) *server {
	t.Helper()
	s := &server{user: rig.NewUser(t)}
	s.user.UseModel(&scripted.Server{Respond: func(r *scripted.Request) scripted.Reply {
		s.heard.Store(r)
		if replies := *s.replies.Load(); r.Step() < len(replies) {
			return replies[r.Step()]
		}
		return scripted.Reply{scripted.Text("Done.")}
	}})
	s.user.Write("home/.config/spindle/config.toml", `model = "gpt-5.5"`) // The cases call tools directly.
	s.Dev = s.user.Dev("--allow-dir", s.user.Cwd)
	if err := unix.Prlimit(s.PID(), unix.RLIMIT_DATA, &unix.Rlimit{Cur: memoryCap, Max: memoryCap}, nil); err != nil {
		t.Fatal(err)
	}
	return s
}

// A trial is one case's use of the server. Its context has the cap on time.
type trial struct {
	*testing.T
	*server
	ctx context.Context
}

func (c *trial) must(err error) {
	c.Helper()
	if err != nil {
		c.Fatal(err)
	}
}

func (c *trial) forgetPeak() {
	c.must(os.WriteFile(fmt.Sprintf("/proc/%d/clear_refs", c.PID()), []byte("5"), 0o600))
}

// checkPeak is for the one allocation by which the kernel lets a Go program pass RLIMIT_DATA.
func (c *trial) checkPeak() (bytes int) {
	state, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", c.PID()))
	c.must(err)
	peak, err := strconv.Atoi(string(regexp.MustCompile(`VmHWM:\s*(\d+)`).FindSubmatch(state)[1]))
	c.must(err)
	if c.Logf("the server's peak was %d MiB", peak*kib/mib); peak*kib > memoryCap {
		c.Error("that is past the cap")
	}
	return peak * kib
}

func (c *trial) has(text string, parts ...string) {
	c.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			c.Errorf("want %q in %.1000q", part, text)
		}
	}
}

func (c *trial) refused(err error, code codes.Code, parts ...string) {
	c.Helper()
	if status.Code(err) != code {
		c.Errorf("want %v, got %.1000v", code, err)
	}
	c.has(status.Convert(err).Message(), parts...)
}

// command runs the binary under the cap.
func (c *trial) command(args ...string) rig.Result {
	capped := fmt.Sprintf(`ulimit -d %d && exec "$@"`, memoryCap/kib)
	return rig.Start(c.T, c.user.Command("/bin/sh", append([]string{"-c", capped, "sh", rig.Binary()}, args...)...)).Wait()
}

// complains expects a command to fail with one line.
func (c *trial) complains(want string, args ...string) {
	c.Helper()
	result := c.command(args...)
	if result.Code <= 0 || strings.Count(result.Stderr, "\n") != 1 || !strings.Contains(result.Stderr, want) {
		c.Errorf("want one line with %q, got %.600v", want, result)
	}
}

// saying asks for a thread with no environment.
func saying(text string, parts ...*spindlev1.Part) *spindlev1.CreateThreadRequest {
	return &spindlev1.CreateThreadRequest{NoEnvironment: true, Input: &spindlev1.Input{Text: text, Parts: parts}}
}

// working asks for a thread with an empty workspace.
func working() *spindlev1.CreateThreadRequest {
	return &spindlev1.CreateThreadRequest{Input: &spindlev1.Input{Text: "Work."}}
}

// inProject asks for a thread in a new, trusted folder with some files.
func (c *trial) inProject(name string, files map[string]string) *spindlev1.CreateThreadRequest {
	request, dir := working(), c.user.Mkdir("work/"+name)
	for path, content := range files {
		c.user.Write("work/"+name+"/"+path, content)
	}
	request.Settings = &spindlev1.Settings{TrustProject: new(true)}
	request.Environments = creating(&spindlev1.EnvironmentSpec{Source: &spindlev1.EnvironmentSpec_Bound{Bound: &spindlev1.BoundSource{Cwd: dir}}})
	return request
}

func creating(spec *spindlev1.EnvironmentSpec) []*spindlev1.EnvironmentChoice {
	return []*spindlev1.EnvironmentChoice{{Choice: &spindlev1.EnvironmentChoice_Create{Create: spec}}}
}

func (c *trial) invalid(request *spindlev1.CreateThreadRequest, parts ...string) {
	c.Helper()
	_, err := c.Client.Threads.CreateThread(c.ctx, request)
	c.refused(err, codes.InvalidArgument, parts...)
}

// turn runs a new thread's first turn, in which the model gives some replies and then says "Done."
func (c *trial) turn(request *spindlev1.CreateThreadRequest, replies ...scripted.Reply) *spindlev1.Turn {
	c.Helper()
	c.replies.Store(&replies)
	created, err := c.Client.Threads.CreateThread(c.ctx, request)
	c.must(err)
	turn, err := c.Client.Threads.GetTurn(c.ctx, &spindlev1.GetTurnRequest{
		ThreadId: created.GetThread().GetId(), TurnId: created.GetRouting().GetTurnId(), Wait: durationpb.New(rig.Patience),
	})
	c.must(err)
	return turn
}

// told makes calls, one in each step, and returns what the model is told of the last.
func (c *trial) told(request *spindlev1.CreateThreadRequest, calls ...scripted.Part) string {
	c.Helper()
	var replies []scripted.Reply
	for _, call := range calls {
		replies = append(replies, scripted.Reply{call})
	}
	if turn := c.turn(request, replies...); turn.GetAnswer() != "Done." {
		c.Fatalf("the turn is %v: %v", turn.GetStatus(), turn.GetError())
	}
	return c.heard.Load().LastOutput()
}

// shell is a call that waits for its command, however busy the machine is.
func shell(command string) scripted.Part {
	return scripted.Call("exec_command", map[string]any{"cmd": command, "yield_time_ms": rig.Patience.Milliseconds()})
}

func nested(open, middle, end string, depth int) string {
	return strings.Repeat(open, depth) + middle + strings.Repeat(end, depth)
}
