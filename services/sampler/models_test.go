package sampler_test

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/spindle/spindle/internal/config"
	"github.com/spindle/spindle/internal/manual"
	samplerv1 "github.com/spindle/spindle/proto/spindle/sampler/v1"
	"github.com/spindle/spindle/services/sampler"
)

func TestTheCatalog(t *testing.T) {
	h := start(t, always(), func(p *config.Provider) { p.RequestMaxRetries = new(0) })
	for name, want := range map[string]string{
		"gpt-5.5":            "true 272000 true false 0 5",
		"gpt-5.5-2026-04-23": "true 272000 true false 0 5",
		"llama":              "false 128000 false true 0 5",
	} {
		m := h.header("p", name).GetSetup().GetModel()
		got := fmt.Sprint(m.GetKnown(), m.GetContextWindow(), m.GetAcceptsFreeformTools(),
			strings.Contains(m.GetInstructions(), "*** Begin Patch"), m.GetRequestMaxRetries(), m.GetStreamMaxRetries())
		if got != want || m.GetName() != name || m.GetInstructions() == "" {
			t.Errorf("%s: got %s, want %s", name, got, want)
		}
	}
	list, err := h.ListModels(t.Context(), &samplerv1.ListModelsRequest{Provider: "p"})
	if err != nil || len(list.GetModels()) < 2 {
		t.Fatal(list, err)
	}
	for _, model := range list.GetModels() {
		if model.GetHidden() != regexp.MustCompile(`daybreak|auto-review`).MatchString(model.GetName()) || model.GetProvider() != "p" {
			t.Errorf("%s of %s: hidden is %v", model.GetName(), model.GetProvider(), model.GetHidden())
		}
	}
	if _, err := h.GetModel(t.Context(), &samplerv1.GetModelRequest{Provider: "nope", Model: "m"}); status.Code(err) != codes.NotFound {
		t.Errorf("an unknown provider gave %v", err)
	}
}

// documented saves a page's TOML examples under these names, and loads the first.
func documented(t *testing.T, page string, names ...string) config.File {
	t.Helper()
	read, err := manual.Read(filepath.Join("../../docs", page))
	if err != nil {
		t.Fatal(err)
	}
	dir := t.TempDir()
	blocks := read.In("toml")
	if len(blocks) != len(names) {
		t.Fatalf("%s has %d examples", page, len(blocks))
	}
	for i, name := range names {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(blocks[i].Text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	file, warnings, err := config.Load(filepath.Join(dir, names[0]))
	if err != nil || warnings != nil {
		t.Fatal(err, warnings)
	}
	return file
}

func TestTheDocumentedExamples(t *testing.T) {
	t.Setenv("OPENAI_BASE_URL", "")
	documented(t, "providers.md", "config.toml")
	documented(t, "configuration.md", "config.toml", "reviewer.toml")
	file := documented(t, "scripted-model.md", "config.toml", "rehearsal.toml")
	maps.DeleteFunc(file.Providers, func(_ string, p config.Provider) bool { return p.WireAPI != config.WireScripted })

	history := []*samplerv1.Item{user(words("Write a greeting."))}
	for _, want := range []string{
		`^think The file .*; say I will write the greeting.; call \w+ apply_patch \*\*\* Begin Patch\n`,
		`^call \w+ exec_command {"cmd":"cat hello.txt","login":false}; call \w+ update_plan {"plan":\[.*; completed$`,
		`^say hello.txt now has the greeting.; completed$`,
	} {
		h := startWith(t, file.Providers) // Each step has a new sampler, since a script keeps no state.
		got := h.sample(h.header(file.ModelProvider, file.Model), history...)
		if !regexp.MustCompile(want).MatchString(got.String()) {
			t.Fatalf("got %q (%v), want %s", got, got.last(), want)
		}
		history = append(history, got.items()...)
		for _, item := range got.items() {
			if item.GetToolCall() != nil {
				history = append(history, answer(item, words("hello, world")))
			}
		}
	}

	h := startWith(t, file.Providers)
	ask := func(provider, text string) result { return h.sample(h.header(provider, file.Model), user(words(text))) }
	checkFailure(t, ask("rehearsal", "overload"), "PROVIDER_UNAVAILABLE retry", "The model is overloaded.")
	if got := fmt.Sprint(ask("rehearsal", "hm"), "|", ask("scripted", "hm")); got != "say Ask me for a greeting.; completed|say The scripted model heard: hm; completed" {
		t.Errorf("got %q", got)
	}
	if name := h.header("rehearsal", "gpt-5.5").GetSetup().GetModel().GetDisplayName(); !strings.Contains(name, "scripted") {
		t.Errorf("the model is shown as %q", name)
	}
}

func TestAScriptFromGo(t *testing.T) {
	providers := map[string]config.Provider{"p": {WireAPI: config.WireScripted, ScriptText: "[[turn]]\nmatch = 'image'\nstep = [{ say = 'x' }]"}}
	checkFailure(t, startWith(t, providers).ask(), "REQUEST_REJECTED", `no turn that matches "hi"`)

	providers = map[string]config.Provider{"p": {WireAPI: config.WireScripted, ScriptText: "\n[[turn]]"}}
	err := sampler.Run(t.Context(), sampler.Config{Listener: listen(t), Providers: providers})
	if !strings.HasPrefix(fmt.Sprint(err), `model provider "p": script:2: `) {
		t.Errorf("got %v", err)
	}
}
