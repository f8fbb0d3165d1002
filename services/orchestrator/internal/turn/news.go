package turn

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"google.golang.org/protobuf/proto"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/extension"
	"github.com/spindle/spindle/services/orchestrator/internal/prompt"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
)

// carryOn follows a compaction in mid-turn, after which the prompt would end with nothing to answer.
var carryOn = extension.Form{Kind: "context_compacted", Role: spindlev1.Role_ROLE_USER, Marker: "context_compacted", StandsAlone: true}

// news is what joins the history before a step: context that has changed, unread mail, and then inputs with their companions.
type news struct {
	fragments  []extension.Fragment
	renderings []extension.Rendering
	extension.Arrivals
}

func (t *runner) render(ctx context.Context) (_ []extension.Rendering, err error) {
	renderings := make([]extension.Rendering, len(t.Extensions.Fragments))
	for i, fragment := range t.Extensions.Fragments {
		if renderings[i], err = fragment.Render(ctx, t.info); err != nil {
			return nil, fmt.Errorf("render %s: %w", fragment.Kind, err)
		}
	}
	return renderings, nil
}

func (t *runner) gather(ctx context.Context) (n news, err error) {
	n = news{fragments: t.Extensions.Fragments}
	if n.renderings, err = t.render(ctx); err != nil {
		return n, err
	}
	for _, input := range t.pending {
		arrival := &extension.Arrival{InputAccepted: input}
		for _, accompany := range t.Extensions.Companions {
			companions, err := accompany(ctx, t.info, input.GetInput())
			if err != nil {
				return n, err
			}
			arrival.Companions = append(arrival.Companions, companions...)
		}
		n.Inputs = append(n.Inputs, arrival)
	}
	var files []*spindlev1.InstructionSource
	for _, rendering := range n.renderings {
		files = append(files, rendering.Sources...)
	}
	if err := t.recordConfiguration(files); err != nil {
		return n, err
	}
	for _, screen := range t.Extensions.Screens {
		if err := screen(ctx, t.info, &n.Arrivals); err != nil {
			return n, err
		}
	}
	return n, t.refuse(n.Inputs)
}

// refuse logs the inputs that a screen has turned away. If there are any, the turn may no longer need the step.
func (t *runner) refuse(inputs []*extension.Arrival) error {
	refused := slices.DeleteFunc(slices.Clone(inputs), func(input *extension.Arrival) bool { return input.Refusal == nil })
	if len(refused) == 0 {
		return nil
	}
	outcome := errStepGivenUp
	err := t.Journal.Stage(func(log *thread.Log) {
		for _, input := range refused {
			log.Refuse(input.InputAccepted, input.Refusal.Error())
		}
		if log.Turn.Steps == 0 && log.Turn.Need() == thread.NeedsNothing {
			outcome = refused[0].Refusal
		}
	})
	return cmp.Or(err, outcome)
}

// changed returns the messages of the fragments that the history does not have as they are now.
func (n news) changed(state *thread.State) (messages []*spindlev1.ContextMessage) {
	for i, fragment := range n.fragments {
		text, last := n.renderings[i].Text, state.Context[fragment.Kind]
		if text == "" && last != "" {
			text = fragment.Revocation
		}
		if message := fragment.Message(text); text != "" && message.GetText() != last {
			messages = append(messages, message)
		}
	}
	return messages
}

// tokens estimates what the news would add to the context.
func (n news) tokens(state *thread.State) int64 {
	size := state.MailBytes()
	for i, fragment := range n.fragments {
		size += max(0, len(n.renderings[i].Text)-len(state.Context[fragment.Kind]))
	}
	companions := slices.Clip(n.Preface)
	for _, input := range n.Inputs {
		size, companions = size+proto.Size(input.InputAccepted), append(companions, input.Companions...)
	}
	for _, companion := range companions {
		size += len(companion.Text)
	}
	return prompt.TextTokens(size)
}

func (n news) addTo(log *thread.Log) {
	for _, rendering := range n.renderings {
		log.WarnOnce(rendering.Warnings...)
	}
	for _, message := range n.changed(&log.State) {
		log.AddContext(message)
	}
	addCompanions(log, n.Preface)
	if len(n.Inputs) == 0 && log.Window > 0 && !log.Projection.Compactable() && log.Context[carryOn.Kind] == "" {
		log.AddContext(carryOn.Message("Carry on with the user's task, from where your summary leaves it."))
	}
	log.DeliverMail()
	for _, input := range n.Inputs {
		log.Deliver(input.InputAccepted)
		addCompanions(log, input.Companions)
	}
}

func addCompanions(log *thread.Log, companions []extension.Companion) {
	for _, companion := range companions {
		if log.WarnOnce(companion.Warnings...); companion.Text != "" {
			log.AddContext(companion.Message(companion.Text))
		}
	}
}
