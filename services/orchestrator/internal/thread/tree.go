package thread

import (
	"slices"

	"github.com/google/uuid"

	storedv1 "github.com/spindle/spindle/proto/spindle/stored/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/prompt"
)

// Relative returns the key of another thread of the same tree. The id must be a UUID.
func (k Key) Relative(id string) Key {
	k.ID = uuid.MustParse(id)
	return k
}

// Root returns the thread at the top of this one's tree, given its place there. One that has no place is its own root.
func (k Key) Root(place *spindlev1.SubAgent) Key {
	if place == nil {
		return k
	}
	return k.Relative(place.GetRootThreadId())
}

// SubAgent returns the thread's place in a tree of agents, or nil if no agent has spawned it.
func (s *State) SubAgent() *spindlev1.SubAgent { return s.summary.GetSubAgent() }

// Bequest returns what a sub-agent starts with: the attached files, and perhaps the conversation. It is nil if that is nothing.
func (s *State) Bequest(conversation bool) *storedv1.Inheritance {
	bequest := &storedv1.Inheritance{Files: s.Files}
	if conversation {
		bequest.Conversation = s.Projection.Conversation()
	} else if len(s.Files) == 0 {
		return nil
	}
	return bequest
}

// Inherit gives a sub-agent, of which only the creation has been folded in, what its parent has left it.
func (s *State) Inherit(inheritance *storedv1.Inheritance) {
	s.Files, s.Projection = slices.Clip(inheritance.GetFiles()), prompt.Inherit(inheritance.GetConversation())
}
