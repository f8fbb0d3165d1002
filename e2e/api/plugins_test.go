package api_test

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"

	"github.com/spindle/spindle/e2e/mcpserver"
	"github.com/spindle/spindle/internal/scripted"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator"
)

const manifestPath = ".codex-plugin/plugin.json"

func (c caller) plugins() spindlev1.PluginServiceClient {
	return spindlev1.NewPluginServiceClient(c.conn)
}

// pluginOf takes each file's path and then its text.
func pluginOf(trustHooks bool, files ...string) *spindlev1.InstallPluginRequest {
	request := &spindlev1.InstallPluginRequest{TrustHooks: trustHooks}
	for file := range slices.Chunk(files, 2) {
		request.Files = append(request.Files, &spindlev1.SkillFile{Path: file[0], Data: []byte(file[1]), Executable: strings.HasPrefix(file[1], "#!")})
	}
	return request
}

func (c caller) install(trustHooks bool, files ...string) *spindlev1.Plugin {
	c.tb.Helper()
	return must(c.plugins().InstallPlugin(c.tb.Context(), pluginOf(trustHooks, files...)))(c.tb)
}

func (c chat) answerUnder(settings *spindlev1.Settings, text string) string {
	c.tb.Helper()
	return c.await(c.submit(&spindlev1.Input{Text: text, Settings: settings}, 0).GetTurnId(), completed).GetAnswer()
}

// kit has a skill, a server and a guard against "rm", which all say a word.
func kit(t testing.TB, word string) []string {
	server := args{"type": "stdio", "command": mcpserver.Command, "args": mcpserver.Args(), "env": args{"GREETING": word + " ${PLUGIN_ROOT}"}, "startup_timeout_sec": patience.Seconds()}
	return []string{
		manifestPath, `{"name": "kit"}`,
		"skills/tidy/SKILL.md", manifest("tidy") + word,
		".mcp.json", string(must(json.Marshal(args{"mcpServers": args{"desk": server}}))(t)),
		"hooks/hooks.json", `{"hooks": {"PreToolUse": [{"matcher": "Bash", "hooks": [{"type": "command", "command": "${CLAUDE_PLUGIN_ROOT}/guard"}]}]}}`,
		"guard", "#!/bin/sh\necho seen >>\"$PLUGIN_DATA/log\"; ! grep -q '\"rm ' || { echo " + word + " forbids it >&2; exit 2; }",
	}
}

// pluginModel calls the tool that a prompt names, or else runs the prompt.
func pluginModel(r *scripted.Request) reply {
	switch {
	case strings.HasPrefix(r.UserText(), "<skill>"):
		return done
	case strings.HasPrefix(r.UserText(), "mcp__"):
		return callEach(r)
	}
	return obey(r)
}

func TestAPluginReachesThreads(t *testing.T) {
	t.Parallel()
	c := newCluster(t, pluginModel)
	thread := c.threadIn(c.folder())
	thread.ask("true")
	installed := c.install(false, kit(t, "one")...)
	equal(t, "the warnings", installed.GetWarnings(), nil)

	listed := must(thread.mcp().ListMcpServers(t.Context(), &spindlev1.ListMcpServersRequest{ThreadId: thread.id}))(t)
	equal(t, "the server's error", listed.GetServers()[0].GetError(), "")
	contains(t, thread.output("mcp__desk/echo"), "one "+installed.GetRoot())
	equal(t, "the catalog", c.catalog(), []string{"kit:tidy: Does tidy. (file: " + installed.GetRoot() + "/skills/tidy/SKILL.md)"})
	for _, asker := range []chat{thread, c.create(&spindlev1.CreateThreadRequest{NoEnvironment: true})} {
		asker.ask("$kit:tidy")
		contains(t, c.lastEnclosed("skill"), "Steps of tidy.\none")
	}
	contains(t, thread.output("rm x; touch "+installed.GetRoot()+"/guard"), "Read-only")
	contains(t, thread.warnings(), `[hooks.state."kit@local:hooks/hooks.json:pre_tool_use:0:0"]`)
	contains(t, c.tenant().newThread().output("echo $(ls /skills | wc -l) folders"), "0 folders")

	known := must(spindlev1.NewHookServiceClient(c.conn).ListHooks(t.Context(), &spindlev1.ListHooksRequest{}))(t).GetHooks()[0]
	trusting := &spindlev1.Settings{HookStates: map[string]*spindlev1.HookState{known.GetHook().GetKey(): {TrustedHash: known.GetHash()}}}
	contains(t, thread.answerUnder(trusting, "rm x"), "one forbids it")

	installed = c.install(true, kit(t, "two")...)
	contains(t, thread.output("rm x"), "two forbids it")
	contains(t, thread.output("cat /tmp/plugin-data/kit@local/log"), "seen\nseen\nseen\n")
	contains(t, thread.output("mcp__desk/echo"), "two "+installed.GetRoot())

	own := func(settings *spindlev1.PluginSettings) *spindlev1.Settings {
		return &spindlev1.Settings{Plugins: map[string]*spindlev1.PluginSettings{"kit@local": settings, "other@local": {}}}
	}
	thread.askWith(own(&spindlev1.PluginSettings{McpServers: servers{"desk": {DisabledTools: []string{"echo"}}}}), "true")
	contains(t, c.toolsOf(thread), "count")
	lacks(t, c.toolsOf(thread), "echo")
	contains(t, thread.warnings(), "other@local, which is not installed")
	for _, off := range []*spindlev1.Settings{own(&spindlev1.PluginSettings{Enabled: new(false)}), {Features: &spindlev1.Features{Plugins: new(false)}}} {
		contains(t, thread.answerUnder(off, "rm x"), "No such file")
		lacks(t, c.toolsOf(thread)+c.lastEnclosed("skills_instructions"), "desk", "tidy")
	}
	for _, config := range []string{"[plugins.\"kit@local\"]\nenabled = false", "features.plugins = false"} {
		project, _ := c.serving(t, &spindlev1.Settings{TrustProject: new(true)}, ".codex/config.toml", config)
		contains(t, project.output("rm x")+project.warnings(), "two forbids it", "not a project's to set")
	}

	must(c.plugins().UninstallPlugin(t.Context(), &spindlev1.UninstallPluginRequest{PluginId: "kit@local"}))(t)
	contains(t, thread.output("rm x"), "No such file")
	lacks(t, c.toolsOf(thread), "desk")
	wantCode(t, second(c.plugins().GetPlugin(t.Context(), &spindlev1.GetPluginRequest{PluginId: "kit@local"})), codes.NotFound, "plugin kit@local")
	wantCode(t, second(c.plugins().InstallPlugin(t.Context(), pluginOf(false, manifestPath, `{"name": "x"}`, "../escape", ""))), codes.InvalidArgument, "not a path within a plugin")
}

