package extension

import (
	"context"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/prompt"
)

// A Form says how one kind of context is shown to the model.
type Form struct {
	Kind string
	Role spindlev1.Role
	// Marker names the tags that enclose the text, and that nothing in it can close. Heading stands before them.
	Marker, Heading string
	// StandsAlone gives it a message of its own. Otherwise it shares one with its neighbours of the same role.
	StandsAlone bool
}

// Message returns a text in this form.
func (f Form) Message(text string) *spindlev1.ContextMessage {
	return &spindlev1.ContextMessage{Kind: f.Kind, Role: f.Role, Text: f.Heading + prompt.Enclose(f.Marker, text), StandsAlone: f.StandsAlone}
}

// A Fragment is something that the model should always know. Its text joins the
// history whenever it differs from the last text of that kind, so earlier
// prompts stay a prefix of later ones.
type Fragment struct {
	Form
	// Render must have no effect: it may be called before the turn's start is committed.
	Render func(context.Context, *Turn) (Rendering, error)
	// Revocation, if set, is said when there was a text and now there is none.
	Revocation string
}

// A Rendering is a fragment as it is now.
type Rendering struct {
	// Text has no markers yet.
	Text string
	// Warnings are shown to followers, each once in a thread.
	Warnings []string
	// Sources are the files that it was made from, or that were left out. They are kept to explain the turn.
	Sources []*spindlev1.InstructionSource
}

// Plain returns the Render of a fragment that is only a text, and cannot fail.
func Plain(text func(*Turn) string) func(context.Context, *Turn) (Rendering, error) {
	return func(_ context.Context, turn *Turn) (Rendering, error) { return Rendering{Text: text(turn)}, nil }
}

// A Companion is said once, after an input. One with no text only warns.
type Companion struct {
	Form
	Rendering
}

// Arrivals are what is about to join the history before a step.
type Arrivals struct {
	// Preface comes before the inputs.
	Preface []Companion
	Inputs  []*Arrival
}

// An Arrival is an input that the model has not seen.
type Arrival struct {
	*spindlev1.InputAccepted
	Companions []Companion
	// Refusal keeps it out of the history. A turn that is left with nothing to do for its first step fails with it.
	Refusal error
}
