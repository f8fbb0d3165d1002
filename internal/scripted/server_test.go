package scripted_test

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"image"
	"image/png"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/spindle/spindle/internal/scripted"
)

func post(server *scripted.Server, input ...string) *httptest.ResponseRecorder {
	body := `{"model":"m","stream":true,"input":[` + strings.Join(input, ",") + `]}`
	response := httptest.NewRecorder()
	server.ServeHTTP(response, httptest.NewRequest(http.MethodPost, "/v1/responses", strings.NewReader(body)))
	return response
}

// completed returns the response that a stream's last event holds.
func completed(response *httptest.ResponseRecorder) gjson.Result {
	stream := response.Body.String()
	return gjson.Get(stream[max(0, strings.LastIndex(stream, "data: ")):], "response")
}

func user(text string) string { return fmt.Sprintf(`{"role":"user","content":%q}`, text) }

func call(id, name, arguments string) string {
	return fmt.Sprintf(`{"type":"function_call","call_id":%q,"name":%q,"arguments":%q}`, id, name, arguments)
}

func output(id, text string) string {
	return fmt.Sprintf(`{"type":"function_call_output","call_id":%q,"output":%q}`, id, text)
}

func picture(data []byte) string {
	return `{"role":"user","content":[{"type":"input_image","image_url":"data:image/png;base64,` + base64.StdEncoding.EncodeToString(data) + `"}]}`
}

const assistant = `{"role":"assistant","content":"ok"}`

func thought(organization string) string {
	thinker := &scripted.Server{Organization: organization, Respond: scripted.Sequence(scripted.Reply{scripted.Reasoning("hm")})}
	return completed(post(thinker, user("hi"))).Get("output.0").Raw
}

func TestStrictness(t *testing.T) {
	var pixel bytes.Buffer
	if err := png.Encode(&pixel, image.NewGray(image.Rect(0, 0, 1, 1))); err != nil {
		t.Fatal(err)
	}
	strict, lax := &scripted.Server{Respond: scripted.Echo}, &scripted.Server{Respond: scripted.Echo, Lax: true}
	if got := post(strict, picture(pixel.Bytes()), thought(""), call("a", "t", "{}"), output("a", ""), assistant, user("hi")); got.Code != http.StatusOK {
		t.Fatalf("a good history was refused: %s", got.Body)
	}
	for want, input := range map[string][]string{
		"No tool output found for the call a": {call("a", "t", "{}")},
		"No tool output found for the call b": {call("b", "t", "{}"), user("hi"), output("b", "")},
		"No tool call found":                  {output("a", "")},
		"Duplicate call_id":                   {call("a", "t", "{}"), output("a", ""), call("a", "t", "{}"), output("a", "")},
		"its call_id":                         {call("a b", "t", "{}"), output("a b", "")},
		"its name":                            {call("a", "t.x", "{}"), output("a", "")},
		"not a JSON object":                   {call("a", "t", `{"x"`), output("a", "")},
		"blank":                               {user(" \n")},
		"required following item":             {thought(""), user("hi")},
		"invalid_encrypted_content":           {thought("other"), assistant},
		"invalid_image":                       {picture(pixel.Bytes()[:40])},
		"image_too_large":                     {picture(append(pixel.Bytes(), make([]byte, scripted.MaxImageBytes)...))},
		"invalid_json":                        {"{"},
	} {
		if got := post(strict, input...); got.Code != http.StatusBadRequest || !strings.Contains(got.Body.String(), want) {
			t.Errorf("want %q, got %d %s", want, got.Code, got.Body)
		}
		if got := post(lax, input...); got.Code != http.StatusOK {
			t.Errorf("%s: a lax server answered %d", want, got.Code)
		}
	}
}

func TestChatWantsTheModelBetweenAToolAndTheUser(t *testing.T) {
	const called = `{"role":"assistant","content":null,"tool_calls":[{"id":"a","function":{"name":"t","arguments":"{}"}}]},{"role":"tool","tool_call_id":"a","content":"x"},`
	send := func(between string) *scripted.Request {
		var recorder scripted.Recorder
		body := `{"model":"m","stream":true,"messages":[` + user("hi") + "," + called + between + user("<turn_aborted>") + `]}`
		server := &scripted.Server{Respond: scripted.Echo, Recorder: &recorder}
		server.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/v1/chat/completions", strings.NewReader(body)))
		return recorder.Requests()[0]
	}
	if r := send(""); r.Refusal == nil || !strings.Contains(r.Refusal.Message, "after role 'tool'") {
		t.Errorf("got %v", r.Refusal)
	}
	if r := send(`{"role":"assistant","content":"(Tool results received.)"},`); r.Refusal != nil || len(r.Input()) != 4 || r.Step() != 1 {
		t.Errorf("got %v at step %d (%v)", r.Input(), r.Step(), r.Refusal)
	}
}

func TestARequestKnowsItsPlaceInTheTurn(t *testing.T) {
	var recorder scripted.Recorder
	post(&scripted.Server{Respond: scripted.Echo, Recorder: &recorder},
		user("old"), call("a", "t", "{}"), output("a", "stale"), user("new"),
		thought(""), assistant, call("b", "t", "{}"), call("c", "t", "{}"), output("b", "one"), output("c", "two"),
		user("<environment_context>x</environment_context>"), assistant, assistant)
	r, err := recorder.Wait(t.Context(), 0)
	if err != nil || r.Refusal != nil {
		t.Fatal(err, r)
	}
	if r.UserText() != "new" || r.Step() != 3 || len(r.Outputs()) != 2 || r.LastOutput() != "two" {
		t.Errorf("got %q, step %d, outputs %v", r.UserText(), r.Step(), r.Outputs())
	}
}

func TestTextComesInAsManyDeltasAsAsked(t *testing.T) {
	const text = "naïve \"日本語\"\n\x00"
	server := &scripted.Server{Respond: scripted.Sequence(scripted.Reply{scripted.TextIn(5, text)})}
	var deltas []string
	for line := range strings.Lines(post(server, user("hi")).Body.String()) {
		if delta := gjson.Get(line, "delta"); delta.Exists() {
			deltas = append(deltas, delta.Str)
		}
	}
	if len(deltas) != 5 || strings.Join(deltas, "") != text {
		t.Errorf("got %q", deltas)
	}
	if got := post(server, user("hi")); got.Code != http.StatusBadRequest {
		t.Errorf("a request beyond the sequence got %d", got.Code)
	}
}
