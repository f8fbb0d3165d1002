package console

import (
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/reflect/protoreflect"
	"pgregory.net/rapid"

	"github.com/spindle/spindle/frontends/console/internal/markdown"
	"github.com/spindle/spindle/frontends/console/internal/view"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

const markup = `"'><marquee>`

// unseen has the kinds of events that are only the log's bookkeeping. The waterfall has what a step took.
var unseen = []protoreflect.Name{
	"thread_created", "turn_configured", "step_completed", "call_dispatched", "usage_reported", "spend_reserved", "workspace_checkpointed",
}

// fill gives every field a value, and every text markup. Of a oneof it sets the field that choose names.
func fill(m protoreflect.Message, depth int, choose func(protoreflect.FieldDescriptors) int) {
	valueOf := func(field protoreflect.FieldDescriptor, blank protoreflect.Value) protoreflect.Value {
		switch field.Kind() {
		case protoreflect.StringKind:
			return protoreflect.ValueOfString(markup)
		case protoreflect.EnumKind:
			return protoreflect.ValueOfEnum(field.Enum().Values().Get(min(1, field.Enum().Values().Len()-1)).Number())
		case protoreflect.MessageKind:
			if depth > 0 {
				fill(blank.Message(), depth-1, choose)
			}
		default:
		}
		return blank
	}
	for i := range m.Descriptor().Fields().Len() {
		field := m.Descriptor().Fields().Get(i)
		switch oneof := field.ContainingOneof(); {
		case oneof != nil && oneof.Fields().Get(choose(oneof.Fields())) != field, field.IsMap():
		case field.IsList():
			list := m.Mutable(field).List()
			list.Append(valueOf(field, list.NewElement()))
		default:
			m.Set(field, valueOf(field, m.NewField(field)))
		}
	}
}

func testNarrator() *narrator {
	n := newNarrator(&visit{Request: httptest.NewRequest(http.MethodGet, "/", nil)})
	n.calls[markup] = &spindlev1.Item{Kind: &spindlev1.Item_ToolCall{ToolCall: &spindlev1.ToolCall{Name: markup, Arguments: markup}}}
	return n
}

// A new kind of event, item, result or question is tried as soon as it is in the protos.
func TestEveryKindOfEventIsShownAndStaysText(t *testing.T) {
	t.Parallel()
	kinds := (&spindlev1.Event{}).ProtoReflect().Descriptor().Oneofs().ByName("kind").Fields()
	const choices = 12 // No other oneof has more.
	for i := range kinds.Len() {
		for choice := range choices * choices {
			if kinds.Get(i).Name() != "item_completed" && choice >= choices {
				break
			}
			event, n := &spindlev1.Event{}, testNarrator()
			fill(event.ProtoReflect(), 5, func(fields protoreflect.FieldDescriptors) int {
				switch fields.Get(0).ContainingMessage().Name() {
				case "Event":
					return i
				case "ToolResult", "Part":
					return choice / choices % fields.Len()
				}
				return choice % fields.Len()
			})
			if accepted := event.GetInputAccepted(); accepted != nil {
				accepted.Route = spindlev1.Route_ROUTE_STEERED
			}
			n.tell(t.Context(), event)
			if shown := n.stale || len(n.patches) > 0; shown == slices.Contains(unseen, kinds.Get(i).Name()) {
				t.Fatalf("%s changes the page: %t", kinds.Get(i).Name(), shown)
			}
			if question := event.GetQuestionAsked(); question != nil {
				n.draw("put", "", "standing", view.Thread{Thread: &spindlev1.Thread{Questions: []*spindlev1.Question{question}}})
			}
			if n.err != nil || slices.ContainsFunc(n.patches, func(p patch) bool { return strings.Contains(string(p.HTML), "<marquee") }) {
				t.Fatalf("%v became %v, with the error %v", event, n.patches, n.err)
			}
		}
	}
}

func TestADraftSettlesByLinesAtALinearCost(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		pieces := rapid.SliceOfN(rapid.SampledFrom([]string{"a", "\n", "b\nc", strings.Repeat("d", 500)}), 1, 2000).Draw(t, "pieces")
		d, rendered := &draft{}, 0
		for _, piece := range pieces {
			if d.add(piece) {
				if rendered += d.settled; d.text[d.settled-1] != '\n' {
					t.Fatalf("%q has settled", d.text[:d.settled])
				}
			}
		}
		if rendered > 9*d.settled+100 || len(d.text) > markdown.MaxSourceBytes+500 || !strings.HasPrefix(strings.Join(pieces, ""), string(d.text)) {
			t.Fatalf("%d bytes were rendered of %d, and %d are kept", rendered, d.settled, len(d.text))
		}
	})
}
