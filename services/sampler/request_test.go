package sampler_test

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"image"
	"image/png"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"pgregory.net/rapid"

	"github.com/spindle/spindle/internal/config"
	"github.com/spindle/spindle/internal/scripted"
	samplerv1 "github.com/spindle/spindle/proto/spindle/sampler/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

func picture(t testing.TB, original bool) *samplerv1.Content {
	t.Helper()
	var data bytes.Buffer
	if err := png.Encode(&data, image.NewGray(image.Rect(0, 0, 1, 1))); err != nil {
		t.Fatal(err)
	}
	return &samplerv1.Content{Kind: &samplerv1.Content_Image{Image: &spindlev1.Attachment{Data: data.Bytes(), MediaType: "image/png", OriginalDetail: original}}}
}

func checkBody(t *testing.T, request *scripted.Request, want string) {
	t.Helper()
	var gotValue, wantValue any
	if json.Unmarshal(request.Body, &gotValue) != nil || json.Unmarshal([]byte(want), &wantValue) != nil || request.Refusal != nil {
		t.Fatalf("%s was refused: %v", request.Body, request.Refusal)
	}
	if diff := cmp.Diff(wantValue, gotValue); diff != "" {
		t.Error(diff)
	}
}

func TestAWholeRequest(t *testing.T) {
	model, recorder := recorded(always(
		scripted.Reasoning("hm"), scripted.Phase("commentary"), scripted.Text("so"), scripted.CallWithID("a", "look", "{}"), scripted.Patch("<p>"),
	))
	h := start(t, model, func(p *config.Provider) {
		p.BaseURL += "/"
		p.HTTPHeaders, p.QueryParams = map[string]string{"X-Fixed": "1"}, map[string]string{"api-version": "a&b"}
		p.EnvHTTPHeaders = map[string]string{"X-Team": "TEAM", "X-Unset": "UNSET"}
	})
	header := h.header("p", "gpt-5.5",
		&samplerv1.Tool{Name: "look", Description: "Looks.", Input: &samplerv1.Tool_Parameters{Parameters: []byte(`{"type": "object"}`)}},
		&samplerv1.Tool{Name: "apply_patch", Input: &samplerv1.Tool_Grammar{Grammar: "start: /.+/"}})
	header.GetSetup().GetModel().Instructions = "Be good."
	items := h.sample(header, user(words("hi"), picture(t, false))).items()
	next := extending(0, 1)
	next.OutputSchema = []byte(`{"type":"object"}`)
	h.sample(next, append(items, answer(items[2], picture(t, true)), answer(items[3]))...)

	request := recorder.Requests()[1]
	checkBody(t, request, fmt.Sprintf(`{
		"model": "gpt-5.5", "stream": true, "store": false, "instructions": "Be good.", "prompt_cache_key": "cache",
		"reasoning": {"effort": "medium"}, "include": ["reasoning.encrypted_content"], "tool_choice": "auto", "parallel_tool_calls": true,
		"text": {"verbosity": "low", "format": {"type": "json_schema", "name": "answer", "strict": false, "schema": {"type": "object"}}},
		"tools": [
			{"type": "function", "name": "look", "description": "Looks.", "strict": false, "parameters": {"type": "object"}},
			{"type": "custom", "name": "apply_patch", "format": {"type": "grammar", "syntax": "lark", "definition": "start: /.+/"}}],
		"input": [
			{"type": "message", "role": "user", "content": [{"type": "input_text", "text": "hi"}, {"type": "input_image", "image_url": %[1]q, "detail": "high"}]},
			{"type": "reasoning", "summary": [{"type": "summary_text", "text": "hm"}], "encrypted_content": %[2]q},
			{"type": "message", "role": "assistant", "phase": "commentary", "content": [{"type": "output_text", "text": "so"}]},
			{"type": "function_call", "call_id": "a", "name": "look", "arguments": "{}"},
			{"type": "custom_tool_call", "call_id": %[3]q, "name": "apply_patch", "input": "<p>"},
			{"type": "function_call_output", "call_id": "a", "output": [{"type": "input_image", "image_url": %[1]q, "detail": "original"}]},
			{"type": "custom_tool_call_output", "call_id": %[3]q, "output": ""}]}`,
		"data:image/png;base64,"+base64.StdEncoding.EncodeToString(picture(t, false).GetImage().GetData()),
		items[0].GetReasoning().GetOpaque().GetData(), items[3].GetToolCall().GetCallId()))
	got := fmt.Sprint(request.URL, request.Header["Authorization"], request.Header["X-Fixed"], request.Header["X-Team"], request.Header["X-Unset"])
	if want := "/v1/responses?api-version=a%26b [Bearer " + testKey + "] [1] [blue] []"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestWhatAModelCannotTakeIsLeftOut(t *testing.T) {
	model, recorder := recorded(always(scripted.Reasoning("hm"), scripted.CallWithID("a", "t", "")))
	h := start(t, model)
	items := h.ask().items()
	header := h.header("other", "plain")
	header.CacheKey, header.GetSetup().GetModel().Instructions, header.GetSetup().GetModel().AcceptsImages = "", "", false
	h.sample(header, items[0], items[1], answer(items[1], picture(t, false)))
	checkBody(t, recorder.Requests()[1], `{"model": "plain", "stream": true, "store": false, "input": [
		{"type": "function_call", "call_id": "a", "name": "t", "arguments": "{}"},
		{"type": "function_call_output", "call_id": "a", "output": "[An image is left out here, because this model cannot see images.]"}]}`)
}

func TestACachedPromptIsTheSameAsAFreshOne(t *testing.T) {
	model, recorder := recorded(always())
	h := start(t, model)
	lastBody := func() []byte { return recorder.Requests()[len(recorder.Requests())-1].Body }
	item := rapid.Custom(func(t *rapid.T) *samplerv1.Item {
		return user(words("x" + rapid.String().Draw(t, "text") + strings.Repeat("y", rapid.IntRange(0, 40_000).Draw(t, "padding"))))
	})
	rapid.Check(t, func(t *rapid.T) {
		history := []*samplerv1.Item{user(words("hi"))}
		h.ask()
		for i, items := range rapid.SliceOfN(rapid.SliceOfN(item, 0, 3), 1, 3).Draw(t, "steps") {
			if got := h.sample(extending(i, i+1), items...); got.String() != "completed" {
				t.Fatal(got.events)
			}
			history = append(history, items...)
		}
		cached := lastBody()
		if h.sample(h.header("p", "gpt-5.5"), history...); !bytes.Equal(cached, lastBody()) {
			t.Fatal("the bodies differ")
		}
	})
	if n, requests := h.connections.Load(), len(recorder.Requests()); int(n) > requests/10 {
		t.Errorf("%d requests took %d connections", requests, n)
	}
}

func TestForbiddingCallsLeavesThePrefixAlone(t *testing.T) {
	inEveryFormat(t, func(t *testing.T, format scripted.Format) {
		model, recorder := recorded(always())
		h := startIn(t, format, model)
		header := h.header("p", "gpt-5.5", function("t"))
		header.GetSetup().GetModel().ParallelToolCalls = false
		h.sample(header, user(words("hi")))
		prefix, _, _ := bytes.Cut(lastOf(recorder).Body, []byte(`"hi"`))
		for _, forbid := range []bool{true, false} {
			next := extending(0, 0)
			next.ForbidToolCalls = forbid
			h.sample(next)
			r := lastOf(recorder)
			keepsPrefix := bytes.HasPrefix(r.Body, prefix) || r.Field("previous_response_id").Exists()
			if r.Refusal != nil || r.ForbidsCalls() != forbid || len(r.Tools()) != 1 || !keepsPrefix {
				t.Errorf("forbid is %v: got %s (%v)", forbid, r.Body, r.Refusal)
			}
		}
		header = h.header("p", "gpt-5.5")
		if header.ForbidToolCalls = true; h.sample(header, user(words("hi"))).String() != "completed" {
			t.Errorf("with no tools, got %v", lastOf(recorder).Refusal)
		}
	})
}

func TestAPrefixMustMatch(t *testing.T) {
	model, recorder := recorded(always(scripted.Fail(500, "", "")))
	h := start(t, model)
	h.ask()
	stranger := extending(0, 1)
	stranger.TenantId = "another"
	for _, header := range []*samplerv1.Header{extending(7, 8), stranger} {
		if got := h.sample(header, user(words("a")), user(words("b"))); got.String() != "prefix missing" || len(recorder.Requests()) != 1 {
			t.Errorf("got %q after %d requests", got, len(recorder.Requests()))
		}
	}
	h.sample(extending(0, 0))
	if requests := recorder.Requests(); len(requests) != 2 || !bytes.Equal(requests[0].Body, requests[1].Body) {
		t.Error("a retry did not send the same prompt")
	}
}

func TestMalformedCalls(t *testing.T) {
	h := start(t, always())
	badSchema := h.header("p", "m")
	badSchema.OutputSchema = []byte("{")
	badTool := h.header("p", "m", &samplerv1.Tool{Name: "t", Input: &samplerv1.Tool_Parameters{Parameters: []byte("{")}})
	for field, s := range map[string]stream{
		"header.setup":  h.open(t.Context(), nil),
		"output_schema": h.open(t.Context(), badSchema),
		"setup.tools":   h.open(t.Context(), badTool),
		"kind":          h.open(t.Context(), h.header("p", "m"), &samplerv1.Item{}),
	} {
		if _, err := s.Recv(); status.Code(err) != codes.InvalidArgument || !strings.Contains(err.Error(), field) {
			t.Errorf("%s: got %v", field, err)
		}
	}
	gone := h.header("p", "m")
	gone.GetSetup().GetModel().Provider = "gone"
	checkFailure(t, h.sample(gone), "MODEL_NOT_FOUND", `"gone" is not configured`)
}
