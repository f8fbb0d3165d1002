package view

import (
	"github.com/spindle/spindle/internal/wording"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// maxListedParts keeps the page of a long prompt quick. The newest are listed.
const maxListedParts = 300

// Explanation is a step's page.
type Explanation struct {
	*spindlev1.Explanation
	ThreadID, Find string
}

// A Part is one of a prompt's, and its place there counting from 1.
type Part struct {
	*spindlev1.PromptPart
	Number int
}

// Before returns the number of the step before.
func (e Explanation) Before() int64 { return e.GetStep() - 1 }

// Groups sums the prompt up.
func (e Explanation) Groups() []wording.PromptGroup { return wording.PromptGroups(e.GetParts()) }

// Tokens returns the prompt's.
func (e Explanation) Tokens() int64 { return wording.PromptTokens(e.Explanation) }

// Cache says how much of the prompt a provider's cache could serve.
func (e Explanation) Cache() string { return wording.Cache(e.Explanation) }

// Settings returns those that stand by default, or else all that a layer has set.
func (e Explanation) Settings(byDefault bool) (sources []*spindlev1.SettingSource) {
	for _, source := range e.GetConfiguration().GetSources() {
		isDefault := source.GetLayer() == spindlev1.Layer_LAYER_DEFAULT
		if isDefault == byDefault && (!isDefault || source.GetSetAside() == "") {
			sources = append(sources, source)
		}
	}
	return sources
}

// Listed returns the prompt's last parts or, if a text is sought, the last that have it.
func (e Explanation) Listed() (parts []Part) {
	for i, part := range e.GetParts() {
		if e.Find == "" || part.GetFound() {
			parts = append(parts, Part{part, i + 1})
		}
	}
	return parts[max(0, len(parts)-maxListedParts):]
}
