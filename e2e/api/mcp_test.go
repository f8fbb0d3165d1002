package api_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/tidwall/gjson"
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/spindle/spindle/e2e/mcpserver"
	"github.com/spindle/spindle/internal/captest"
	"github.com/spindle/spindle/internal/scripted"
	"github.com/spindle/spindle/internal/toolname"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/executor"
	"github.com/spindle/spindle/services/orchestrator"
)

const (
	unknownOutcome = spindlev1.ToolStatus_TOOL_STATUS_UNKNOWN_OUTCOME
	approveAll     = spindlev1.McpApprovalMode_MCP_APPROVAL_MODE_APPROVE
)

type servers = map[string]*spindlev1.McpServer

func fixture(mode ...string) *spindlev1.McpServer {
	return &spindlev1.McpServer{Command: mcpserver.Command, Args: mcpserver.Args(mode...), StartupTimeoutSec: patience.Seconds()}
}

func requiredServer(server *spindlev1.McpServer) *spindlev1.McpServer {
	server.Required = new(true)
	return server
}

// serving returns a thread in a new folder, whose failures are those of the test that is given.
func (c *cluster) serving(t *testing.T, settings *spindlev1.Settings, files ...string) (_ chat, dir string) {
	dir = c.folder(files...)
	asker := c.caller
	asker.tb = t
	return asker.create(&spindlev1.CreateThreadRequest{Environments: bound(dir), Settings: settings}), dir
}

func (c chat) lastResult() *spindlev1.ToolResult {
	results := c.results()
	return results[len(results)-1]
}

// output runs a turn, and returns the last output of its calls.
func (c chat) output(calls ...string) string {
	c.tb.Helper()
	return strings.TrimPrefix(c.ask(strings.Join(calls, "\n")).GetAnswer(), "> ")
}

func (c caller) mcp() spindlev1.McpServiceClient { return spindlev1.NewMcpServiceClient(c.conn) }

// processesWith counts those on this machine whose command lines have a word.
func processesWith(t *testing.T, word string) (count int) {
	for _, name := range must(filepath.Glob("/proc/[0-9]*/cmdline"))(t) {
		if line, _ := os.ReadFile(name); strings.Contains(string(line), word) {
			count++
		}
	}
	return count
}

func parallel(t *testing.T, name string, test func(*testing.T)) {
	t.Run(name, func(t *testing.T) {
		t.Parallel()
		test(t)
	})
}

