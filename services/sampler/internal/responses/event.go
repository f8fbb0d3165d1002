package responses

import (
	"cmp"
	"encoding/json"
	"net/http"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"github.com/spindle/spindle/internal/text"
	"github.com/spindle/spindle/services/sampler/internal/wire"
)

// smallJSONBytes is what gjson may validate. It is the faster by far, but does not limit nesting.
const smallJSONBytes = 16 << 10

// noIndex stands for an output_index that is absent, which is not the same as 0.
const noIndex = -1

// An event has the fields of any of the API's events. Absent and null both leave a field empty.
type event struct {
	kind string
	// The item that the event is about.
	index  int
	itemID string
	// part is the content_index or the summary_index.
	part int
	// text is a delta, or the whole of what deltas have given.
	text           string
	item, response gjson.Result
}

// toText is where a provider's bytes become text.
func toText(data []byte) string {
	if utf8.Valid(data) {
		return string(data)
	}
	return text.FromBytes(data)
}

func isJSON(data string) bool {
	if len(data) <= smallJSONBytes {
		return gjson.Valid(data)
	}
	return json.Valid([]byte(data))
}

// parseEvent takes one pass over an object, and allocates only for text that has escapes.
func parseEvent(data string) event {
	e := event{index: noIndex}
	gjson.Parse(data).ForEach(func(key, value gjson.Result) bool {
		switch key.Str {
		case "type":
			e.kind = value.Str
		case "output_index":
			if value.Type == gjson.Number && value.Num >= 0 && value.Num < maxItems {
				e.index = int(value.Num)
			}
		case "item_id":
			e.itemID = value.Str
		case "content_index", "summary_index":
			e.part = int(value.Num)
		case "delta", "text", "refusal", "arguments", "input":
			e.text = cmp.Or(e.text, value.Str)
		case "item":
			e.item = value
		case "response":
			e.response = value
		}
		return true
	})
	return e
}

// Fault implements wire.Format.
func (Format) Fault(body []byte) *wire.Fault {
	data := toText(body)
	if !isJSON(data) {
		return nil
	}
	if fault := readFault(gjson.Parse(data)); fault.Message != "" || fault.Code != "" {
		return fault
	}
	return nil
}

// readFault takes an error object, or anything that has one under "error".
func readFault(payload gjson.Result) *wire.Fault {
	if payload.IsArray() {
		payload = payload.Get("0")
	}
	if inner := payload.Get("error"); inner.IsObject() {
		payload = inner
	}
	fault := &wire.Fault{
		Code:    payload.Get("code").Str,
		Type:    payload.Get("type").Str,
		Message: strings.TrimSpace(cmp.Or(payload.Get("message").Str, payload.Get("error").Str, payload.Get("detail").String())),
	}
	// Gateways put the status that they would have sent in the code.
	if status := payload.Get("code").Int(); status >= http.StatusBadRequest && status < 600 {
		fault.Status, fault.Code = int(status), ""
	}
	return fault
}
