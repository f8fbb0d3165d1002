package prompt

import (
	"slices"

	"google.golang.org/protobuf/proto"

	samplerv1 "github.com/spindle/spindle/proto/spindle/sampler/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

const (
	refusedImageNote   = "[An image stood here. The model's provider refused it, so it is left out.]"
	refusedSummaryNote = "[A summary of the conversation so far stood here. The model's provider refused it, so look at the workspace to see how far the work has come.]"
)

// Repaired returns the prompt without what a provider refused, and whether it had any of that.
func (p Prompt) Repaired(repair spindlev1.Repair) (Prompt, bool) {
	repaired := Prompt{Items: slices.Clone(p.Items), Revision: p.Revision + 1, kept: p.kept}
	switch repair {
	case spindlev1.Repair_REPAIR_DROP_OPAQUE:
		repaired.Items = slices.DeleteFunc(repaired.Items, func(item *samplerv1.Item) bool { return item.GetReasoning() != nil })
		if len(repaired.Items) < len(p.Items) {
			return repaired, true
		}
		if p.kept > 0 && p.Items[p.kept-1].GetCompaction() != nil { // As after a change of the provider's key.
			repaired.Items[p.kept-1] = message(spindlev1.Role_ROLE_USER, "", textContent(refusedSummaryNote))
			return repaired, true
		}
	case spindlev1.Repair_REPAIR_DROP_IMAGES:
		for i, item := range slices.Backward(p.Items) {
			if HasImages(item) {
				repaired.Items[i] = withoutImages(item)
				return repaired, true
			}
		}
	}
	return p, false
}

func withoutImages(item *samplerv1.Item) *samplerv1.Item {
	item = proto.CloneOf(item)
	for _, content := range Content(item) {
		if content.GetImage() != nil {
			content.Kind = &samplerv1.Content_Text{Text: refusedImageNote}
		}
	}
	return item
}

// Content returns the content of a message or of a tool's output.
func Content(item *samplerv1.Item) []*samplerv1.Content {
	if item.GetMessage() != nil {
		return item.GetMessage().GetContent()
	}
	return item.GetToolOutput().GetContent()
}

// HasImages reports whether any of an item's content is an image.
func HasImages(item *samplerv1.Item) bool {
	return slices.ContainsFunc(Content(item), func(content *samplerv1.Content) bool { return content.GetImage() != nil })
}
