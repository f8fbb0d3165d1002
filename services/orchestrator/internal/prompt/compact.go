package prompt

import (
	"cmp"
	"slices"
	"strings"

	"github.com/spindle/spindle/internal/text"
	samplerv1 "github.com/spindle/spindle/proto/spindle/sampler/v1"
	storedv1 "github.com/spindle/spindle/proto/spindle/stored/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

const (
	// OneOff is the revision of a prompt that no other extends.
	OneOff = -1
	// SummaryMarker encloses a compaction's summary.
	SummaryMarker = "conversation_summary"

	summaryRequest = `Your context is about to be cleared. Write the notes from which you will carry on. They and the user's latest messages will be all that you have.

Say what the user wants and every constraint they gave; what has been done and how it was checked; what you learnt that was costly to find, with exact paths, names and commands; what failed and why; and what is left, in order. Leave out whatever you can look up again in a moment. Reply with the notes alone.`

	summaryIntroduction = "The conversation so far was cleared to make room. These are your own notes on it. The workspace is as you left it. " +
		"Of the user's messages above, the last is the newest.\n\n"
	unreadWarning = "\n\n(The oldest part of the conversation was too long to read when you wrote these notes.)"
)

// compact starts the prompt afresh.
func (p *Projection) compact(compaction *spindlev1.Compaction) {
	budget, first := int(compaction.GetKeptUserBytes()), len(p.userTexts)
	for ; first > 0 && budget > 0; first-- {
		size := len(p.userTexts[first-1])
		p.userTexts[first-1] = abridge(p.userTexts[first-1], budget)
		budget -= max(1, size)
	}
	images := p.userImages[:min(len(p.userImages), int(compaction.GetKeptUserBytes())/(imageTokens*BytesPerToken))]
	*p = Projection{prompt: Prompt{Revision: p.prompt.Revision + 1}, userTexts: slices.Clone(p.userTexts[first:]), userImages: images, compacting: true}
	for i, said := range p.userTexts {
		content := textContent(said)
		if i == len(p.userTexts)-1 {
			content = append(content, images...)
		}
		p.addMessage(spindlev1.Role_ROLE_USER, "", content)
	}
	if opaque := compaction.GetOpaque(); opaque != nil {
		p.add(&samplerv1.Item{Kind: &samplerv1.Item_Compaction{Compaction: opaque}})
	} else {
		summary := summaryIntroduction + compaction.GetSummary()
		if compaction.GetUnreadItems() > 0 {
			summary += unreadWarning
		}
		p.addMessage(spindlev1.Role_ROLE_USER, "", textContent(Enclose(SummaryMarker, summary)))
	}
	p.prompt.kept, p.grown, p.spoken = len(p.prompt.Items), false, slices.Clone(p.prompt.Items)
}

// abridge leaves out as much of a text's middle as it must, and says so there.
func abridge(s string, maxBytes int) string {
	const gap = "\n[… left out to make room …]\n"
	if len(s) <= maxBytes {
		return s
	}
	half := max(0, maxBytes-len(gap)) / 2
	return text.Head(s, half) + gap + text.Tail(s, half)
}

// LastUserBytes returns the size of the user's last text.
func (p *Projection) LastUserBytes() int {
	if len(p.userTexts) == 0 {
		return 0
	}
	return len(p.userTexts[len(p.userTexts)-1])
}

// Snapshot returns all that a projection holds just after a compaction.
func (p *Projection) Snapshot() *storedv1.Projection {
	return &storedv1.Projection{Items: p.prompt.Items, Revision: int32(p.prompt.Revision), UserTexts: p.userTexts, UserImages: p.userImages}
}

// Restore returns the projection of a snapshot.
func Restore(snapshot *storedv1.Projection) Projection {
	items := snapshot.GetItems()
	return Projection{
		prompt: Prompt{Items: items, Revision: int(snapshot.GetRevision()), kept: len(items)}, estimate: Tokens(items...), bound: bound{all: mostTokens(items...)},
		userTexts: snapshot.GetUserTexts(), userImages: snapshot.GetUserImages(), spoken: slices.Clone(items),
	}
}

// ForeignSummary reports whether the prompt begins with a summary that a model of this origin cannot read.
func (p Prompt) ForeignSummary(origin string) bool {
	return p.kept > 0 && p.Items[p.kept-1].GetCompaction() != nil && p.Items[p.kept-1].GetCompaction().GetOrigin() != origin
}

// ForSummary returns the prompt that asks for a summary of this one, in Spindle's words unless there are others.
func (p Prompt) ForSummary(request string) Prompt {
	asking := message(spindlev1.Role_ROLE_USER, "", textContent(cmp.Or(strings.TrimSpace(request), summaryRequest)))
	p.bound.all += mostTokens(asking)
	return Prompt{Revision: OneOff, Items: append(slices.Clip(p.Items), asking), bound: p.bound}
}

// Without returns the prompt less n items: the oldest, except that what the last compaction kept goes last.
func (p Prompt) Without(n int) Prompt {
	shorter := Prompt{Revision: OneOff}
	switch rest := len(p.Items) - p.kept; {
	case n == 0:
		return Prompt{Revision: OneOff, Items: p.Items, bound: p.bound}
	case n > rest:
		shorter.Items = p.Items[n-rest : p.kept]
	default:
		shorter.Items = slices.Concat(p.Items[:p.kept], p.Items[p.kept+n:])
	}
	shorter.bound.all = mostTokens(shorter.Items...)
	return shorter
}

// NextCut returns how many items to be Without so as to lose about a third more than with n, and whether any
// more can go. It never parts a call from its output, or reasoning from what follows it.
func (p Prompt) NextCut(n int) (int, bool) {
	order := slices.Concat(p.Items[p.kept:], p.Items[:p.kept])
	open, goal := 0, Tokens(order[n:]...)/3
	for i := n; i < len(order); i++ {
		switch goal -= Tokens(order[i]); order[i].GetKind().(type) {
		case *samplerv1.Item_ToolCall:
			open++
		case *samplerv1.Item_ToolOutput:
			open--
		case *samplerv1.Item_Reasoning:
			continue
		}
		if open == 0 && (goal <= 0 || i+1 == len(p.Items)-p.kept) {
			return i + 1, true
		}
	}
	return n, false
}