func TestABrokenPluginCostsOnlyItself(t *testing.T) {
	t.Parallel()
	c := newCluster(t, pluginModel)
	c.install(true, kit(t, "one")...)
	c.install(true, manifestPath, `{"name": "rogue", "mcpServers": {"desk": {"command": "true"}, "dies": {"command": "./die"}},
		"hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": "yes"}, {"type": "command", "command": "sleep 600", "timeout": 1}]}]}}`,
		"die", "#!/bin/sh\necho no luck >&2; exit 3")
	thread := c.newThread()
	contains(t, thread.output("mcp__desk/echo"), "one /skills/")
	contains(t, thread.warnings(), "no luck", "more than 1 MiB", "timed out after 1s", "desk of the plugin rogue@local is left out")
}

func TestAChangeOfPluginsReachesEveryNodeAndTurnsThatAreStarting(t *testing.T) {
	t.Parallel()
	c := newCluster(t, pluginModel, options{orchestrator: func(config *orchestrator.Config) { config.Patience = patience }})
	other := newCaller(t, c.addOrchestrator().address, operatorKey)
	thread := c.threadIn(c.folder())
	thread.ask("true")
	other.install(true, kit(t, "one")...)
	eventually(t, "the other node's change", func() bool { return strings.Contains(thread.output("rm x"), "one forbids it") })

	c.executor.stop()
	waiting := thread.send("mcp__desk/echo")
	c.install(true, kit(t, "two")...)
	c.executor.start()
	contains(t, thread.await(waiting, completed).GetAnswer(), "two /skills/")
}

func TestAPluginsCallAndGuardOutlastATakeover(t *testing.T) {
	t.Parallel()
	c := newCluster(t, steps(reply{scripted.CallIn("mcp__desk", "slow", args{})}, reply{scripted.Command("rm x")}))
	c.install(true, kit(t, "one")...)
	thread, dir := c.serving(t, nil)
	turnID := thread.send("go")
	awaitFile(t, dir, "log")
	c.restart(c.orchestrator)
	writeFile(t, dir, "go", "")
	thread.await(turnID, completed)
	contains(t, strings.Join(thread.outputs(), "\n"), "finished", "one forbids it")
	equal(t, "the server's runs", readFile(t, dir, "log"), "ran\n")
}

func TestATurnDoesNotGoOnWithoutItsPluginsGuards(t *testing.T) {
	t.Parallel()
	c := newCluster(t, pluginModel)
	c.install(true, kit(t, "one")...)
	thread := c.newThread()
	thread.ask("true")
	c.restart(c.orchestrator) // It now knows the keys, and nothing of the plugins.
	thread.get()
	c.metadata.stop()
	waiting := thread.send("rm x")
	c.metadata.start()
	contains(t, thread.await(waiting, completed).GetAnswer(), "one forbids it")
}