func TestTheReferenceServers(t *testing.T) {
	t.Parallel()
	modules := must(filepath.EvalSymlinks(must(filepath.Abs("../node_modules"))(t)))(t)
	c := newCluster(t, callEach, options{executor: func(config *executor.Config) { config.Mounts = []string{modules} }})
	program := func(name string, arguments ...string) *spindlev1.McpServer {
		script := filepath.Join(modules, "@modelcontextprotocol", name, "dist/index.js")
		must(os.Stat(script))(t)
		return &spindlev1.McpServer{Command: "node", Args: append([]string{script}, arguments...), Required: new(true), StartupTimeoutSec: patience.Seconds()}
	}
	everything, files := program("server-everything"), program("server-filesystem", ".")
	everything.DefaultToolsApprovalMode, everything.DisabledTools = approveAll, []string{"get-env"}
	thread, dir := c.serving(t, &spindlev1.Settings{Approvals: onRequest, McpServers: servers{"everything": everything, "my-files": files}}, "a.txt", "one\n")

	equal(t, "the sum", thread.output(`mcp__everything/get_sum {"a": 2, "b": 3}`), "The sum of 2 and 3 is 5.")
	equal(t, "the names", [2]string{thread.lastResult().GetMcp().GetServer(), thread.lastResult().GetMcp().GetTool()}, [2]string{"everything", "get-sum"})
	lacks(t, c.toolsOf(thread), "get_env", "tool_search")
	thread.output("mcp__everything/get_tiny_image")
	equal(t, "the model's images", len(c.lastRequest().Outputs()[0].Images), 1)
	thread.output(`mcp__everything/get_structured_content {"location": "Chicago"}`)
	contains(t, gjson.Get(thread.lastResult().GetMcp().GetJson(), "structuredContent").Raw, "temperature")

	const document = "demo://resource/static/document/features.md"
	contains(t, thread.output("list_mcp_resources"), "everything: ", document)
	contains(t, thread.output(`list_mcp_resource_templates {"server": "everything"}`), "uriTemplate")
	contains(t, thread.output(`read_mcp_resource {"server": "everything", "uri": "`+document+`"}`), "Features")
	contains(t, thread.output(`read_mcp_resource {"server": "everything", "uri": "demo://nothing"}`), "refused")

	turnID := thread.send("mcp__everything/trigger_elicitation_request")
	check(t, thread.answer(thread.question(), &spindlev1.Answer{Decision: accept, Content: must(structpb.NewStruct(args{"name": "Ada"}))(t)}))
	contains(t, thread.await(turnID, completed).GetAnswer(), "Ada")

	equal(t, "what a read-only tool gives unasked", thread.output(`mcp__my_files/read_text_file {"path": "a.txt"}`), "one\n")
	turnID = thread.send(`mcp__my_files/write_file {"path": "b.txt", "content": "two\n"}`)
	equal(t, "the question", thread.decide(accept).GetMcpTool().GetTool(), "write_file")
	contains(t, thread.await(turnID, completed).GetDiffs()[0].GetPatch(), "+two")
	equal(t, "the file", readFile(t, dir, "b.txt"), "two\n")

	// The server is in the sandbox, and so has the turn's permissions.
	turnID = thread.submit(&spindlev1.Input{
		Text: `mcp__my_files/write_file {"path": "c.txt", "content": ""}`, Settings: &spindlev1.Settings{Permissions: &spindlev1.Permissions{SandboxMode: readOnly}},
	}, 0).GetTurnId()
	thread.decide(accept)
	contains(t, thread.await(turnID, completed).GetAnswer(), "read-only file system")

	listed := must(thread.mcp().ListMcpServers(t.Context(), &spindlev1.ListMcpServersRequest{ThreadId: thread.id, IncludeResources: true}))(t)
	contains(t, fmt.Sprint(listed.GetServers()[0].GetResources(), listed.GetServers()[1].GetCatalog()), document, "write_file")
	contains(t, fmt.Sprint(must(thread.mcp().ReadMcpResource(t.Context(), &spindlev1.ReadMcpResourceRequest{ThreadId: thread.id, Server: "everything", Uri: document}))(t)), "Features")
	wantCode(t, second(thread.mcp().CallMcpTool(t.Context(), &spindlev1.CallMcpToolRequest{ThreadId: thread.id, Server: "everything", Tool: "get-env"})), codes.InvalidArgument, "leave out")
	equal(t, "the warnings", thread.warnings(), "")
	equal(t, "requests that the model refused", c.refusals(), 0)
}

