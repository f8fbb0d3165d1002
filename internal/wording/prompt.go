package wording

import (
	"fmt"
	"slices"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// A PromptGroup is the parts of a prompt that are alike.
type PromptGroup struct {
	Name          string
	Parts, Tokens int64
}

// PromptGroups has each kind of context by itself, and sums the conversation by kind.
func PromptGroups(parts []*spindlev1.PromptPart) (groups []PromptGroup) {
	for _, part := range parts {
		name := part.GetKind()
		if name == "context" {
			name = "<" + part.GetLabel() + ">"
		}
		i := slices.IndexFunc(groups, func(g PromptGroup) bool { return g.Name == name })
		if i < 0 {
			i, groups = len(groups), append(groups, PromptGroup{Name: name})
		}
		groups[i].Parts, groups[i].Tokens = groups[i].Parts+1, groups[i].Tokens+part.GetTokens()
	}
	return groups
}

// PromptTokens returns the sum of a prompt's parts.
func PromptTokens(e *spindlev1.Explanation) (total int64) {
	for _, part := range e.GetParts() {
		total += part.GetTokens()
	}
	return total
}

// Cache says what became of a step's cached prefix.
func Cache(e *spindlev1.Explanation) string {
	switch broken := e.GetCacheBreak(); {
	case broken != nil:
		return fmt.Sprintf("broke after %d tokens, at part %d: %s", broken.GetTokensBefore(), broken.GetPart()+1, broken.GetReason())
	case e.GetStep() == 1:
		return "none: this is the first request"
	}
	return "whole: this request extends the one before"
}
