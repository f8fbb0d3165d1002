package binary_test

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/tidwall/gjson"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"

	"github.com/spindle/spindle/e2e/rig"
	"github.com/spindle/spindle/internal/scripted"
)

// A tour runs commands against a server, through a proxy that notes the methods which they call.
type tour struct {
	*rig.User
	t      *testing.T
	called sync.Map
}

func newTour(t *testing.T) *tour {
	t.Helper()
	tr := &tour{User: rig.NewUser(t), t: t}
	tr.UseModel(&scripted.Server{Respond: func(r *scripted.Request) scripted.Reply {
		if r.Step() > 0 {
			return scripted.Reply{scripted.Text("Done: " + r.LastOutput())}
		} else if r.UserText() == "recall" {
			return scripted.Reply{scripted.Text(map[bool]string{true: "I remember."}[strings.Contains(string(r.Body), "seq 60000")])}
		}
		return scripted.Reply{scripted.Call("exec_command", commandArguments(r.UserText()))}
	}})
	dev, plain := tr.Dev("--allow-private", "127.0.0.1"), new(http.Protocols)
	plain.SetUnencryptedHTTP2(true)
	transport := &http.Transport{Protocols: plain}
	proxy := httptest.NewUnstartedServer(&httputil.ReverseProxy{Transport: transport, FlushInterval: -1, Rewrite: func(r *httputil.ProxyRequest) {
		tr.called.Store(r.In.URL.Path, true)
		r.SetURL(&url.URL{Scheme: "http", Host: dev.Address})
	}})
	proxy.Config.Protocols = plain
	proxy.Start()
	t.Cleanup(proxy.Close)
	tr.Env["SPINDLE_SERVER"] = proxy.URL
	return tr
}

// words splits at spaces, and puts the values in the place of each "?".
func words(line string, values []string) []string {
	args := strings.Fields(line)
	for _, value := range values {
		args[slices.Index(args, "?")] = value
	}
	return args
}

// text returns what a command prints for people.
func (tr *tour) text(line string, values ...string) string {
	tr.t.Helper()
	result := tr.Run(words(line, values)...)
	expect(tr.t, result, 0)
	return strings.TrimSpace(result.Stdout)
}

func (tr *tour) says(want, line string, values ...string) {
	tr.t.Helper()
	if got := tr.text(line, values...); !strings.Contains(got, want) {
		tr.t.Errorf("%s prints %.2000q, want %q in it", line, got, want)
	}
}

// json returns the last line of a command that is given --json, all of whose lines must be that.
func (tr *tour) json(line string, values ...string) (last gjson.Result) {
	tr.t.Helper()
	for printed := range strings.Lines(tr.text(line+" --json", values...)) {
		if last = gjson.Parse(printed); !json.Valid([]byte(printed)) || !last.IsObject() {
			tr.t.Errorf("%s --json prints %q", line, printed)
		}
	}
	return last
}

// each runs the lines with --json, and with a value wherever they have a "?".
func (tr *tour) each(value string, lines ...string) {
	tr.t.Helper()
	for _, line := range lines {
		tr.json(strings.ReplaceAll(line, "?", value))
	}
}

func (tr *tour) refuses(want, line string, values ...string) {
	tr.t.Helper()
	if result := tr.Run(words(line, values)...); result.Code == 0 || !strings.Contains(result.Stderr, want) {
		tr.t.Errorf("%s: want a failure with %q, got %v", line, want, result)
	}
}

// TestTheCommandLineCoversTheAPI fails for a new method until it has a command, and the tour runs that.
func TestTheCommandLineCoversTheAPI(t *testing.T) {
	t.Parallel()
	tr := newTour(t)
	tr.applyFiles()
	tr.keepRecords()
	tr.moveAThread(tr.workWithAThread())
	tr.operate()
	eachMethod(func(method protoreflect.MethodDescriptor) {
		if _, called := tr.called.Load("/" + string(method.Parent().FullName()) + "/" + string(method.Name())); !called {
			t.Errorf("no command of the tour calls %s", method.FullName())
		}
	})
}