func TestMcpServers(t *testing.T) {
	t.Parallel()
	c := newCluster(t, callEach, options{everyFormat: asIs})
	only := func(server *spindlev1.McpServer) *spindlev1.Settings {
		return &spindlev1.Settings{McpServers: servers{"s": server}}
	}

	parallel(t, "a call has the turn's metadata, and a change of tools is followed", func(t *testing.T) {
		captest.Cap(t)
		server := fixture()
		server.Env, server.Cwd = map[string]string{"GREETING": `it's "$HOME"`}, "sub"
		thread, _ := c.serving(t, only(server), "sub/a", "")
		turn := thread.ask(`mcp__s/echo {"n": 12345}`)
		echoed := gjson.Parse(strings.TrimPrefix(turn.GetAnswer(), "> "))
		equal(t, "what it got", echoed.Get(`[args.n,env,meta.callId,meta.x-codex-turn-metadata.turn_id,meta.x-codex-turn-metadata.model]`).Raw,
			fmt.Sprintf(`[12345,"it's \"$HOME\"",%q,%q,"gpt-5.5"]`, thread.lastResult().GetCallId(), turn.GetId()))
		equal(t, "an error of the tool's own", thread.output("mcp__s/fail"), "no such ticket")
		contains(t, thread.output("mcp__s/long"), "start a", "tokens truncated", "a end")
		contains(t, thread.lastResult().GetMcp().GetJson(), "tokens truncated")
		contains(t, thread.output("mcp__s/album"), "a result may have 8")
		equal(t, "the model's images", len(thread.lastResult().GetParts())-1, 8)
		equal(t, "a tool that is new", thread.output("mcp__s/grow", "mcp__s/echo", "mcp__s/grown"), "new")

		must(thread.mcp().ResetMcpServers(t.Context(), &spindlev1.ResetMcpServersRequest{ThreadId: thread.id}))(t)
		thread.ask("hello")
		lacks(t, c.toolsOf(thread), "grown")
	})

	parallel(t, "names and schemas that providers refuse", func(t *testing.T) {
		name := "a.server/with" + strings.Repeat("-a-long-name", 8)
		namespace := toolname.Marked("mcp__a_server_with"+strings.Repeat("_a_long_name", 8), name)
		for _, format := range []scripted.Format{scripted.Responses, scripted.Chat} {
			thread, _ := c.serving(t, &spindlev1.Settings{ModelProvider: string(format), McpServers: servers{name: fixture("odd")}})
			long := strings.Repeat("long", 20)
			for raw, alias := range map[string]string{
				"files.read": "files_read", "a_b": "a_b", "a-b": toolname.Marked("a_b", "a-b"), long + "2": toolname.Marked(long, long+"2"),
				"读": "_", "grid": "grid", "either": "either",
			} {
				equal(t, "what answers to "+alias, thread.output(namespace+"/"+alias), raw)
			}
			contains(t, thread.warnings(), `the tool "scalar"`, "is left out: its schema is for a JSON string")
		}
	})

	parallel(t, "approval modes", func(t *testing.T) {
		server := fixture()
		thread, dir := c.serving(t, only(server))
		contains(t, thread.output("mcp__s/count"), "lets nobody be asked", "[mcp_servers.s.tools.")
		equal(t, "its status", thread.lastResult().GetStatus(), declined)

		server.Tools = map[string]*spindlev1.McpToolSettings{"echo": {ApprovalMode: spindlev1.McpApprovalMode_MCP_APPROVAL_MODE_PROMPT}}
		must(thread.threads.UpdateThread(t.Context(), &spindlev1.UpdateThreadRequest{ThreadId: thread.id, Settings: &spindlev1.Settings{Approvals: onRequest, McpServers: servers{"s": server}}}))(t)
		for _, step := range []struct {
			call     string
			decision spindlev1.Decision
		}{{"count", decline}, {`count {"a":1}`, acceptForThread}, {`count {"a":2}`, 0}, {"echo", acceptForThread}, {"echo", accept}} {
			turnID := thread.send("mcp__s/" + step.call)
			if step.decision != 0 {
				thread.decide(step.decision)
			}
			thread.await(turnID, completed)
		}
		equal(t, "the calls that ran", readFile(t, dir, "count"), "\n\n")

		thread.await(thread.submit(&spindlev1.Input{Text: "mcp__s/count", Settings: &spindlev1.Settings{
			Approvals: never, Permissions: &spindlev1.Permissions{SandboxMode: fullAccess},
		}}, 0).GetTurnId(), completed)
		call := &spindlev1.CallMcpToolRequest{ThreadId: thread.id, Server: "s", Tool: "count", IdempotencyKey: thread.id}
		for range 2 {
			contains(t, fmt.Sprint(must(thread.mcp().CallMcpTool(t.Context(), call))(t)), "counted")
		}
		equal(t, "the calls, with one under full access and one through the API", readFile(t, dir, "count"), "\n\n\n\n")
	})

	parallel(t, "elicitations", func(t *testing.T) {
		captest.Cap(t)
		thread, dir := c.serving(t, only(fixture()))
		equal(t, "with nobody to ask", thread.output("mcp__s/ask"), `[{"action":"decline"}]`)
		under := func(settings *spindlev1.Settings, text string) string {
			return thread.submit(&spindlev1.Input{Text: text, Settings: settings}, 0).GetTurnId()
		}
		asking := &spindlev1.Settings{Approvals: onRequest}
		for _, unfit := range []string{`{"schema": {"$ref": "#"}}`, `{"padding": 65536}`} {
			contains(t, thread.await(under(asking, "mcp__s/ask "+unfit), completed).GetAnswer(), `"decline"`)
		}

		turnID := under(asking, `mcp__s/ask {"times": 17}`)
		for want, content := range map[string]args{`"name" is required`: {}, "takes a JSON string": {"name": 1}, `no field "age"`: {"age": 1}, "over 256 KiB": {"name": strings.Repeat("a", 256<<10)}} {
			wantCode(t, thread.answer(thread.question(), &spindlev1.Answer{Decision: accept, Content: must(structpb.NewStruct(content))(t)}), codes.InvalidArgument, want)
		}
		for i := range 16 {
			check(t, thread.answer(thread.question(), &spindlev1.Answer{Decision: accept, Content: must(structpb.NewStruct(args{"name": strconv.Itoa(i)}))(t)}))
		}
		contains(t, thread.await(turnID, completed).GetAnswer(), `"name":"15"}},{"action":"decline"}]`)

		turnID = under(asking, "mcp__s/ask")
		thread.question()
		thread.interrupt(turnID)
		thread.await(turnID, interrupted)
		contains(t, thread.lastResult().GetParts()[0].GetText(), "may have had part of its effect")
		eventually(t, "the server to hear of it", func() bool { return strings.HasSuffix(readFile(t, dir, "log"), "cancelled\n") })

		unchecked := &spindlev1.Settings{Permissions: &spindlev1.Permissions{SandboxMode: fullAccess}}
		contains(t, thread.await(under(unchecked, `mcp__s/ask {"schema": {"type": "object", "properties": {}}}`), completed).GetAnswer(), `"accept"`)
	})

	parallel(t, "a server that crashes, hangs or floods", func(t *testing.T) {
		captest.Cap(t)
		impatient := fixture()
		impatient.ToolTimeoutSec = 0.2
		thread, dir := c.serving(t, &spindlev1.Settings{McpServers: servers{"s": fixture(), "impatient": impatient, "bystander": fixture()}})
		bystander := gjson.Get(thread.output("mcp__bystander/echo"), "pid").Int()
		for call, want := range map[string]string{
			"s/crash": "exited with code 3. Its last words: out of luck", "impatient/hang": "did not answer within 200ms",
			"s/flood": "far more than it was asked for", "s/giant": "maximum line length",
		} {
			contains(t, thread.output("mcp__"+call), want, "it was not run again")
			equal(t, "the status of "+call, thread.lastResult().GetStatus(), unknownOutcome)
			contains(t, thread.warnings(), want)
			contains(t, thread.output("mcp__s/echo"), "pid")
		}
		equal(t, "the runs", strings.Count(readFile(t, dir, "log"), "ran"), 2)
		equal(t, "the other server", gjson.Get(thread.output("mcp__bystander/echo"), "pid").Int(), bystander)

		tools := c.toolsOf(thread)
		writeFile(t, dir, "broken", "")
		contains(t, thread.output("mcp__s/crash", "mcp__s/echo"), "not available, so nothing was done", "the database is gone")
		equal(t, "the tools of a server that stays away", c.toolsOf(thread), tools)
	})

	parallel(t, "a server that also prints other lines", func(t *testing.T) {
		chatty := fixture()
		banner := `printf '%s\r\n' 'Starting "up' '[info] {' '{"level": "info"}' ''; exec "$@"`
		chatty.Command, chatty.Args = "sh", append([]string{"-c", banner, "sh", chatty.GetCommand()}, chatty.GetArgs()...)
		thread, _ := c.serving(t, &spindlev1.Settings{McpServers: servers{"s": chatty, "endless": {Command: "yes", StartupTimeoutSec: patience.Seconds()}}})
		contains(t, thread.output("mcp__s/echo"), "pid")
		contains(t, thread.warnings(), "endless is not available: it sent far more")
	})

	parallel(t, "a server that does not start", func(t *testing.T) {
		captest.Cap(t)
		mute, lost := fixture("mute"), &spindlev1.McpServer{Command: "no-such-program", EnvVars: []string{"API_KEY"}}
		mute.StartupTimeoutSec = 0.5
		thread, dir := c.serving(t, &spindlev1.Settings{McpServers: servers{"mute": mute, "lost": lost, "late": fixture(), "vast": fixture("many", "5000"), "vague": {}}}, "broken", "")
		thread.ask("hello")
		contains(t, thread.warnings(), "late is not available: it exited with code 7", "no-such-program", "API_KEY is not set", "neither a command nor a url")
		check(t, os.Remove(filepath.Join(dir, "broken")))
		eventually(t, "a later turn to try again", func() bool {
			thread.ask("hello")
			return strings.Contains(c.toolsOf(thread), "mcp__late__echo") && strings.Contains(thread.warnings(), "more than 5000 tools")
		})
		contains(t, thread.warnings(), "did not start and list its tools within 500ms")

		thread, _ = c.serving(t, &spindlev1.Settings{McpServers: servers{"mute": requiredServer(mute), "lost": requiredServer(lost)}})
		contains(t, thread.await(thread.send("hello"), failed).GetError().GetMessage(), "required MCP servers are not available: lost: ", "; mute: ")

		thread, _ = c.serving(t, only(fixture("mute")))
		turnID := thread.send("hello")
		thread.follow(0, func(e *spindlev1.Event) bool {
			return e.GetMcpServerChanged().GetState() == spindlev1.McpServerState_MCP_SERVER_STATE_STARTING
		})
		thread.interrupt(turnID)
		thread.await(turnID, interrupted)
	})

	parallel(t, "a large catalog is searched", func(t *testing.T) {
		captest.Cap(t)
		thread, _ := c.serving(t, only(fixture("many", "1000")))
		equal(t, "the call", thread.output(`tool_search {"query": "figures of r777", "limit": 2}`, "mcp__s/report_777"), "report 777")
		equal(t, "the tools shown", strings.Count(c.toolsOf(thread), "mcp__s__"), 2)
	})

	parallel(t, "layers and requirements", func(t *testing.T) {
		captest.Cap(t)
		team := c.team(&spindlev1.Allowance{HostFolders: true})
		team.tb = t
		configure := func(policy *spindlev1.Policy) {
			must(spindlev1.NewConfigurationServiceClient(team.conn).PutConfiguration(t.Context(), &spindlev1.PutConfigurationRequest{Policy: policy}))(t)
		}
		tenants := &spindlev1.Settings{TrustProject: new(true), McpServers: servers{"kept": fixture(), "off": fixture()}}
		configure(&spindlev1.Policy{Settings: tenants})
		project := fmt.Sprintf(`[mcp_servers]
			off.enabled = false
			kept.default_tools_approval_mode = "approve"
			own = { command = "node", args = ["-e", %q], startup_timeout_sec = 60 }
			far.url = "https://mcp.example.invalid"`, mcpserver.Args()[1])
		thread := team.create(&spindlev1.CreateThreadRequest{
			Environments: bound(c.folder(".codex/config.toml", project)), Settings: &spindlev1.Settings{McpServers: servers{"kept": {EnabledTools: []string{"count"}}}},
		})
		contains(t, thread.output("mcp__kept/count"), "needs approval")
		contains(t, c.toolsOf(thread), "mcp__own__echo")
		lacks(t, c.toolsOf(thread), "mcp__off", "mcp__kept__echo")
		contains(t, thread.warnings(), "can only switch off a server that is not its own", "can reach only the hosts that commands may")

		configure(&spindlev1.Policy{Settings: tenants, Requirements: &spindlev1.Requirements{
			McpServers: map[string]*spindlev1.McpServerRequirement{"kept": {Identity: &spindlev1.McpIdentity{Command: "node"}}},
		}})
		thread.ask("hello")
		contains(t, c.toolsOf(thread), "mcp__kept__count")
		lacks(t, c.toolsOf(thread), "mcp__own")
		contains(t, thread.warnings(), "own is not available: the requirement mcp_servers does not allow")

		for want, server := range map[string]*spindlev1.McpServer{
			"together with command": {Command: "a", Url: "https://a.invalid"}, "name or a password": {Url: "https://me@a.invalid"},
			"512 KiB together": {Command: "a", Args: strings.Fields(strings.Repeat(strings.Repeat("a", 64<<10)+" ", 9))},
		} {
			wantCode(t, second(team.threads.CreateThread(t.Context(), &spindlev1.CreateThreadRequest{Settings: only(server)})), codes.InvalidArgument, want)
		}
	})
	t.Cleanup(func() { equal(t, "requests that the model refused", c.refusals(), 0) })
}

