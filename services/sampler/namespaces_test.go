package sampler_test

import (
	"fmt"
	"testing"

	"github.com/spindle/spindle/internal/scripted"
	samplerv1 "github.com/spindle/spindle/proto/spindle/sampler/v1"
)

func TestNamespacesInEveryFormat(t *testing.T) {
	in := func(namespace, name string) *samplerv1.Tool {
		tool := function(name)
		tool.Namespace = namespace
		return tool
	}
	inEveryFormat(t, func(t *testing.T, format scripted.Format) {
		model, recorder := recorded(always(scripted.CallIn("clock", "now", "{}")))
		h := startIn(t, format, model)
		items := h.sample(h.header("p", "gpt-5.5", function("now"), in("clock", "now"), in("mail", "now"), in("clock", "sleep")), user(words("hi"))).items()
		wantTools, wantCall := "[/now /clock__now /mail__now /clock__sleep]", "/clock__now"
		if format.IsResponses() {
			wantTools, wantCall = "[/now clock/now clock/sleep mail/now]", "clock/now"
		}
		var tools []string
		for _, tool := range lastOf(recorder).Tools() {
			tools = append(tools, tool.Namespace+"/"+tool.Name)
		}
		call := items[0].GetToolCall()
		if got := call.GetNamespace() + "/" + call.GetName(); fmt.Sprint(tools) != wantTools || got != wantCall {
			t.Fatalf("the model was offered %v, and called %s", tools, got)
		}

		call.Namespace, call.Name = "clock", "now"
		h.sample(extending(0, 1), items[0], answer(items[0], words("noon")))
		r := lastOf(recorder)
		if sent := r.Input()[1]; r.Refusal != nil || sent.Namespace+"/"+sent.Name != wantCall {
			t.Errorf("the history has %+v, and the refusal is %v", sent, r.Refusal)
		}
	})
}
