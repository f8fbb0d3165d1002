package sampler_test

import (
	"context"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/spindle/spindle/internal/config"
	"github.com/spindle/spindle/internal/scripted"
	samplerv1 "github.com/spindle/spindle/proto/spindle/sampler/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

func TestAConversation(t *testing.T) {
	inEveryFormat(t, func(t *testing.T, format scripted.Format) {
		model, recorder := recorded(always(
			scripted.Reasoning("hm \"é\""), scripted.TextIn(3, "so far"), scripted.CallWithID("a", "t", `{"x":1}`), scripted.CallWithID("b", "t", ""),
			scripted.Usage(scripted.Tokens{Input: 9, Cached: 4, CacheWrite: 2, Output: 3, Reasoning: 1}),
		))
		h := startIn(t, format, model)
		header := h.header("p", "gpt-5.5", function("t"))
		got := h.sample(header, saying(spindlev1.Role_ROLE_DEVELOPER, "rules"), user(words("hi"), picture(t, false)))
		if want := `think hm "é"; say so far; call a t {"x":1}; call b t {}; completed`; got.String() != want || got.deltas(spindlev1.DeltaKind_DELTA_KIND_MESSAGE) != "so far" {
			t.Fatalf("got %q: %v", got, got.events)
		}
		usage := &spindlev1.Usage{InputTokens: 9, CachedInputTokens: 4, CacheWriteInputTokens: 2, OutputTokens: 3, ReasoningOutputTokens: 1, TotalTokens: 12}
		if !proto.Equal(got.last().GetCompleted().GetUsage(), usage) {
			t.Errorf("got %v", got.last())
		}
		items := got.items()
		h.sample(extending(0, 1), append(items, answer(items[2], words("one"), picture(t, false)), answer(items[3], words("two")), user(words("more")))...)
		r := lastOf(recorder)
		const want = `developer rules; user hi 🖼; reasoning hm "é"; assistant so far; function_call a {"x":1}; function_call b {}; ` +
			`function_call_output a one 🖼; function_call_output b two; user more`
		if r.Format != format || r.Refusal != nil || history(r) != want || len(r.Tools()) != 1 || r.Instructions() != header.GetSetup().GetModel().GetInstructions() {
			t.Errorf("got %s in %s, refusal %v", history(r), r.Format, r.Refusal)
		}
	})
}

func TestFailuresInEveryFormat(t *testing.T) {
	type reply = scripted.Reply
	fail, delta := scripted.Fail, scripted.Delta("partial")
	inEveryFormat(t, func(t *testing.T, format scripted.Format) {
		for name, test := range map[string]struct {
			reply      reply
			want, says string
		}{
			"wrong key":         {reply{fail(401, "", "Bad key "+testKey)}, "PROVIDER_AUTH", "check the key in KEY"},
			"quota":             {reply{fail(429, "insufficient_quota", "Pay up.")}, "QUOTA_EXCEEDED", "Pay up."},
			"rate limit":        {reply{fail(429, "", "Try again in 2s.")}, "RATE_LIMITED retry 2s", ""},
			"overloaded":        {reply{fail(529, "", "Busy.")}, "PROVIDER_UNAVAILABLE retry", "Busy."},
			"unknown model":     {reply{fail(404, "", "model: x")}, "MODEL_NOT_FOUND", ""},
			"foreign signature": {reply{fail(400, "invalid_encrypted_content", "")}, "REQUEST_REJECTED REPAIR_DROP_OPAQUE", ""},
			"large image":       {reply{fail(400, "image_too_large", "")}, "REQUEST_REJECTED REPAIR_DROP_IMAGES", ""},
			"overload in a 200": {reply{delta, scripted.StreamError("server_is_overloaded", "Busy.")}, "PROVIDER_UNAVAILABLE retry mid-stream", "Busy."},
			"a lasting error":   {reply{delta, scripted.StreamError("invalid_prompt", "Never.")}, "REQUEST_REJECTED mid-stream", "Never."},
			"filtered":          {reply{scripted.Incomplete("content_filter")}, "CONTENT_FILTERED mid-stream", ""},
			"out of tokens":     {reply{scripted.PartialCall("t", `{"a`), scripted.Incomplete("max_output_tokens")}, "OUTPUT_LIMIT mid-stream", ""},
			"cut in text":       {reply{delta, scripted.Cut()}, "STREAM_BROKEN retry mid-stream", "before the response was complete"},
			"cut in arguments":  {reply{scripted.PartialCall("t", `{"a":1}`), scripted.Cut()}, "STREAM_BROKEN retry mid-stream", ""},
			"dropped":           {reply{delta, scripted.Drop()}, "STREAM_BROKEN retry mid-stream", ""},
			"silent":            {reply{delta, scripted.Silence()}, "STREAM_BROKEN retry mid-stream", "nothing came for 1s"},
		} {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				got := startIn(t, format, always(test.reply...), func(p *config.Provider) {
					if name == "silent" {
						p.StreamIdleTimeout = time.Second
					}
				}).ask()
				checkFailure(t, got, test.want, test.says)
				if outage := got.last().GetFailed().GetOutage(); outage != (strings.Contains(test.want, "retry") && name != "rate limit") {
					t.Errorf("outage is %v", outage)
				}
			})
		}
	})
}

