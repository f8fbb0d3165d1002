package config_test

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"
	"google.golang.org/protobuf/testing/protocmp"
	"pgregory.net/rapid"

	"github.com/spindle/spindle/internal/config"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1") // The command line overrides it.
	for variable := range strings.FieldsSeq("OPENAI_BASE_URL OPENAI_API_KEY ANTHROPIC_BASE_URL ANTHROPIC_API_KEY OLLAMA_HOST OPENROUTER_BASE_URL") {
		os.Unsetenv(variable)
	}
	os.Exit(m.Run())
}

func write(t *testing.T, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "config.toml")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func load(t *testing.T, content string) (config.File, []string) {
	t.Helper()
	file, warnings, err := config.Load(write(t, content))
	if err != nil {
		t.Fatal(err)
	}
	return file, warnings
}

func TestDefaults(t *testing.T) {
	file, warnings, err := config.Load("")
	want := config.File{Model: "gpt-6.3-astra", ModelProvider: "openai", Policy: &spindlev1.Policy{Settings: &spindlev1.Settings{}}, Providers: map[string]config.Provider{
		"openai": {
			Name: "OpenAI", BaseURL: "https://api.openai.com/v1", WireAPI: "responses", EnvKey: "OPENAI_API_KEY",
			WebSockets: true, RemoteCompaction: true, RefreshModels: true, WebSearch: true, ImageModel: "gpt-image-2",
		},
		"anthropic":  {Name: "Anthropic", BaseURL: "https://api.anthropic.com/v1", WireAPI: "messages", EnvKey: "ANTHROPIC_API_KEY", RefreshModels: true, WebSearch: true},
		"ollama":     {Name: "Ollama", BaseURL: "http://localhost:11434/v1", WireAPI: "chat", RefreshModels: true},
		"openrouter": {Name: "OpenRouter", BaseURL: "https://openrouter.ai/api/v1", WireAPI: "chat", EnvKey: "OPENROUTER_API_KEY", Gateway: true, RefreshModels: true},
		"scripted":   {WireAPI: "scripted"},
	}}
	if diff := cmp.Diff(want, file, protocmp.Transform()); diff != "" || err != nil || warnings != nil {
		t.Fatal(diff, warnings, err)
	}
}

const gateway = `model = "m"
model_provider = "gw"
model_reasoning_effort = "high"
[model_providers.gw]
name = "Passerelle à nous"
base_url = "https://gw.example/v1"
env_key = "GW_KEY"
request_max_retries = 0
stream_max_retries = 9
stream_idle_timeout_ms = 1500
http_headers = { X-A = "a" }
env_http_headers = { X-B = "B" }
query_params.api-version = "1"
key_header = "api-key"
supports_websockets = true
remote_compaction = true
refresh_models = false
on_cut_prompt = "ignore"
[model_providers.gw.models."a/b"]
display_name = "B"
context_window = 9000
auto_compact_token_limit = 8000
max_output_tokens = 2000
reasoning_efforts = ["low"]
default_reasoning_effort = "low"
accepts_images = false
freeform_tools = true
parallel_tool_calls = false
responses_lite = true
hidden = true
fallback_provider = "ollama"
fallback_model = "c"
prices = { input = 1, cached_input = 0.1, output = 2.5 }
`

func TestEveryKeyInEveryEncoding(t *testing.T) {
	crlf := strings.ReplaceAll(gateway, "\n", "\r\n")
	little, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(crlf)
	big, _ := unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewEncoder().String(crlf)
	want := config.Provider{
		Name: "Passerelle à nous", BaseURL: "https://gw.example/v1", WireAPI: "responses", EnvKey: "GW_KEY",
		RequestMaxRetries: new(0), StreamMaxRetries: new(9), StreamIdleTimeout: 1500 * time.Millisecond,
		HTTPHeaders: map[string]string{"X-A": "a"}, EnvHTTPHeaders: map[string]string{"X-B": "B"},
		QueryParams: map[string]string{"api-version": "1"},
		Gateway:     true, KeyHeader: "api-key", WebSockets: true, RemoteCompaction: true, OnCutPrompt: "ignore",
		Models: map[string]config.Model{"a/b": {
			DisplayName: "B", ContextWindow: 9000, AutoCompactTokens: 8000, MaxOutputTokens: 2000,
			ReasoningEfforts: []string{"low"}, DefaultReasoningEffort: "low", FallbackProvider: "ollama", FallbackModel: "c",
			AcceptsImages: new(false), FreeformTools: new(true), ParallelToolCalls: new(false), ResponsesLite: new(true), Hidden: new(true),
			Prices: &config.Prices{Input: 1, CachedInput: new(0.1), Output: 2.5},
		}},
	}
	for name, content := range map[string]string{"plain": gateway, "BOM": "\uFEFF" + crlf, "UTF-16LE": little, "UTF-16BE": big} {
		file, warnings := load(t, content)
		if diff := cmp.Diff(want, file.Providers[file.ModelProvider]); diff != "" || warnings != nil || file.Model != "m" || file.Policy.GetSettings().GetReasoningEffort() != "high" {
			t.Error(name, diff, warnings, file)
		}
	}
}