func eachMethod(visit func(protoreflect.MethodDescriptor)) {
	protoregistry.GlobalFiles.RangeFilesByPackage("spindle.v1", func(file protoreflect.FileDescriptor) bool {
		for i := range file.Services().Len() {
			for j := range file.Services().Get(i).Methods().Len() {
				visit(file.Services().Get(i).Methods().Get(j))
			}
		}
		return true
	})
}

func (tr *tour) applyFiles() {
	actions := func(line string) string { return tr.json(line).Get("records.#.[name,action,keys]").Raw }
	tr.Write("work/deploy/agents.toml", "\ufeff[agents.fixer]\r\ninstructions = 'Fix it.'\r\n[config]\r\nlimits.max_steps = 50\r\n")
	tr.Write("work/deploy/tenants.toml", "[tenants.search]\nquotas.running_turns = 20\n[tenants.bare]\n")
	tr.Write("work/deploy/typo.toml", "[agents.other]\n\ncolour = 'x'\n")
	tr.refuses("typo.toml:3: agents.other.colour", "apply deploy")
	must(tr.t, os.Remove(tr.Path("work/deploy/typo.toml")))
	tr.refuses("both deploy/agents.toml and", "apply deploy deploy/agents.toml")
	planned, applied, again := actions("apply deploy --dry-run"), actions("apply deploy"), actions("apply deploy")
	if want := `[["search","create",""],["bare","create",""],["","update","limits.max_steps"],["fixer","create",""]]`; planned != want || applied != want || strings.Count(again, "none") != 4 {
		tr.t.Errorf("planned %s, applied %s, and then %s", planned, applied, again)
	}
	tr.Write("work/deploy/tenants.toml", "[tenants.search]\nbudget.usd = 500\n")
	tr.says("update  quotas.running_turns budget.usd", "apply deploy/tenants.toml")
	tr.says("usd = 500", "tenant get search")
	tr.says("fixer\n", "__complete agent get ?", "")
}

func (tr *tour) keepRecords() {
	tr.Write("work/review/SKILL.md", "---\nname: review\ndescription: Reviews.\n---\n")
	tr.Write("work/kit/.codex-plugin/plugin.json", `{"name": "kit"}`)
	tr.Write("work/issuer.toml", "url = 'http://"+takenAddress(tr.t)+"'\naudiences = ['spindle']\n")
	tr.each(tr.Write("value", "a-secret-value"), "agent list", "agent list fixer", "agent get fixer", "config get", "rules list", "hook list", "models", "whoami",
		"skill put review", "skill list", "skill get review", "skill delete review", "plugin install kit", "plugin show kit", "plugin uninstall kit",
		"secret put TOKEN --host example.com --from-file ?", "secret list", "secret keys", "secret reencrypt", "secret delete TOKEN",
		"key create ci", "key get ci", "key update ci --expires 1d", "key revoke ci", "issuer list", "mcp connectors", "memory list", "memory reset -")
	for _, line := range []string{"issuer get none", "issuer delete none", "memory get ?", "memory delete ?"} {
		tr.refuses("not found", strings.ReplaceAll(line, "?", "00000000-0000-4000-8000-000000000000"))
	}
	tr.refuses("spec.url", "issuer put company issuer.toml")

	receiver := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer receiver.Close()
	tr.says("whsec_", "webhook put ci ?", receiver.URL)
	tr.says("stored ci for turn.ended", "webhook put ci ? --event turn.ended", receiver.URL)
	tr.says("HTTP 200", "webhook ping ci")
	tr.each("ci", "webhook list", "webhook deliveries ?", "webhook retry ?", "webhook delete ?")
}

