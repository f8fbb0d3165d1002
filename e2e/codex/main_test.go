// Package codex_test drives the spindle binary through its Codex gateway: with
// a client of the protocol, and with the stock clients. Every message that the
// gateway sends is checked against the schema that the stock client generates.
package codex_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/spindle/spindle/e2e/rig"
	"github.com/spindle/spindle/internal/scripted"
)

// stockClient is the path of Codex's binary.
var stockClient string

func TestMain(m *testing.M) {
	if err := prepare(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(rig.Main(m.Run))
}

func prepare() (err error) {
	// The binary itself needs no Node on a test user's bare PATH.
	found, _ := filepath.Glob("../node_modules/@openai/codex-linux-*/vendor/*/bin/codex")
	if len(found) == 0 {
		return fmt.Errorf("the stock client is missing: run %q in e2e/", "npm ci")
	}
	if stockClient, err = filepath.Abs(found[0]); err != nil {
		return err
	}
	return loadSchema()
}

// quietConfig keeps the stock client from calling anyone but the gateway, as far as its settings go.
const quietConfig = `check_for_update_on_startup = false
model_provider = "nobody"
model_providers.nobody = { name = "nobody", base_url = "%s/v1" }
analytics.enabled = false
feedback.enabled = false
otel = { exporter = "none", trace_exporter = "none", metrics_exporter = "none" }

[features]
apps = false
plugins = false
remote_plugin = false
daemon_auto_start = false
daemon_updates = false
in_app_updates = false

[tui]
animations = false
show_tooltips = false
collapse_turn_details = false
disable_paste_burst = true
`

// isolate gives the stock client a scratch home, and a proxy that refuses what it fetches whatever its settings.
func isolate(home string) (env map[string]string, stop func(), err error) {
	refuser := httptest.NewServer(http.NotFoundHandler())
	env = map[string]string{
		"CODEX_HOME": home, "HTTP_PROXY": refuser.URL, "HTTPS_PROXY": refuser.URL, "ALL_PROXY": refuser.URL, "NO_PROXY": "127.0.0.1",
	}
	return env, refuser.Close, os.WriteFile(filepath.Join(home, "config.toml"), fmt.Appendf(nil, quietConfig, refuser.URL), 0o600)
}

// A world is a running Spindle, whose allowed folder is a repository with a.txt in it.
type world struct {
	*rig.User
	t   *testing.T
	dev *rig.Dev

	requests scripted.Recorder
	scripts  sync.Map
}

func newWorld(t *testing.T) *world {
	t.Helper()
	w := newStoppedWorld(t)
	w.dev = w.Dev("--allow-dir", w.Cwd)
	return w
}

func newStoppedWorld(t *testing.T) *world {
	t.Helper()
	t.Parallel()
	w := &world{User: rig.NewUser(t), t: t}
	w.UseModel(&scripted.Server{Respond: w.respond, Recorder: &w.requests})
	w.Write("home/.config/spindle/config.toml", `model = "gpt-5.5"`) // The scripts call tools directly.
	w.Write("work/a.txt", "one\n")
	w.Commit()
	return w
}

// script gives the model its steps for a prompt. After them it reports the last output. Other prompts it repeats.
func (w *world) script(prompt string, steps ...scripted.Reply) { w.scripts.Store(prompt, steps) }

func (w *world) respond(r *scripted.Request) scripted.Reply {
	if r.Field("text").Get("format.schema.properties.title").Exists() {
		return scripted.Reply{scripted.Text(`{"title":"Scripted title"}`)}
	}
	if r.Header.Get("X-Openai-Subagent") == "guardian" {
		return scripted.Reply{scripted.Text(`{"outcome": "allow", "risk_level": "low", "user_authorization": "high", "rationale": "Fine."}`)}
	}
	stored, _ := w.scripts.Load(r.UserText())
	steps, scriptedFor := stored.([]scripted.Reply)
	switch {
	case !scriptedFor:
		firstLine, _, _ := strings.Cut(r.UserText(), "\n")
		return scripted.Reply{scripted.Text("Heard: " + firstLine)}
	case r.Step() < len(steps):
		return steps[r.Step()]
	default:
		return scripted.Reply{scripted.Text("Result: " + r.LastOutput())}
	}
}

// lastRequest returns the model's last request for a prompt.
func (w *world) lastRequest(prompt string) (last *scripted.Request) {
	w.t.Helper()
	for _, request := range w.requests.Requests() {
		if request.UserText() == prompt {
			last = request
		}
	}
	if last == nil {
		w.t.Fatalf("the model was never sent %q", prompt)
	}
	return last
}

func (w *world) exists(name string) bool {
	_, err := os.Stat(w.Path(name))
	return err == nil
}

// escalated asks for a command to have more than the sandbox allows.
func escalated(command string) scripted.Reply {
	return scripted.Reply{scripted.Call("exec_command", object{
		"cmd": command, "login": false, "sandbox_permissions": "require_escalated", "justification": "It needs to write.",
	})}
}

const changeA = "*** Begin Patch\n*** Update File: a.txt\n@@\n-one\n+two\n*** Add File: b.txt\n+new\n*** End Patch\n"

var askColour = scripted.Reply{scripted.Call("request_user_input", object{"questions": []object{{
	"id": "colour", "header": "Colour", "question": "Which colour?",
	"options": []object{{"label": "Red", "description": "Warm."}, {"label": "Blue", "description": "Cold."}},
}}})}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s is %v, want %v", what, got, want)
	}
}

func contains(t *testing.T, what, got, want string) {
	t.Helper()
	if !strings.Contains(got, want) {
		t.Errorf("%s lacks %q: %s", what, want, got)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
