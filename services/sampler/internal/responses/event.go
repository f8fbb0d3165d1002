package responses

import (
	"cmp"

	"github.com/tidwall/gjson"

	"github.com/spindle/spindle/services/sampler/internal/wire"
)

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

// parseEvent takes one pass over an object, and allocates only for text that has escapes.
func parseEvent(data string) event {
	e := event{index: noIndex}
	gjson.Parse(data).ForEach(func(key, value gjson.Result) bool {
		switch key.Str {
		case "type":
			e.kind = value.Str
		case "output_index":
			if value.Type == gjson.Number && value.Num >= 0 && value.Num < wire.MaxItems {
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