func (tr *tour) workWithAThread() (thread string) {
	tr.Write("tree/kept", "kept\n")
	thread = tr.text("thread create --upload ../tree --agent fixer --key pull/7 --label team=core --file ? --ask-for-approval untrusted ?", tr.Write("note", "attached"), "seq 60000 >long")
	var question string
	eventually(tr.t, "the question", func() bool {
		question = tr.json("inbox").Get("threads.0.questions.0.id").Str
		return question != ""
	})
	tr.refuses("a turn is running", "export ? early.zip", thread)
	tr.refuses("--if-busy queue", "thread send ? more --if-busy refuse", thread)
	tr.text("answer ? ? --decision accept", thread, question)
	turn := tr.json("thread follow ?", thread).Get("turn_ended")
	tr.says("+60000", "thread blob ? ?", thread, turn.Get("diffs.0.sha256").Str)
	tr.says("+60000", "thread patch ?", thread)
	tr.says("kept\nlong", "thread inspect ? ls", thread)
	tr.says("team=core", "thread list --label team=core")
	tr.says("seq 60000", "thread items ?", thread)
	tr.says(thread+"\tseq 60000", "__complete thread get ?", "")
	tr.each(thread, "thread get ?", "thread turns ?", "thread turn ?", "thread processes ?", "thread stop-processes ?", "thread interrupt ?", "thread rename ? counting",
		"explain ?", "waterfall ?", "usage --thread ?", "subagents ?", "signal ? ci", "skill list ?", "mcp list ?", "mcp reset ?", "goal clear ?", "fact list ?",
		"secret put OWN --host example.com --thread ? --from-file ../value", "secret list --thread ?", "secret delete OWN --thread ?")
	tr.refuses("no goal", "goal pause ?", thread)
	tr.refuses("none", "mcp call ? none tool", thread)
	tr.refuses("none", "mcp read ? none uri", thread)
	eventually(tr.t, "the fact", func() bool { return tr.Run("fact", "get", turn.Get("id").Str).Code == 0 })
	tr.each(tr.text("thread fork ?", thread), "thread revert ? "+turn.Get("id").Str, "thread archive ?", "thread restore ?", "thread delete ?")

	tr.each("shared", "environment create ? --upload ../tree", "environment list", "environment get ?")
	tr.says("kept", "environment cat shared kept")
	tr.json("environment delete shared")
	return thread
}

func (tr *tour) moveAThread(thread string) {
	tr.says("1 turn and 1 workspace", "export ? thread.zip", thread)
	tr.refuses("is there already", "export ? thread.zip", thread)
	tr.refuses(`has the key "pull/7"`, "import thread.zip")

	operator := tr.Env["SPINDLE_TOKEN"]
	defer func() { tr.Env["SPINDLE_TOKEN"] = operator }()
	tr.Env["SPINDLE_TOKEN"] = tr.text("key create mover --tenant bare")
	whole := tr.Read("work/thread.zip")
	tr.refuses("not a whole file", "import ?", tr.Write("cut.zip", whole[:len(whole)-1]))
	tr.refuses("not a whole file", "import ../note")
	tr.refuses("agent fixer not found", "import thread.zip")
	if listed := tr.json("thread list").Get("threads"); listed.Raw != "[]" {
		tr.t.Errorf("the failures have left %s", listed.Raw)
	}
	moved := tr.text("import thread.zip --agent=")
	tr.says("counting", "thread list --label team=core")
	tr.text("thread send ? recall", moved)
	tr.says("I remember.", "thread follow ?", moved)
	tr.text("thread send ? --command ?", moved, "echo $(cat /inputs/*/note kept; tail -1 long)")
	tr.says("attachedkept 60000", "thread follow ?", moved)
	tr.Cwd = tr.Path("tree")
	if tr.json("thread apply ?", moved); !strings.HasSuffix(tr.Read("tree/long"), "\n60000\n") {
		tr.t.Error("the changes from before the import were not applied")
	}
}

func (tr *tour) operate() {
	executor := tr.json("node list").Get(`members.#(role=="MEMBER_ROLE_EXECUTOR").id`).Str
	tr.each(executor, "node drain ?", "node resume ?", "stats", "stuck", "usage", "audit", "agent delete fixer",
		"tenant list", "tenant pause search", "tenant resume search", "tenant delete search --yes")
}
