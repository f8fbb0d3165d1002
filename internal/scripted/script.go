package scripted

import (
	"slices"
	"strings"

	"github.com/spindle/spindle/internal/text"
)

// maxQuotedBytes bounds what a failure quotes of a message or an output.
const maxQuotedBytes = 400

// A Script is a model that a user wrote in TOML. It keeps no state: its place
// is read from each request's history, so it serves any number of threads.
type Script struct {
	name  string
	turns []turn
}

type turn struct {
	// match is what the user's message must contain.
	match string
	steps []step
}

type step struct {
	reply Reply
	// messages and calls count what the step leaves in the history.
	messages, calls int
	// expect is what an output of the previous step must contain, and missed says that none does.
	expect, missed string
}

// Respond is a Server's Respond.
func (s *Script) Respond(r *Request) Reply {
	user, since := r.turn()
	i := slices.IndexFunc(s.turns, func(t turn) bool { return strings.Contains(user.Text, t.match) })
	if i < 0 {
		return scriptFailure("%s has no turn that matches %q: add one, or one without `match`", s.name, text.Head(user.Text, maxQuotedBytes))
	}
	steps := s.turns[i].steps
	next := nextStep(steps, since)
	if next == len(steps) {
		return Reply{Text("The script has ended.")}
	}
	if step := steps[next]; step.expect != "" {
		outputs := r.Outputs()
		outputs = outputs[max(0, len(outputs)-steps[next-1].calls):]
		if !slices.ContainsFunc(outputs, func(output Item) bool { return strings.Contains(output.Text, step.expect) }) {
			return scriptFailure("%s, which was %q", step.missed, text.Head(r.LastOutput(), maxQuotedBytes))
		}
	}
	return steps[next].reply
}

// nextStep returns the first step whose items are not all in the history.
func nextStep(steps []step, history []Item) int {
	played := 0
	for _, item := range history {
		if item.IsCall() || item.Role == "assistant" {
			played++
		}
	}
	for i, step := range steps {
		// A step that leaves nothing is a failure, which no request gets past.
		if played -= max(1, step.messages+step.calls); played < 0 {
			return i
		}
	}
	return len(steps)
}

func scriptFailure(format string, args ...any) Reply {
	return Reply{invalid("script_failed", format, args...).send}
}
