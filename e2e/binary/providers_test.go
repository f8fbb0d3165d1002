package binary_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/spindle/spindle/e2e/rig"
	"github.com/spindle/spindle/internal/config"
	"github.com/spindle/spindle/internal/scripted"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

const greeting = "*** Begin Patch\n*** Add File: hello.txt\n+hello\n*** End Patch"

// greeter is a model that thinks and writes a file, and then says "Done."
func greeter() *scripted.Server {
	return &scripted.Server{Recorder: new(scripted.Recorder), Respond: func(r *scripted.Request) scripted.Reply {
		if r.Step() == 0 {
			return scripted.Reply{scripted.Reasoning("hm"), scripted.Patch(greeting)}
		}
		return scripted.Reply{scripted.Text("Done.")}
	}}
}

// useAs gives the user one address for every built-in provider, and no key.
func useAs(user *rig.User, address string) {
	delete(user.Env, "OPENAI_API_KEY")
	maps.Copy(user.Env, map[string]string{
		"OPENAI_BASE_URL": address + "/v1", "OPENROUTER_BASE_URL": address + "/v1", "ANTHROPIC_BASE_URL": address, "OLLAMA_HOST": strings.TrimPrefix(address, "http://"),
	})
}

func newUserOf(t *testing.T, model *scripted.Server) *rig.User {
	t.Helper()
	user := rig.NewUser(t)
	user.UseModel(model)
	useAs(user, strings.TrimSuffix(user.Env["OPENAI_BASE_URL"], "/v1"))
	return user
}

func TestProvidersThatNeedNoConfiguration(t *testing.T) {
	t.Parallel()
	for _, test := range []struct{ key, flags, want string }{
		{"ANTHROPIC_API_KEY", "", "messages " + config.DefaultClaudeModel},
		{"NO_KEY", "--model ollama/qwen3:8b", "chat qwen3:8b"},
		{"OPENROUTER_API_KEY", "--model openrouter/qwen/qwen3", "chat qwen/qwen3"},
	} {
		t.Run(test.key, func(t *testing.T) {
			t.Parallel()
			model := greeter()
			user := newUserOf(t, model)
			user.Env[test.key] = "test-key"
			expect(t, user.Run(strings.Fields("run "+test.flags+" greet")...), 0, "Done.")
			request := model.Recorder.Requests()[0]
			if got := fmt.Sprint(request.Format, " ", request.Field("model")); got != test.want || user.Read("work/hello.txt") != "hello\n" {
				t.Errorf("got %s", got)
			}
		})
	}
}

func TestAServerThatCutsThePromptIsNamed(t *testing.T) {
	t.Parallel()
	model := greeter()
	model.CutAt = 2050
	user := newUserOf(t, model)
	result := user.Run("run", "--model", "ollama/qwen3", strings.Repeat("many words ", 4000))
	expectOneLine(t, result, 1, "read only 2050 tokens", "OLLAMA_CONTEXT_LENGTH")
	expectEmpty(t, user.Cwd)
}

func TestAThreadChangesProviderBetweenTurns(t *testing.T) {
	t.Parallel()
	model := greeter()
	user := newUserOf(t, model)
	user.Env["OPENAI_API_KEY"], user.Env["ANTHROPIC_API_KEY"] = "test-key", "test-key"
	api := user.Connect(oneProcess(t, user, user.Cwd, user.Mkdir("cache")), user.Key())
	created, err := api.Threads.CreateThread(t.Context(), &spindlev1.CreateThreadRequest{})
	must(t, err)
	id := created.GetThread().GetId()
	for _, settings := range []*spindlev1.Settings{{}, {ModelProvider: "anthropic", Model: config.DefaultClaudeModel}, {Model: "ollama/qwen3"}, {}} {
		routing, err := api.Threads.SubmitInput(t.Context(), &spindlev1.SubmitInputRequest{ThreadId: id, Input: &spindlev1.Input{Text: "greet", Settings: settings}})
		must(t, err)
		turn, err := api.Threads.GetTurn(t.Context(), &spindlev1.GetTurnRequest{ThreadId: id, TurnId: routing.GetTurnId(), Wait: durationpb.New(rig.Patience)})
		if must(t, err); turn.GetAnswer() != "Done." {
			t.Fatalf("with %v, the turn is %v", settings, turn)
		}
	}
	var got []string
	for _, request := range model.Recorder.Requests() {
		counts := map[string]int{}
		for _, item := range request.Input() {
			counts[item.Type]++
		}
		if request.Step() == 1 || request.Refusal != nil {
			got = append(got, fmt.Sprint(request.Format, " ", counts["reasoning"], counts["custom_tool_call"], counts["function_call"]))
		}
	}
	// Each is shown all the calls so far, and only its own reasoning.
	if want := []string{"lite 1 1 0", "messages 1 0 2", "chat 1 0 3", "lite 2 2 2"}; !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestAimockInEveryFormat(t *testing.T) {
	t.Parallel()
	arguments, err := json.Marshal(map[string]string{"input": greeting})
	must(t, err)
	fixtures := fmt.Sprintf(`{"fixtures": [
		{"match": {"userMessage": "greet", "hasToolResult": false},
		 "response": {"reasoning": "hm", "toolCalls": [{"id": "call_1", "name": "apply_patch", "arguments": %q}]}},
		{"match": {"toolCallId": "call_1", "toolResultContains": "Success"}, "response": {"content": "Done."}}]}`, arguments)
	for name, settings := range map[string]string{
		"chat":      `wire_api = "chat"`,
		"messages":  `wire_api = "messages"`,
		"websocket": `supports_websockets = true`,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			user := rig.NewUser(t)
			mock, err := url.Parse(startAimock(t, user, fixtures))
			must(t, err)
			user.UseModel(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if r.Method == http.MethodPost && name == "websocket" {
					t.Error("the sampler fell back to HTTP")
				}
				httputil.NewSingleHostReverseProxy(mock).ServeHTTP(w, r)
			}))
			address := user.Env["OPENAI_BASE_URL"]
			file := user.Write("config.toml", fmt.Sprintf("model = 'm'\nmodel_provider = 'mock'\n[model_providers.mock]\nbase_url = '%s'\n%s", address, settings))
			expect(t, user.Run("run", "--config", file, "greet"), 0, "Done.")
			if got := user.Read("work/hello.txt"); got != "hello\n" {
				t.Errorf("the file has %q", got)
			}
		})
	}
}
