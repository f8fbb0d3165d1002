package config_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/spindle/spindle/internal/config"
)

func TestAnthropicsKeyAloneSelectsIt(t *testing.T) {
	t.Setenv("ANTHROPIC_API_KEY", "a")
	if file, _ := load(t, ""); file.ModelProvider != "anthropic" || file.Model != config.DefaultClaudeModel || file.CheckKey(os.Getenv) != nil {
		t.Errorf("got %s from %s", file.Model, file.ModelProvider)
	}
	if file, _ := load(t, "model_providers.openai.key_file = 'k'"); file.ModelProvider != "openai" {
		t.Errorf("with a table for OpenAI, got %s", file.ModelProvider)
	}
	t.Setenv("OPENAI_API_KEY", "o")
	if file, _ := load(t, ""); file.ModelProvider != "openai" {
		t.Errorf("with both keys, got %s", file.ModelProvider)
	}
}

func TestAddressVariables(t *testing.T) {
	for _, test := range []struct{ id, variable, value, want string }{
		{"anthropic", "ANTHROPIC_BASE_URL", "https://a.example/", "https://a.example/v1"},
		{"anthropic", "ANTHROPIC_BASE_URL", "https://a.example/x/v1/", "https://a.example/x/v1"},
		{"ollama", "OLLAMA_HOST", "gpu.example", "http://gpu.example:11434/v1"},
		{"ollama", "OLLAMA_HOST", "[::1]:8", "http://[::1]:8/v1"},
		{"ollama", "OLLAMA_HOST", ":8", "http://localhost:8/v1"},
		{"ollama", "OLLAMA_HOST", "https://gpu.example", "https://gpu.example/v1"},
		{"ollama", "OLLAMA_HOST", "not a host", ""},
	} {
		t.Setenv(test.variable, test.value)
		if file, warnings := load(t, ""); file.Providers[test.id].BaseURL != test.want || (len(warnings) == 1) != (test.want == "") {
			t.Errorf("%s: got %q, %q", test.value, file.Providers[test.id].BaseURL, warnings)
		}
	}
}

func TestAModelsNameMayChooseItsProvider(t *testing.T) {
	file, _ := load(t, "[model_providers.lite]\nbase_url = 'http://l.example'\nmodels.'ollama/mine' = {}")
	for asked, want := range map[string]string{
		"openai gpt-5.5":                     "openai gpt-5.5",
		"openai ollama/qwen3:8b":             "ollama qwen3:8b",
		"openai ollama/hf.co/a/b":            "ollama hf.co/a/b",
		"openai ollama/":                     "openai ollama/",
		"openai anthropic/claude":            "anthropic claude",
		"openai openrouter/anthropic/claude": "openrouter anthropic/claude",
		"openai openrouter/auto":             "openrouter openrouter/auto",
		"openrouter anthropic/claude":        "openrouter anthropic/claude",
		"openrouter qwen/qwen3":              "openrouter qwen/qwen3",
		"lite openai/gpt-oss-20b":            "lite openai/gpt-oss-20b",
		"lite ollama/mine":                   "lite ollama/mine",
		"lite ollama/other":                  "ollama other",
	} {
		provider, model, _ := strings.Cut(asked, " ")
		chosen := file.Choose(provider, model)
		if again := chosen.Choose("", ""); chosen.ModelProvider+" "+chosen.Model != want || again.Model != chosen.Model {
			t.Errorf("%s: got %s %s, want %s", asked, chosen.ModelProvider, chosen.Model, want)
		}
	}
	if file, _ := load(t, "model = 'ollama/qwen3'"); file.CheckKey(os.Getenv) != nil {
		t.Error("Ollama needs no key")
	}
}

func TestKeysFromFilesAndCommands(t *testing.T) {
	path := write(t, "")
	dir := filepath.Dir(path)
	for name, content := range map[string]string{
		"windows": "\xff\xfek\x00\r\x00\n\x00", "lines": "secret\nsecret", "blank": "\n", "get": "#!/bin/sh\necho k$1",
	} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o700); err != nil {
			t.Fatal(err)
		}
	}
	if err := syscall.Mkfifo(filepath.Join(dir, "pipe"), 0o600); err != nil {
		t.Fatal(err)
	}
	for setting, want := range map[string]string{ //nolint:gosec // The secrets are made up.
		`key_file = "windows"`:         "k <nil>",
		`key_file = "lines"`:           "lines has a line break",
		`key_file = "blank"`:           "blank is empty",
		`key_file = "pipe"`:            "pipe is not a file",
		`key_file = "absent"`:          "no such file",
		`key_command = ["./get", "2"]`: "k2 <nil>",
		`key_command = ["yes"]`:        "yes failed",
		`key_command = ["sh", "-c", "echo secret; echo secret >&2; exit 3"]`: "sh failed (exit status 3)",
	} {
		if err := os.WriteFile(path, []byte("model_providers.openai."+setting), 0o600); err != nil {
			t.Fatal(err)
		}
		file, _, err := config.Load(path)
		if err != nil {
			t.Fatal(err)
		}
		got := fmt.Sprintln(file.Providers["openai"].Key(t.Context(), "openai", os.Getenv))
		if !strings.Contains(got, want) || strings.Contains(got, "secret") {
			t.Errorf("%s: got %q, want %q", setting, got, want)
		}
	}
}