func TestACodexFileLoadsWithWarnings(t *testing.T) {
	file, warnings := load(t, `approval_policy = "never"
notify = ["say", { x = 1 }]
[apps.docs]
enabled = true
[profiles.fast]
personality = 4
[projects."/home/me/a.b"]
trust_level = "trusted"
[[hooks.Stop]]
[[hooks.Stop.hooks]]
when = 2024-01-01
[model_providers.old]
wire_api = "gemini"
base_url = "http://old.example/v1"
[model_providers.openai]
requires_openai_auth = true
[model_providers.bedrock.aws]
region = "x"
`)
	want := []string{
		":13: model_providers.old.wire_api ", ":16: model_providers.openai.requires_openai_auth ", ":17: model_providers.bedrock.base_url ",
		":2: notify ", "(apps.docs)", `(projects."/home/me/a.b")`, ":6: profiles.fast.personality ", ":10: hooks.Stop[1].hooks[1].type ",
	}
	if len(warnings) != len(want) {
		t.Fatalf("warnings: %q", warnings)
	}
	for i, warning := range warnings {
		if !strings.Contains(warning, want[i]) {
			t.Errorf("warning %q lacks %q", warning, want[i])
		}
	}
	if len(file.Providers) != 5 || file.Providers["openai"].EnvKey != "OPENAI_API_KEY" {
		t.Errorf("providers: %v", file.Providers)
	}
}

func TestAnyUnknownKeyGivesOneWarning(t *testing.T) {
	path := write(t, "")
	rapid.Check(t, func(t *rapid.T) {
		table := rapid.SampledFrom([]string{"", "[model_providers.openai]", "[model_providers.scripted]"}).Draw(t, "table")
		key := rapid.StringMatching(`x[a-z]{0,4}(\.[a-z]{1,3}){0,20}`).Draw(t, "key")
		value := rapid.SampledFrom([]string{`"s"`, "1", "nan", "true", "07:00:00", "[]", `[[1], {a.b = [{c = 1}]}]`, "{}"}).Draw(t, "value")
		if err := os.WriteFile(path, fmt.Appendf(nil, "%s\n%s = %s", table, key, value), 0o600); err != nil {
			t.Fatal(err)
		}
		_, warnings, err := config.Load(path)
		name, _, _ := strings.Cut(key, ".")
		if err != nil || len(warnings) != 1 || !strings.Contains(warnings[0], name+" is ignored") || !strings.HasPrefix(warnings[0], path+":2: ") {
			t.Fatal(warnings, err)
		}
	})
}