func TestMcpCallsThroughTheLossOfServices(t *testing.T) {
	t.Parallel()
	c := newCluster(t, callEach, options{
		executor:     func(config *executor.Config) { config.ReleaseDelay = 20 * time.Millisecond },
		orchestrator: func(config *orchestrator.Config) { config.ParkAfter = 20 * time.Millisecond },
	})
	// The server is behind a shell, which has another child that has left its session.
	mark := uuid.NewString()
	wrapped := fixture()
	wrapped.Command, wrapped.Args = "sh", append([]string{"-c", `setsid sh -c 'sleep 600; :' "$0" & node "$@"; :`, mark}, mcpserver.Args()...)
	thread, dir := c.serving(t, &spindlev1.Settings{Approvals: onRequest, McpServers: servers{"s": wrapped, "t": fixture("odd")}})
	awaitRuns := func(want int) {
		eventually(t, "the call", func() bool {
			log, _ := os.ReadFile(filepath.Join(dir, "log"))
			return strings.Count(string(log), "ran") == want
		})
	}

	turnID := thread.send("mcp__s/slow")
	awaitRuns(1)
	equal(t, "the shells", processesWith(t, mark), 2)
	c.restart(c.orchestrator)
	writeFile(t, dir, "go", "")
	equal(t, "the result for a new owner", thread.await(turnID, completed).GetAnswer(), "> finished")
	eventually(t, "an idle thread's servers to end", func() bool { return processesWith(t, mark) == 0 })

	// A question keeps its server, though the turn is parked and changes hands.
	seq, turnID := thread.get().GetLastSeq(), thread.send(`mcp__s/ask {"times": 2}`)
	for _, name := range []string{"Ada", "Grace"} {
		events := thread.follow(seq, func(e *spindlev1.Event) bool { return e.GetTurnSuspended().GetParked() })
		seq = events[len(events)-1].GetSeq()
		c.restart(c.orchestrator)
		check(t, thread.answer(thread.question(), &spindlev1.Answer{Decision: accept, Content: must(structpb.NewStruct(args{"name": name}))(t)}))
	}
	contains(t, thread.await(turnID, completed).GetAnswer(), "Ada", "Grace")

	turnID = thread.send("mcp__s/hang")
	awaitRuns(3)
	c.executor.crash()
	c.executor.start()
	contains(t, thread.await(turnID, completed).GetAnswer(), "outcome of this call is unknown")
	equal(t, "the runs", strings.Count(readFile(t, dir, "log"), "ran"), 3)

	turnID = thread.send("mcp__s/hang")
	awaitRuns(4)
	c.checkPrompts()
	must(thread.threads.DeleteThread(t.Context(), &spindlev1.DeleteThreadRequest{ThreadId: thread.id}))(t)
	eventually(t, "the servers of the turn "+turnID+" to end with their thread", func() bool { return processesWith(t, mark) == 0 })
}
