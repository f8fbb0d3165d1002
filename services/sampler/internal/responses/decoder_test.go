package responses

import (
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	samplerv1 "github.com/spindle/spindle/proto/spindle/sampler/v1"
	"github.com/spindle/spindle/services/sampler/internal/sse"
	"github.com/spindle/spindle/services/sampler/internal/wire"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1") // The command line overrides it.
	m.Run()
}

func decode(events []string) []*samplerv1.Item {
	var out wire.Batch
	decoder := Format{}.NewDecoder("", &out)
	for _, data := range events {
		if end, err := decoder.Decode(sse.Event{Data: []byte(data)}); end != nil || err != nil {
			break
		}
	}
	return out.Output()
}

func TestInterleavedCallsComeWholeAndInOrder(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var streams [][]string
		var listed, events []string
		for i := range rapid.IntRange(1, 5).Draw(t, "calls") {
			item := fmt.Sprintf(`{"type":"function_call","id":"f%[1]d","call_id":"c%[1]d","name":"t"`, i)
			about := fmt.Sprintf(`"output_index":%[1]d,"item_id":"f%[1]d"`, i)
			listed = append(listed, fmt.Sprintf(`%s,"arguments":"[%d]"}`, item, i))
			stream := []string{
				`{"type":"response.output_item.added",` + about + `,"item":` + item + `}}`,
				fmt.Sprintf(`{"type":"response.function_call_arguments.delta",%s,"delta":"[%d"}`, about, i),
				`{"type":"response.function_call_arguments.delta",` + about + `,"delta":"]"}`,
				`{"type":"response.output_item.done",` + about + `,"item":` + item + `}}`,
			}
			streams = append(streams, stream[:rapid.IntRange(0, len(stream)).Draw(t, "events")])
		}
		for len(streams) > 0 {
			if i := rapid.IntRange(0, len(streams)-1).Draw(t, "next"); len(streams[i]) == 0 {
				streams = slices.Delete(streams, i, i+1)
			} else {
				events, streams[i] = append(events, streams[i][0]), streams[i][1:]
			}
		}
		completes := rapid.Bool().Draw(t, "completes")
		if completes {
			events = append(events, `{"type":"response.completed","response":{"output":[`+strings.Join(listed, ",")+`]}}`)
		}
		items := decode(events)
		if completes && len(items) != len(listed) {
			t.Fatalf("got %v", items)
		}
		for i, item := range items {
			if call := item.GetToolCall(); call.GetCallId() != fmt.Sprint("c", i) || call.GetArguments() != fmt.Sprint([]int{i}) {
				t.Fatalf("call %d is %v", i, call)
			}
		}
	})
}
