// Package tree has the rules of a tree of agents: their paths, their statuses, and how many there may be.
package tree

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"

	"github.com/google/uuid"

	"github.com/spindle/spindle/internal/text"
	storedv1 "github.com/spindle/spindle/proto/spindle/stored/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/fault"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
)

const (
	// Root is the path of the thread at the top.
	Root = "/root"
	// MaxAgents bounds a tree's sub-agents, whether or not they are at work.
	MaxAgents = 1000
	// MaxMessageBytes bounds what one agent says to another.
	MaxMessageBytes = 64 << 10
	// ListedMessageBytes is how much of an answer a list shows.
	ListedMessageBytes = 1 << 10
)

// The statuses of a sub-agent.
const (
	Running     = spindlev1.SubAgentStatus_SUB_AGENT_STATUS_RUNNING
	Completed   = spindlev1.SubAgentStatus_SUB_AGENT_STATUS_COMPLETED
	Errored     = spindlev1.SubAgentStatus_SUB_AGENT_STATUS_ERRORED
	Interrupted = spindlev1.SubAgentStatus_SUB_AGENT_STATUS_INTERRUPTED
	Shutdown    = spindlev1.SubAgentStatus_SUB_AGENT_STATUS_SHUTDOWN
	NotFound    = spindlev1.SubAgentStatus_SUB_AGENT_STATUS_NOT_FOUND
)

var name = regexp.MustCompile(`^[a-z0-9_]{1,64}$`)

// PathOf returns the path of a thread that has a place in a tree, or is at its top.
func PathOf(place *spindlev1.SubAgent) string { return cmp.Or(place.GetPath(), Root) }

// Child returns the path of an agent's child.
func Child(parent, child string) (string, error) {
	if !name.MatchString(child) || child == "root" {
		return "", fmt.Errorf("%q cannot name an agent: use up to 64 lowercase letters, digits and underscores, and not \"root\"", text.Head(child, 80))
	}
	return parent + "/" + child, nil
}

// Resolve returns the path that an agent means by another, which is below its own unless it starts at the root.
func Resolve(own, target string) (path string, err error) {
	if target == Root {
		return Root, nil
	} else if rest, absolute := strings.CutPrefix(target, Root+"/"); absolute {
		own, target = Root, rest
	}
	path = own
	for child := range strings.SplitSeq(target, "/") {
		if path, err = Child(path, child); err != nil {
			return "", err
		}
	}
	return path, nil
}

// A Choice selects the agents of a tree that match any part of it.
type Choice struct {
	IDs          []uuid.UUID
	Path, Prefix string
	// MessageBytes is how much of each one's last answer or error is wanted.
	MessageBytes int
}

// Below chooses the descendants of the agent at a path, for a list.
func Below(path string) Choice { return Choice{Prefix: path + "/", MessageBytes: ListedMessageBytes} }

// Outcome returns the status that a turn leaves its agent with, and the start of its answer or error.
func Outcome(ended *spindlev1.Turn, maxBytes int) (status spindlev1.SubAgentStatus, message string) {
	switch {
	case ended.GetStatus() == spindlev1.TurnStatus_TURN_STATUS_COMPLETED:
		status, message = Completed, ended.GetAnswer()
	case ended.GetStatus() == spindlev1.TurnStatus_TURN_STATUS_FAILED:
		status, message = Errored, ended.GetError().GetMessage()
	default:
		status = Interrupted
	}
	if len(message) > maxBytes {
		message = text.Head(message, maxBytes) + "… [cut short]"
	}
	return status, message
}

// A Census counts a tree's sub-agents.
type Census struct {
	// AtWork leaves out the one that is about to be set to work.
	Agents, AtWork int
	PathTaken      bool
}

// AdmitTask says why one more agent cannot be set to work, if it cannot.
func (c Census) AdmitTask(mostAtWork int) error {
	if c.AtWork >= mostAtWork {
		return fault.New(fault.KindLimit, "%d sub-agents are at work, and the limit is %d: wait for one to finish", c.AtWork, mostAtWork)
	}
	return nil
}

// AdmitNew says why an agent cannot be spawned, if it cannot.
func (c Census) AdmitNew(path string, mostAtWork int) error {
	switch {
	case c.PathTaken:
		return fault.New(fault.KindExists, "there is an agent %s already: give it the task, or choose another name", path)
	case c.Agents >= MaxAgents:
		return fault.New(fault.KindLimit, "this thread has had %d sub-agents, which is the limit: give the task to one of them", c.Agents)
	}
	return c.AdmitTask(mostAtWork)
}

// A Spawn is a sub-agent that is about to be created.
type Spawn struct {
	Key thread.Key
	// Thread has its place in the tree, all but the name of its inheritance.
	Thread *spindlev1.Thread
	// Inheritance may be nil.
	Inheritance *storedv1.Inheritance
	Task        *spindlev1.Input
	// Chosen has those of its settings that its parent's model or its role chose, which may be ones that it cannot have.
	Chosen     *spindlev1.Settings
	MostAtWork int
}
