package check

import (
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// An input is what a log says of one text.
type input struct {
	accepted  []*spindlev1.InputAccepted
	delivered []*spindlev1.Item
}

// checkInputs adds to homes, which has the thread of each text so far.
func checkInputs(thread Thread, settled bool, homes map[string]string, report reporter) {
	inputs := inputsOf(thread.Log)
	for _, text := range slices.Sorted(maps.Keys(inputs)) {
		if in := inputs[text]; len(in.accepted) != 1 || len(in.delivered) > 1 || settled && len(in.delivered) == 0 {
			report("%s was accepted %d times and delivered %d times", text, len(in.accepted), len(in.delivered))
		}
		if home, taken := homes[text]; taken {
			report("%s is in thread %s too", text, home)
		}
		homes[text] = thread.ID
	}
	for _, text := range slices.Sorted(maps.Keys(thread.Acknowledged)) {
		answers, in := thread.Acknowledged[text], inputs[text]
		first := answers[0]
		switch {
		case slices.ContainsFunc(answers, func(answer *spindlev1.Routing) bool { return !proto.Equal(answer, first) }):
			report("the repeats of %s got different answers: %v", text, answers)
		case len(in.accepted) == 0 || in.accepted[0].GetInputId() != first.GetInputId():
			report("%s was acknowledged as %q, which the log does not have", text, first.GetInputId())
		case len(in.delivered) > 0 && in.delivered[0].GetTurnId() != first.GetTurnId():
			report("%s was promised to turn %s and delivered to turn %s", text, first.GetTurnId(), in.delivered[0].GetTurnId())
		}
	}
}

func inputsOf(log []*spindlev1.Event) map[string]input {
	inputs := map[string]input{}
	for _, event := range log {
		if accepted := event.GetInputAccepted(); accepted != nil {
			text := accepted.GetInput().GetText() + textOf(accepted.GetInput().GetParts())
			inputs[text] = input{append(inputs[text].accepted, accepted), inputs[text].delivered}
		}
		if item := event.GetItemCompleted(); item.GetUserMessage() != nil {
			text := textOf(item.GetUserMessage().GetParts())
			inputs[text] = input{inputs[text].accepted, append(inputs[text].delivered, item)}
		}
	}
	return inputs
}

func textOf(parts []*spindlev1.Part) string {
	if len(parts) == 0 {
		return ""
	}
	return parts[0].GetText()
}