func TestCallsInEveryFormat(t *testing.T) {
	call := scripted.CallWithID
	inEveryFormat(t, func(t *testing.T, format scripted.Format) {
		for want, reply := range map[string]scripted.Reply{
			`call a t {"n":1}; completed`:                   {call("a", "t", `{"n":1}`), call("a", "t", `{"n":1}`)},
			`call a t {"n":1}; call a t {"n":2}; completed`: {call("a", "t", `{"n":1}`), call("a", "t", `{"n":2}`)},
			`call  t {"n":1}; call  t {"n":2}; completed`:   {call("", "t", `{"n":1}`), call("", "t", `{"n":2}`)},
			`call a b.c {"n; completed`:                     {call("a", "b.c", `{"n`)},
			`think ; call a t {}; completed`:                {scripted.Reasoning(""), call("a", "t", ""), scripted.NoUsage()},
		} {
			if got := startIn(t, format, always(reply...)).ask(); got.String() != want {
				t.Errorf("got %q, want %q", got, want)
			}
		}
	})
}

func TestTheFirstDeltaIsNotHeldBack(t *testing.T) {
	inEveryFormat(t, func(t *testing.T, format scripted.Format) {
		release := make(chan struct{})
		h := startIn(t, format, always(scripted.Delta("a"), scripted.Hold(release), scripted.Text("b")))
		s := h.open(t.Context(), h.header("p", "gpt-5.5"), user(words("hi")))
		for got := (result{}); got.deltas(spindlev1.DeltaKind_DELTA_KIND_MESSAGE) != "a"; {
			response, err := s.Recv()
			if err != nil {
				t.Fatal(err)
			}
			got.events = response.GetEvents()
		}
		close(release)
		if got := h.finish(s); got.String() != "say ab; completed" {
			t.Errorf("got %q", got)
		}
	})
}

func TestCancellingEndsTheModelsRequest(t *testing.T) {
	inEveryFormat(t, func(t *testing.T, format scripted.Format) {
		model, recorder := recorded(always(scripted.Silence()))
		h := startIn(t, format, model)
		ctx, cancel := context.WithCancel(t.Context())
		h.open(ctx, h.header("p", "gpt-5.5"), user(words("hi")))
		request, err := recorder.Wait(ctx, 0)
		cancel()
		if err != nil {
			t.Fatal(err)
		}
		<-request.Context().Done()
	})
}

func TestOverflowHasTheProvidersFigures(t *testing.T) {
	inEveryFormat(t, func(t *testing.T, format scripted.Format) {
		model, recorder := recorded(&scripted.Server{ContextWindow: 100})
		got := startIn(t, format, model).ask()
		checkFailure(t, got, "CONTEXT_OVERFLOW", "")
		if failure := got.last().GetFailed(); failure.GetContextWindow() != 100 || failure.GetPromptTokens() != int64(lastOf(recorder).Tokens()) {
			t.Errorf("got %v", failure)
		}
	})
}

