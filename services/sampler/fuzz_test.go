package sampler_test

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"
	"pgregory.net/rapid"

	"github.com/spindle/spindle/internal/config"
	"github.com/spindle/spindle/internal/scripted"
	samplerv1 "github.com/spindle/spindle/proto/spindle/sampler/v1"
	"github.com/spindle/spindle/services/sampler/internal/catalog"
	"github.com/spindle/spindle/services/sampler/internal/chat"
	"github.com/spindle/spindle/services/sampler/internal/messages"
	"github.com/spindle/spindle/services/sampler/internal/prompt"
	"github.com/spindle/spindle/services/sampler/internal/responses"
	"github.com/spindle/spindle/services/sampler/internal/sse"
	"github.com/spindle/spindle/services/sampler/internal/wire"
)

var wireFormats = map[scripted.Format]wire.Format{scripted.Responses: responses.Format{}, scripted.Chat: chat.Format{}, scripted.Messages: messages.Format{}}

// decode returns a stream's whole items, having checked that they are in order and can be sent.
func decode(t rapid.TB, format wire.Format, stream []byte) []*samplerv1.Item {
	var out wire.Batch
	events, decoder := sse.NewReader(bytes.NewReader(stream)), format.NewDecoder("origin", &out)
	defer events.Release()
	for event, err := events.Next(); err == nil; event, err = events.Next() {
		if end, err := decoder.Decode(event); end != nil || err != nil {
			break
		}
	}
	response, last := out.Take(), int32(-1)
	if _, err := proto.Marshal(response); err != nil {
		t.Fatal(err)
	}
	for _, event := range response.GetEvents() {
		if done := event.GetItemDone(); done != nil {
			if done.GetIndex() <= last {
				t.Fatalf("item %d came after item %d", done.GetIndex(), last)
			}
			last = done.GetIndex()
		}
	}
	return out.Output()
}

func FuzzStreams(f *testing.F) {
	for format := range wireFormats {
		f.Add(format.Render(scripted.Reply{scripted.Reasoning("hm"), scripted.Reasoning(""), scripted.TextIn(2, "so"), scripted.Command("ls"), scripted.Patch("p")}))
		f.Add(format.Render(scripted.Reply{scripted.CallWithID("", "", `{"\ud800":[`), scripted.Text("\x00")}))
		f.Add(format.Render(scripted.Reply{scripted.Delta("a"), scripted.StreamError("x", "y")}))
	}
	f.Fuzz(func(t *testing.T, stream []byte) { replay(t, stream) })
}

// replay gives whatever each decoder makes of a stream back to its encoder.
func replay(t rapid.TB, stream []byte) {
	for _, format := range wireFormats {
		p, err := prompt.New(format, &samplerv1.Setup{Model: &samplerv1.Model{Origin: "origin"}}, &wire.Body{})
		if err != nil {
			t.Fatal(err)
		}
		items := decode(t, format, stream)
		for _, item := range items {
			if item.GetToolCall() != nil {
				items = append(items, answer(item))
			}
		}
		if err := p.Append(items); err != nil {
			t.Fatal(err)
		}
		request, err := p.Request(nil)
		if err != nil {
			t.Fatal(err)
		}
		if body := bytes.Join(request.Body.Pages(), nil); !wire.IsObject(body) {
			t.Fatalf("the next request is %s", body)
		}
	}
}

func TestNonsenseKeepsTheOrderOfItems(t *testing.T) {
	t.Parallel()
	value := rapid.SampledFrom([]string{`null`, `""`, `"a"`, `"{"`, "\"\xff\"", `0`, `1`, `3`, `-1`, `1e99`, `[null,"a"]`, `{}`})
	kind := rapid.SampledFrom(strings.Fields(`response.output_item.added response.output_item.done response.output_text.delta response.completed
		response.reasoning_text.done response.function_call_arguments.delta content_block_start content_block_delta content_block_stop chunk chunk`))
	innerKind := rapid.SampledFrom(strings.Fields("message reasoning function_call compaction text thinking tool_use text_delta input_json_delta other"))
	event := rapid.Custom(func(t *rapid.T) string {
		var fields string
		for name := range strings.FieldsSeq("output_index index item_id id call_id name text thinking signature content summary arguments input partial_json") {
			fields += fmt.Sprintf(`,%q:%s`, name, value.Draw(t, name))
		}
		inner := fmt.Sprintf(`{"type":%q%s}`, innerKind.Draw(t, "inner"), fields)
		switch kind := kind.Draw(t, "kind"); kind {
		case "chunk":
			return fmt.Sprintf(`{"choices":[{"finish_reason":"stop","delta":{"reasoning_details":[%s],"tool_calls":[{"function":%[1]s%[2]s}]%[2]s}}]}`, inner, fields)
		case "content_block_start", "content_block_delta":
			return fmt.Sprintf(`{"type":%q%s,"content_block":%[3]s,"delta":%[3]s}`, kind, fields, inner)
		default:
			return fmt.Sprintf(`{"type":%q%s,"delta":%s,"item":%[4]s,"response":{"output":[%[4]s]}}`, kind, fields, value.Draw(t, "delta"), inner)
		}
	})
	rapid.Check(t, func(t *rapid.T) {
		events := rapid.SliceOfN(event, 1, 20).Draw(t, "events")
		// A decoder stops at the first event of another API, so each is given only its own.
		for _, mark := range []string{`{"type":"response.`, `{"choices"`, `{"type":"content_block`} {
			stream := ""
			for _, data := range events {
				if strings.HasPrefix(data, mark) {
					stream += "data: " + data + "\n\n"
				}
			}
			replay(t, []byte(stream+"data: {\"type\":\"message_stop\"}\n\ndata: [DONE]\n\n"))
		}
	})
}

func FuzzErrorsAndLists(f *testing.F) {
	f.Add([]byte(`{"error":{"code":400,"message":"prompt is too long: 9 tokens > 8 maximum","metadata":{"raw":"\ud800"}}}`))
	f.Add([]byte(`{"data":[{"id":"m","name":"\udc00","max_tokens":1e99,"context_length":2000,"pricing":{"prompt":"1e-6","completion":"NaN"},"capabilities":{}}]}`))
	f.Fuzz(func(t *testing.T, body []byte) {
		if fault := wire.BodyFault(body); fault != nil {
			code, _ := fault.Classify()
			if window, size := fault.Figures(); code == 0 || window < 0 || size < 0 {
				t.Fatal(code, window, size)
			}
		}
		models := catalog.New("p", "origin", config.Provider{WireAPI: config.WireMessages})
		_ = models.Update(body) // A list that is refused changes nothing.
		for _, model := range models.Models() {
			if _, err := proto.Marshal(model); err != nil || model.GetAutoCompactTokens() <= 0 || model.GetMaxOutputTokens() <= 0 {
				t.Fatal(model, err)
			}
		}
	})
}