func TestMistakesNameTheirLine(t *testing.T) {
	for content, want := range map[string]string{ //nolint:gosec // The secrets are made up.
		"\nmodel = gpt":                                                                       ":2: not valid TOML",
		"model = 'a'\nmodel = 'b'":                                                            ":2: not valid TOML",
		`x = "C:\Users\me"`:                                                                   "single quotes",
		"\n\nmodel = 5":                                                                       ":3: model must be text",
		"model_providers = 1":                                                                 ":1: model_providers must be a table",
		"[[model_providers.a]]":                                                               ":1: model_providers.a must be a table",
		"\nmodel_provider = 'nope'":                                                           `:2: model_provider is "nope", which is not defined`,
		"openai_base_url = 'localhost'":                                                       ":1: openai_base_url must be an http or https URL",
		"[model_providers.a]\nbase_url = 'localhost:80/v1'":                                   ":2: model_providers.a.base_url must be",
		"model_provider = 'a'\n[model_providers.a]":                                           ":2: model_providers.a.base_url is missing",
		"model_provider = 'a'\nmodel_providers.a.wire_api = 'x'":                              ":2: model_providers.a.wire_api is not supported",
		"[model_providers]\nopenai = { request_max_retries = -1 }":                            ":2: model_providers.openai.request_max_retries must be from 0 to 100",
		"[model_providers.openai]\nenv_key = 'sk-secret'":                                     ":2: model_providers.openai.env_key must be the name",
		"[model_providers.openai.http_headers]\n'a b' = 'sk-secret'":                          `:2: model_providers.openai.http_headers."a b" is not a legal name`,
		"[model_providers.openai.http_headers]\na = \"sk-secret\\nb\"":                        ":2: model_providers.openai.http_headers.a must be one line",
		"[model_providers.openai]\nenv_key = 'A'\nkey_file = 'b'":                             ":3: model_providers.openai.key_file cannot be used with env_key",
		"model_providers.openai.key_command = 'echo sk-secret'":                               "key_command must be a list",
		"model_providers.openai.key_command = []":                                             "key_command must name a program",
		"model_providers.openai.attestation_command = ['']":                                   "attestation_command must name a program",
		"model_providers.ollama.on_cut_prompt = 'x'":                                          `on_cut_prompt must be "fail"`,
		"[model_providers.ollama.models.m]\ncontext_window = 32":                              ":2: model_providers.ollama.models.m.context_window must be from 1024",
		"model_providers.ollama.models.m.prices.input = 1":                                    "prices.output is missing",
		"model_providers.ollama.models.m.prices.input = nan":                                  "prices.input must be from 0 to 100000",
		"model_providers.ollama.models.m.fallback_provider = 'x'":                             "fallback_model is missing",
		"model_providers.ollama.models.m = { fallback_provider = 'x', fallback_model = 'y' }": `fallback_provider is "x", which is not defined`,
		strings.Repeat("#", 5<<20):                                                            "larger than the limit",
	} {
		path := write(t, content)
		_, _, err := config.Load(path)
		if got := fmt.Sprint(err); !strings.HasPrefix(got, path) || !strings.Contains(got, want) || strings.Contains(got, "\n") || strings.Contains(got, "sk-secret") {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestOpenAIsAddress(t *testing.T) {
	t.Setenv("OPENAI_BASE_URL", "http://variable.example/v1")
	for content, want := range map[string]string{
		"":                                       "http://variable.example/v1",
		"openai_base_url = 'http://key.example'": "http://key.example",
		"model_providers.openai.base_url = 'http://table.example'": "http://table.example",
	} {
		if file, _ := load(t, content); file.Providers["openai"].BaseURL != want {
			t.Errorf("%q: got %v, want %s", content, file.Providers["openai"], want)
		}
	}
	t.Setenv("OPENAI_BASE_URL", "nonsense")
	if _, _, err := config.Load(""); !strings.Contains(fmt.Sprint(err), "OPENAI_BASE_URL must be") {
		t.Errorf("got %v", err)
	}
	if file, warnings := load(t, "model_provider = 'scripted'"); len(warnings) != 1 || len(file.Providers) != 4 {
		t.Errorf("got %v, %q", file, warnings)
	}
}

func TestAScriptIsBesideTheFile(t *testing.T) {
	path := write(t, "model_provider = 's'\n[model_providers.s]\nwire_api = 'scripted'\nscript = 'a/b.toml'")
	file, _, err := config.Load(path)
	if err != nil || file.Model != "scripted" || file.Providers["s"].Script != filepath.Join(filepath.Dir(path), "a/b.toml") {
		t.Fatal(file, err)
	}
	if err := file.CheckKey(func(string) string { return "" }); err != nil {
		t.Errorf("a script needs no key, but: %v", err)
	}
}

func TestCheckKey(t *testing.T) {
	file, _ := load(t, gateway)
	for key, want := range map[string]string{"k\n": "<nil>", " ": "GW_KEY is not set", "a\nb": "GW_KEY has a line break"} {
		if got := fmt.Sprint(file.CheckKey(func(string) string { return key })); !strings.HasPrefix(got, want) {
			t.Errorf("key %q: got %q, want %q", key, got, want)
		}
	}
}