func TestOverflowInOtherServersWords(t *testing.T) {
	for _, message := range []string{
		"This model's maximum context length is 4096 tokens. However, you requested 5100 tokens (5000 in the messages, 100 in the completion).",
		"This model's maximum context length is 4096 tokens. However, your request has 5000 input tokens.",
		"The decoder prompt (length 5000) is longer than the maximum model length of 4096.",
		"request (5000 tokens) exceeds the available context size (4096 tokens), try increasing it",
		"input length and `max_tokens` exceed context limit: 5000 + 100 > 4096",
		"Input tokens exceed the configured limit of 4096 tokens. Your messages resulted in 5000 tokens.",
		"The input token count (5000) exceeds the maximum number of tokens allowed (4096).",
	} {
		got := startIn(t, scripted.Chat, always(scripted.Fail(400, "", message))).ask()
		if f := got.last().GetFailed(); got.String() != "CONTEXT_OVERFLOW" || f.GetContextWindow() != 4096 || f.GetPromptTokens() != 5000 {
			t.Errorf("got %v", f)
		}
	}
}

func TestOutputSchemas(t *testing.T) {
	const closed = `{"type":"object","properties":{"n":{"type":"integer"}},"required":["n"],"additionalProperties":false}`
	inEveryFormat(t, func(t *testing.T, format scripted.Format) {
		model, recorder := recorded(always())
		h := startIn(t, format, model)
		for _, schema := range []string{closed, `{"type":"object","description":"\"\n"}`} {
			for _, tools := range [][]*samplerv1.Tool{nil, {function("t")}} {
				header := h.header("p", "gpt-5.5", tools...)
				header.OutputSchema = []byte(schema)
				got, r := h.sample(header, user(words("hi"))), lastOf(recorder)
				if got.String() != "completed" || r.OutputSchema() != schema || r.Instructions() != header.GetSetup().GetModel().GetInstructions() {
					t.Errorf("got %v with the schema %s", got.last(), r.OutputSchema())
				}
				if enforced := r.Field("response_format").Exists(); enforced != (format == scripted.Chat && tools == nil) {
					t.Errorf("with %d tools, response_format is %v", len(tools), enforced)
				}
				if enforced := r.Field("output_config").Get("format").Exists(); enforced != (format == scripted.Messages && schema == closed) {
					t.Errorf("for %s, output_config.format is %v", schema, enforced)
				}
			}
		}
	})
}

func TestTheWrongWireAPIIsNamed(t *testing.T) {
	formats := []scripted.Format{scripted.Responses, scripted.Chat, scripted.Messages}
	for _, asked := range formats {
		for _, spoken := range slices.DeleteFunc(slices.Clone(formats), func(f scripted.Format) bool { return f == asked }) {
			checkFailure(t, startIn(t, asked, canned(spoken, scripted.Text("hi"))).ask(), "PROVIDER_UNREACHABLE", "wire_api")
		}
	}
}

