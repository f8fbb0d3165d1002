// Package console_test drives the console in Chromium, against the built binary.
package console_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/spindle/spindle/client"
	"github.com/spindle/spindle/e2e/issuer"
	"github.com/spindle/spindle/e2e/rig"
	"github.com/spindle/spindle/internal/scripted"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

const (
	patience = 20 * time.Second
	// markup leaves any element, attribute or string that it is put in unescaped.
	markup = `"'></textarea></title></pre><marquee><img src=x onerror=alert(1)></marquee>{{.}}`

	viewer   = spindlev1.AccessRole_ACCESS_ROLE_VIEWER
	approver = spindlev1.AccessRole_ACCESS_ROLE_APPROVER
	admin    = spindlev1.AccessRole_ACCESS_ROLE_ADMIN
)

type (
	reply = scripted.Reply
	args  = map[string]any
)

func TestMain(m *testing.M) { os.Exit(rig.Main(m.Run)) }

// A world is one cluster, one provider and one browser.
type world struct {
	user     *rig.User
	dev      *rig.Dev
	provider *issuer.Server
	url      string
	browser  context.Context
	// scripts has the replies to each message, step by step.
	scripts sync.Map
}

func newWorld(t testing.TB) *world {
	t.Helper()
	w := &world{user: rig.NewUser(t), provider: issuer.Start(t), browser: startBrowser(t)}
	outside := http.NewServeMux()
	outside.Handle("/", &scripted.Server{Respond: w.respond, Lax: true})
	outside.HandleFunc("/v1/search", search)
	outside.HandleFunc("/v1/images/", draw)
	w.user.UseModel(outside)
	w.user.Write("home/.config/spindle/config.toml", fmt.Sprintf(`searxng_url = %q
[model_providers.openai]
image_model = "gpt-image-2"
models.'gpt-image-2'.prices = {input = 5, output = 40}
models.'gpt-6.3-astra'.prices = {input = 2, cached_input = 0.2, output = 12}
`, w.user.Env["OPENAI_BASE_URL"]))
	w.user.Env["SPINDLE_CONSOLE_CLIENT_SECRET"], w.user.Env["SPINDLE_LOG"] = "secret", "debug"
	w.dev = w.user.Dev("--allow-dir", w.user.Dir, "--console-issuer", w.provider.URL, "--console-client-id", "console")
	w.url = "http://" + w.dev.Address
	t.Cleanup(func() {
		w.dev.Signal(os.Interrupt)
		// A token begins with eyJ.
		if log := w.dev.Wait().Stderr; strings.Contains(log, w.dev.Key) || strings.Contains(log, " eyJ") || strings.Contains(log, "console failed") {
			t.Errorf("the log has a key, a token or a failure:\n%s", log)
		}
	})
	return w
}

func TestConsole(t *testing.T) {
	w := newWorld(t)
	for name, test := range map[string]func(*world, *testing.T){
		"a key signs in and out":                     (*world).signInWithKey,
		"a provider signs in":                        (*world).signInWithProvider,
		"another origin changes nothing":             (*world).crossOrigin,
		"empty pages and errors say what to do":      (*world).emptyAndWrong,
		"a thread is started, steered and rewound":   (*world).steer,
		"markup stays text everywhere":               (*world).markupStaysText,
		"questions are answered from the inbox":      (*world).answer,
		"a long transcript comes in pages":           (*world).longTranscript,
		"a turn has its waterfall and its questions": (*world).showcase,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(w, t)
		})
	}
}

// respond answers "done" to whatever has no script, or has run out of it.
func (w *world) respond(r *scripted.Request) reply {
	if r.Header.Get("X-Openai-Subagent") == "guardian" {
		return reply{scripted.Text(fmt.Sprintf(`{"outcome": "allow", "risk_level": "low", "rationale": %q}`, markup))}
	}
	message := r.UserText()
	if _, task, isMail := strings.Cut(message, "Payload:\n"); isMail {
		message = task
	}
	if script, has := w.scripts.Load(message); has && r.Step() < len(script.([]reply)) {
		return script.([]reply)[r.Step()]
	}
	return reply{scripted.Text("done")}
}

// script returns the message.
func (w *world) script(message string, replies ...reply) string {
	w.scripts.Store(message, replies)
	return message
}

// A team is a tenant of one test's own, with its admin's client and a tab that is signed in as that.
type team struct {
	*world
	tab
	name string
	api  *client.Client
}

func (w *world) newTeam(t testing.TB, name string, allowance *spindlev1.Allowance) team {
	t.Helper()
	must(w.dev.Client.Tenants.CreateTenant(t.Context(), &spindlev1.CreateTenantRequest{Name: name, Allowance: allowance}))(t)
	m := team{world: w, tab: w.newTab(t), name: name}
	key := m.key(admin)
	m.api = w.user.Connect(w.dev.Address, key)
	m.signIn(key)
	return m
}

func (m team) key(role spindlev1.AccessRole) string {
	return must(m.dev.Client.Keys.CreateKey(m.t.Context(), &spindlev1.CreateKeyRequest{Tenant: m.name, Name: "on-call", Role: role}))(m.t).GetValue()
}

func (b tab) signIn(key string) {
	b.t.Helper()
	b.open("/console/sign-in")
	b.fill("[name=key]", key)
	b.press("button", "Sign in with a key")
	b.isAt("/console/threads")
}

// start returns a new thread's id. Its model calls tools directly, unless the request says otherwise.
func (m team) start(message string, request *spindlev1.CreateThreadRequest) string {
	m.t.Helper()
	if request.GetSettings() == nil {
		request.Settings = &spindlev1.Settings{}
	}
	if request.GetSettings().GetToolMode() == spindlev1.ToolMode_TOOL_MODE_UNSPECIFIED {
		request.Settings.ToolMode = spindlev1.ToolMode_TOOL_MODE_DIRECT
	}
	if message != "" {
		request.Input = &spindlev1.Input{Text: message}
	}
	return must(m.api.Threads.CreateThread(m.t.Context(), request))(m.t).GetThread().GetId()
}

// ask runs a turn to its end.
func (m team) ask(threadID string, input *spindlev1.Input) *spindlev1.Turn {
	m.t.Helper()
	routing := must(m.api.Threads.SubmitInput(m.t.Context(), &spindlev1.SubmitInputRequest{ThreadId: threadID, Input: input, IfBusy: spindlev1.IfBusy_IF_BUSY_QUEUE}))(m.t)
	return must(m.api.Threads.GetTurn(m.t.Context(), &spindlev1.GetTurnRequest{ThreadId: threadID, TurnId: routing.GetTurnId(), Wait: durationpb.New(rig.Patience)}))(m.t)
}

// awaitFacts waits until so many of a thread's turns are in the statistics.
func (m team) awaitFacts(threadID string, count int) {
	m.t.Helper()
	ctx, cancel := context.WithTimeout(m.t.Context(), patience)
	defer cancel()
	for len(must(m.api.Facts.ListFacts(ctx, &spindlev1.ListFactsRequest{ThreadId: threadID}))(m.t).GetFacts()) < count {
		time.Sleep(20 * time.Millisecond)
	}
}

func say(text string) *spindlev1.Input { return &spindlev1.Input{Text: text} }

func threadPath(id string) string { return "/console/threads/" + id }

func unique(text string) string { return text + " " + strings.ToLower(rand.Text()[:6]) }

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func must[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		check(t, err)
		return value
	}
}

func contains(t testing.TB, got string, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(got, want) {
			t.Errorf("want %q in %.2000q", want, got)
		}
	}
}
