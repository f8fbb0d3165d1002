package thread

import (
	"slices"

	"google.golang.org/protobuf/proto"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// MaxFoundTools keeps a request within the 128 tools that some providers take.
const MaxFoundTools = 32

// findTools folds a search's result, or a compaction. A tool that is known already keeps its
// place, so the prompt stays as it was. Room is made by those that were found longest ago, and not now.
func (s *State) findTools(item *spindlev1.Item) {
	if item.GetCompaction() != nil {
		s.FoundTools = nil
	}
	found := item.GetToolResult().GetFoundTools().GetTools()
	if len(found) == 0 {
		return
	}
	among := func(names []*spindlev1.ToolName, name *spindlev1.ToolName) bool {
		return slices.ContainsFunc(names, func(other *spindlev1.ToolName) bool { return proto.Equal(name, other) })
	}
	all := slices.Clone(s.FoundTools)
	for _, name := range found {
		if !among(all, name) {
			all = append(all, name)
		}
	}
	excess := len(all) - MaxFoundTools
	s.FoundTools = slices.DeleteFunc(all, func(name *spindlev1.ToolName) bool {
		goes := excess > 0 && !among(found, name)
		if goes {
			excess--
		}
		return goes
	})
}
