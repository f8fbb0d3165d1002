package prompt

import (
	"slices"

	"github.com/spindle/spindle/internal/text"
	samplerv1 "github.com/spindle/spindle/proto/spindle/sampler/v1"
	storedv1 "github.com/spindle/spindle/proto/spindle/stored/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

const (
	// keptUserBytes is how much of the user's latest messages a compaction keeps word for word.
	keptUserBytes = 80_000

	// OneOff is the revision of a prompt that no other extends.
	OneOff = -1

	summaryRequest = `Your context is about to be cleared. Write the notes from which you will carry on. They and the user's latest messages will be all that you have.

Say what the user wants and every constraint they gave; what has been done and how it was checked; what you learnt that was costly to find, with exact paths, names and commands; what failed and why; and what is left, in order. Leave out whatever you can look up again in a moment. Reply with the notes alone.`

	summaryIntroduction = "The conversation so far was cleared to make room. These are your own notes on it. The workspace is as you left it.\n\n"
)

// compact starts the prompt afresh.
func (p *Projection) compact(summary string) {
	budget, first := keptUserBytes, len(p.userTexts)
	for ; first > 0 && budget > 0; first-- {
		p.userTexts[first-1] = text.Head(p.userTexts[first-1], budget)
		budget -= max(1, len(p.userTexts[first-1]))
	}
	*p = Projection{prompt: Prompt{Revision: p.prompt.Revision + 1}, userTexts: slices.Clone(p.userTexts[first:])}
	for _, said := range p.userTexts {
		p.addMessage(spindlev1.Role_ROLE_USER, "", textContent(said))
	}
	p.addMessage(spindlev1.Role_ROLE_USER, "", textContent(Enclose("conversation_summary", summaryIntroduction+summary)))
}

// Snapshot returns all that a projection holds just after a compaction.
func (p *Projection) Snapshot() *storedv1.Projection {
	return &storedv1.Projection{Items: p.prompt.Items, Revision: int32(p.prompt.Revision), UserTexts: p.userTexts}
}

// Restore returns the projection of a snapshot.
func Restore(snapshot *storedv1.Projection) Projection {
	return Projection{prompt: Prompt{Items: snapshot.GetItems(), Revision: int(snapshot.GetRevision())}, userTexts: snapshot.GetUserTexts()}
}

// ForSummary returns the prompt that asks for a summary of this one.
func (p Prompt) ForSummary() Prompt {
	return Prompt{Revision: OneOff, Items: append(slices.Clip(p.Items), message(spindlev1.Role_ROLE_USER, "", textContent(summaryRequest)))}
}

// Shortened returns the prompt without about its older third, and whether it had anything to lose.
// It never parts a call from its output, or reasoning from what follows it.
func (p Prompt) Shortened() (Prompt, bool) {
	open := 0
	for i, item := range p.Items {
		switch item.GetKind().(type) {
		case *samplerv1.Item_ToolCall:
			open++
		case *samplerv1.Item_ToolOutput:
			open--
		case *samplerv1.Item_Reasoning:
			continue
		}
		if open == 0 && i >= len(p.Items)/3 {
			return Prompt{Revision: OneOff, Items: p.Items[i+1:]}, true
		}
	}
	return p, false
}
