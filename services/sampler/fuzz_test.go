package sampler_test

import (
	"bytes"
	"testing"

	"google.golang.org/protobuf/proto"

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
func decode(t *testing.T, format wire.Format, stream []byte) []*samplerv1.Item {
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

// FuzzStreams also gives whatever a decoder makes of a stream back to its encoder.
func FuzzStreams(f *testing.F) {
	for format := range wireFormats {
		f.Add(format.Render(scripted.Reply{scripted.Reasoning("hm"), scripted.Reasoning(""), scripted.TextIn(2, "so"), scripted.Command("ls"), scripted.Patch("p")}))
		f.Add(format.Render(scripted.Reply{scripted.CallWithID("", "", `{"\ud800":[`), scripted.Text("\x00")}))
		f.Add(format.Render(scripted.Reply{scripted.Delta("a"), scripted.StreamError("x", "y")}))
	}
	f.Fuzz(func(t *testing.T, stream []byte) {
		for _, format := range wireFormats {
			p, err := prompt.New(format, &samplerv1.Setup{Model: &samplerv1.Model{Origin: "origin"}}, &wire.Body{})
			if err != nil {
				t.Fatal(err)
			}
			if err := p.Append(decode(t, format, stream)); err != nil {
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