func TestACutPromptIsNoticed(t *testing.T) {
	long, short := words(strings.Repeat("word ", 20_000)), words(strings.Repeat("word ", 1500))
	call := calling("a", "{}", false)
	step := []*samplerv1.Item{user(long), call, answer(call, short)}
	ask := func(format scripted.Format, policy string, usage scripted.Tokens, items ...*samplerv1.Item) result {
		h := startIn(t, format, always(scripted.Command("rm x"), scripted.Usage(usage)), func(p *config.Provider) { p.OnCutPrompt = policy })
		return h.sample(h.header("p", "qwen3:8b"), items...)
	}
	cut := scripted.Tokens{Input: 4096}
	checkFailure(t, ask(scripted.Chat, "", cut, user(long)), "REQUEST_REJECTED mid-stream", "OLLAMA_CONTEXT_LENGTH")
	checkFailure(t, ask(scripted.Chat, "", cut, step...), "REQUEST_REJECTED mid-stream", `[model_providers.p.models."qwen3:8b"]`)
	if got := ask(scripted.Chat, "", cut, step...).last(); !got.GetFailed().GetPromptCut() {
		t.Errorf("got %v", got)
	}
	for _, got := range []result{ask(scripted.Responses, "", cut, step...), ask(scripted.Chat, config.CutWarns, cut, step...)} {
		if !strings.Contains(got.last().GetCompleted().GetWarning(), "OLLAMA_CONTEXT_LENGTH") {
			t.Errorf("got %v", got.last())
		}
	}
	for name, got := range map[string]result{
		"ignored":                   ask(scripted.Chat, config.CutIgnored, cut, step...),
		"counted in full":           ask(scripted.Chat, "", scripted.Tokens{Input: 23_000}, step...),
		"cached, within the input":  ask(scripted.Messages, "", scripted.Tokens{Input: 23_000, Cached: 19_000}, step...),
		"cached, beside the input":  ask(scripted.Chat, "", scripted.Tokens{Input: 4096, Cached: 19_000}, step...),
		"cached, and not mentioned": ask(scripted.Chat, "", scripted.Tokens{Input: 1600}, step...),
		"long tokens":               ask(scripted.Chat, "", cut, user(words(strings.Repeat("=-=-      \n", 20_000)+"x"))),
	} {
		if completed := got.last().GetCompleted(); completed == nil || completed.GetWarning() != "" {
			t.Errorf("%s: got %v", name, got.last())
		}
	}
}

func TestOllamasEarlierCountsShowACutSooner(t *testing.T) {
	model := always()
	model.CutAt = 4096
	server := httptest.NewServer(model)
	t.Cleanup(server.Close)
	h := startWith(t, map[string]config.Provider{config.Ollama: scripted.Chat.Provider(server.URL)})
	if got := h.sample(h.header(config.Ollama, "m"), user(words(strings.Repeat("x", 9000)))); got.String() != "completed" {
		t.Fatal(got.last())
	}
	reply := saying(spindlev1.Role_ROLE_ASSISTANT, strings.Repeat("word ", 1500))
	h.sample(extending(0, 1), reply, user(words("more")))
	checkFailure(t, h.sample(extending(1, 2), saying(spindlev1.Role_ROLE_ASSISTANT, "ok"), user(words("more"))), "REQUEST_REJECTED mid-stream", "read only 4096")
}

func TestRemoteCompaction(t *testing.T) {
	inEveryFormat(t, func(t *testing.T, format scripted.Format) {
		model, recorder := recorded(&scripted.Server{Respond: func(r *scripted.Request) scripted.Reply {
			if r.Compacts() && r.UserText() == "hi" {
				return scripted.Reply{scripted.Text("Compacting."), scripted.Compaction("all so far")}
			}
			return scripted.Reply{scripted.Text("ok")}
		}})
		h := startIn(t, format, model, func(p *config.Provider) { p.RemoteCompaction = format.IsResponses() })
		h.ask()
		compact := extending(0, 0)
		compact.Compact = true
		if !format.IsResponses() {
			if _, err := h.open(t.Context(), compact).Recv(); status.Code(err) != codes.InvalidArgument {
				t.Errorf("got %v", err)
			}
			return
		}
		got := h.sample(compact)
		if got.String() != "compaction; completed" || len(got.events) != 2 {
			t.Fatal(got.events)
		}
		if h.sample(extending(0, 0)); lastOf(recorder).Compacts() {
			t.Error("the trigger stayed in the prompt")
		}
		for provider, want := range map[string]string{"p": "user bye; compaction all so far", "other": "user bye; developer [Earlier history"} {
			h.sample(h.header(provider, "gpt-5.5"), user(words("bye")), got.items()[0])
			if r := lastOf(recorder); r.Refusal != nil || !strings.HasPrefix(history(r), want) {
				t.Errorf("%s got %s (%v)", provider, history(r), r.Refusal)
			}
		}
		header := h.header("p", "gpt-5.5")
		header.Compact = true
		checkFailure(t, h.sample(header, user(words("bye"))), "REQUEST_REJECTED mid-stream", "remote_compaction")
	})
}
