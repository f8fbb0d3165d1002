// Package vendors_test holds the wire formats against OpenAI's and Anthropic's own
// SDKs. They take long to compile, so no other package imports them.
package vendors_test

import (
	"bytes"
	"encoding/json"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/anthropics/anthropic-sdk-go/v2"
	anthropicoption "github.com/anthropics/anthropic-sdk-go/v2/option"
	"github.com/google/go-cmp/cmp"
	"github.com/openai/openai-go/v3"
	openaioption "github.com/openai/openai-go/v3/option"
	openairesponses "github.com/openai/openai-go/v3/responses"

	"github.com/spindle/spindle/internal/scripted"
	samplerv1 "github.com/spindle/spindle/proto/spindle/sampler/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/sampler/internal/chat"
	"github.com/spindle/spindle/services/sampler/internal/messages"
	"github.com/spindle/spindle/services/sampler/internal/prompt"
	"github.com/spindle/spindle/services/sampler/internal/responses"
	"github.com/spindle/spindle/services/sampler/internal/sse"
	"github.com/spindle/spindle/services/sampler/internal/wire"
)

var (
	formats = map[scripted.Format]wire.Format{scripted.Responses: responses.Format{}, scripted.Chat: chat.Format{}, scripted.Messages: messages.Format{}}

	thinking = scripted.Reply{scripted.Reasoning("hm"), scripted.Reasoning("")}
	acting   = scripted.Reply{
		scripted.Usage(scripted.Tokens{Input: 9, Cached: 4, CacheWrite: 2, Output: 3, Reasoning: 1}),
		scripted.TextIn(3, "so \"é\""), scripted.CallWithID("a", "t", `{"x":[1]}`), scripted.CallWithID("b", "t", "{}"),
	}
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// decode is our reading of a reply.
func decode(t *testing.T, format scripted.Format, reply scripted.Reply) ([]*samplerv1.Item, *wire.End) {
	t.Helper()
	var out wire.Batch
	events, decoder := sse.NewReader(bytes.NewReader(format.Render(reply))), formats[format].NewDecoder("origin", &out)
	defer events.Release()
	for {
		event, err := events.Next()
		must(t, err)
		end, err := decoder.Decode(event)
		if must(t, err); end != nil {
			return out.Output(), end
		}
	}
}

// encode returns a request that has a little of everything.
func encode(t *testing.T, format scripted.Format, model *samplerv1.Model, reply scripted.Reply) map[string]any {
	t.Helper()
	model.Name, model.Origin, model.Instructions, model.AcceptsImages, model.MaxOutputTokens = "m", "origin", "Be good.", true, 9000
	setup := &samplerv1.Setup{Model: model, ReasoningEffort: "high", Tools: []*samplerv1.Tool{
		{Name: "t", Description: "Does it.", Input: &samplerv1.Tool_Parameters{Parameters: []byte(`{"type":"object","properties":{"x":{}}}`)}},
	}}
	if model.GetAcceptsFreeformTools() {
		setup.Tools = append(setup.Tools, &samplerv1.Tool{Name: "apply_patch", Input: &samplerv1.Tool_Grammar{Grammar: "start: /.+/"}})
	}
	content := func() []*samplerv1.Content {
		return []*samplerv1.Content{wire.Text("see"), {Kind: &samplerv1.Content_Image{Image: &spindlev1.Attachment{MediaType: "image/png", Data: []byte("png")}}}}
	}
	items := []*samplerv1.Item{
		wire.Message(spindlev1.Role_ROLE_DEVELOPER, "rules"),
		{Kind: &samplerv1.Item_Message{Message: &samplerv1.Message{Role: spindlev1.Role_ROLE_USER, Content: content()}}},
	}
	said, _ := decode(t, format, reply)
	items = append(items, said...)
	for _, item := range said {
		if call := item.GetToolCall(); call != nil {
			output := &samplerv1.ToolOutput{CallId: call.GetCallId(), Freeform: call.GetFreeform(), Content: content()}
			items = append(items, &samplerv1.Item{Kind: &samplerv1.Item_ToolOutput{ToolOutput: output}})
		}
	}
	p, err := prompt.New(formats[format], setup, &wire.Body{})
	must(t, err)
	must(t, p.Append(items))
	request, err := p.Request(&samplerv1.Header{
		CacheKey: "key", Compact: model.GetCompactsRemotely(),
		OutputSchema: []byte(`{"type":"object","properties":{},"required":[],"additionalProperties":false}`),
	})
	must(t, err)
	var body map[string]any
	must(t, json.Unmarshal(bytes.Join(request.Body.Pages(), nil), &body))
	delete(body, "stream") // The SDKs add it as they send.
	return body
}

// lost returns what does not survive a passage through an SDK's type.
func lost[Params any](t *testing.T, body any) string {
	t.Helper()
	var params Params
	var back any
	must(t, json.Unmarshal(wire.JSON(body), &params))
	data, err := json.Marshal(params)
	must(t, err)
	// The SDK always writes an id for reasoning. With `store: false` it needs none, and the provider would look one up in vain.
	must(t, json.Unmarshal(bytes.ReplaceAll(data, []byte(`"id":"",`), nil), &back))
	return cmp.Diff(body, back)
}

func check[Params any](t *testing.T, body map[string]any) {
	t.Helper()
	if diff := lost[Params](t, body); diff != "" {
		t.Errorf("%T has no place for this:\n%s", *new(Params), diff)
	}
	if body["made_up"] = true; lost[Params](t, body) == "" {
		t.Errorf("%T takes anything", *new(Params))
	}
}

func TestRequestsFitTheVendorsTypes(t *testing.T) {
	whole := slices.Concat(thinking, acting, scripted.Reply{scripted.CustomCall("apply_patch", "p")})
	for _, lite := range []bool{false, true} {
		model := &samplerv1.Model{ResponsesLite: lite, AcceptsFreeformTools: true, CompactsRemotely: true, DefaultVerbosity: "low"}
		check[openairesponses.ResponseNewParams](t, encode(t, scripted.Responses, model, append(whole, scripted.Compaction("all"))))
	}
	for _, budget := range []bool{false, true} {
		check[anthropic.MessageNewParams](t, encode(t, scripted.Messages, &samplerv1.Model{ThinkingBudget: budget}, whole))
	}
	// Reasoning is other servers' addition to this API.
	check[openai.ChatCompletionNewParams](t, encode(t, scripted.Chat, &samplerv1.Model{}, acting))
}

// A reading is what someone makes of a reply.
type reading struct {
	Items []string
	Usage scripted.Tokens
}

func (r *reading) add(words ...string) { r.Items = append(r.Items, strings.Join(words, " ")) }

func tokens(input, cached, written, output, reasoning int64) scripted.Tokens {
	return scripted.Tokens{Input: int(input), Cached: int(cached), CacheWrite: int(written), Output: int(output), Reasoning: int(reasoning)}
}

// compare has an SDK read a reply, and checks that we read the same and would have asked in the same way.
func compare(t *testing.T, format scripted.Format, reply scripted.Reply, read func(address string) reading) {
	t.Helper()
	var recorder scripted.Recorder
	server := httptest.NewServer(&scripted.Server{Lax: true, Recorder: &recorder, Respond: scripted.Sequence(reply)})
	defer server.Close()
	theirs := read(server.URL)

	var ours reading
	items, end := decode(t, format, reply)
	for _, item := range items {
		if call := item.GetToolCall(); call != nil {
			ours.add(call.GetCallId(), call.GetName(), call.GetArguments())
		} else {
			text, _ := wire.Split(item.GetMessage().GetContent())
			ours.add(text + strings.Join(item.GetReasoning().GetSummary(), ""))
		}
	}
	u := end.Usage
	ours.Usage = tokens(u.GetInputTokens(), u.GetCachedInputTokens(), u.GetCacheWriteInputTokens(), u.GetOutputTokens(), u.GetReasoningOutputTokens())
	if diff := cmp.Diff(theirs, ours); diff != "" || len(ours.Items) < 3 {
		t.Error(ours, diff)
	}

	request := recorder.Requests()[0]
	if request.URL.Path != "/v1/"+formats[format].Path() {
		t.Errorf("the SDK asks at %s", request.URL)
	}
	// Anthropic's SDK has moved to a newer version and to bearer tokens. Its API still takes ours, which more servers do.
	if name, value := formats[format].KeyHeader("key"); format != scripted.Messages && request.Header.Get(name) != value {
		t.Errorf("the SDK sends %s: %q", name, request.Header.Get(name))
	}
}

func openAI(address string) *openai.Client {
	return new(openai.NewClient(openaioption.WithBaseURL(address+"/v1"), openaioption.WithAPIKey("key")))
}

func TestResponsesStreamsReadTheSame(t *testing.T) {
	compare(t, scripted.Responses, slices.Concat(thinking[:1], acting), func(address string) (r reading) {
		stream := openAI(address).Responses.NewStreaming(t.Context(), openairesponses.ResponseNewParams{})
		defer stream.Close()
		for stream.Next() {
			switch event := stream.Current().AsAny().(type) {
			case openairesponses.ResponseOutputItemDoneEvent:
				switch item := event.Item.AsAny().(type) {
				case openairesponses.ResponseReasoningItem:
					r.add(item.Summary[0].Text)
				case openairesponses.ResponseOutputMessage:
					r.add(item.Content[0].Text)
				case openairesponses.ResponseFunctionToolCall:
					r.add(item.CallID, item.Name, item.Arguments)
				}
			case openairesponses.ResponseCompletedEvent:
				u := event.Response.Usage
				r.Usage = tokens(u.InputTokens, u.InputTokensDetails.CachedTokens, u.InputTokensDetails.CacheWriteTokens, u.OutputTokens, u.OutputTokensDetails.ReasoningTokens)
			case nil:
				t.Errorf("the SDK does not know %s", stream.Current().Type)
			}
		}
		must(t, stream.Err())
		return r
	})
}

func TestChatStreamsReadTheSame(t *testing.T) {
	compare(t, scripted.Chat, acting, func(address string) (r reading) {
		params := openai.ChatCompletionNewParams{StreamOptions: openai.ChatCompletionStreamOptionsParam{IncludeUsage: openai.Bool(true)}}
		stream := openAI(address).Chat.Completions.NewStreaming(t.Context(), params)
		defer stream.Close()
		var whole openai.ChatCompletionAccumulator
		for stream.Next() {
			whole.AddChunk(stream.Current())
			u := stream.Current().Usage
			r.Usage = tokens(u.PromptTokens, u.PromptTokensDetails.CachedTokens, u.PromptTokensDetails.CacheWriteTokens, u.CompletionTokens, u.CompletionTokensDetails.ReasoningTokens)
		}
		must(t, stream.Err())
		r.add(whole.Choices[0].Message.Content)
		for _, call := range whole.Choices[0].Message.ToolCalls {
			r.add(call.ID, call.Function.Name, call.Function.Arguments)
		}
		return r
	})
}

func TestMessagesStreamsReadTheSame(t *testing.T) {
	compare(t, scripted.Messages, slices.Concat(thinking, acting), func(address string) (r reading) {
		client := anthropic.NewClient(anthropicoption.WithoutEnvironmentDefaults(), anthropicoption.WithBaseURL(address), anthropicoption.WithAPIKey("key"))
		stream := client.Messages.NewStreaming(t.Context(), anthropic.MessageNewParams{MaxTokens: 1})
		defer stream.Close()
		var whole anthropic.Message
		for stream.Next() {
			must(t, whole.Accumulate(stream.Current()))
		}
		must(t, stream.Err())
		for _, block := range whole.Content {
			if block.Type == "tool_use" {
				r.add(block.ID, block.Name, string(block.Input))
			} else {
				r.add(block.Text + block.Thinking)
			}
		}
		u := whole.Usage
		r.Usage = tokens(u.InputTokens+u.CacheReadInputTokens+u.CacheCreationInputTokens, u.CacheReadInputTokens, u.CacheCreationInputTokens, u.OutputTokens, u.OutputTokensDetails.ThinkingTokens)
		return r
	})
}
