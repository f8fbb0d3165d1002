package prompt

import (
	"slices"

	samplerv1 "github.com/spindle/spindle/proto/spindle/sampler/v1"
	storedv1 "github.com/spindle/spindle/proto/spindle/stored/v1"
)

// Conversation returns what a sub-agent is shown of a prompt: the user's messages, the answers and any summary.
// It leaves out context, which the sub-agent is told afresh, and reasoning, calls and mail.
func (p *Projection) Conversation() *storedv1.Projection {
	return &storedv1.Projection{Items: slices.Clip(p.spoken), UserTexts: slices.Clone(p.userTexts)}
}

// Inherit returns the projection that starts with a conversation, which may be nil.
func Inherit(conversation *storedv1.Projection) Projection {
	p := Projection{userTexts: slices.Clone(conversation.GetUserTexts()), spoken: slices.Clip(conversation.GetItems())}
	if len(p.spoken) > 0 {
		p.add(p.spoken...)
	}
	p.prompt.kept = 1 + slices.IndexFunc(p.spoken, func(item *samplerv1.Item) bool { return item.GetCompaction() != nil })
	return p
}
