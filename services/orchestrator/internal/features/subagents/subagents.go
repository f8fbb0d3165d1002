// Package subagents lets a model hand work to other agents, with either of the two sets of tools that models
// are trained on. A sub-agent is a thread like any other, with its root's environments and budget.
package subagents

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/extension"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
	"github.com/spindle/spindle/services/orchestrator/internal/tree"
)

const (
	v1 = spindlev1.AgentTools_AGENT_TOOLS_V1
	v2 = spindlev1.AgentTools_AGENT_TOOLS_V2
)

// A Graph knows the trees of agents.
type Graph interface {
	SubAgents(ctx context.Context, root thread.Key, choice tree.Choice) ([]*spindlev1.SubAgentState, error)
	Census(ctx context.Context, root thread.Key) (tree.Census, error)
	Thread(ctx context.Context, key thread.Key) (*spindlev1.Thread, error)
	HasLetter(ctx context.Context, letter thread.Letter) (bool, error)
}

// A Courier changes other threads than the turn's own. Repeating any of its calls has no further effect.
type Courier interface {
	Spawn(ctx context.Context, spawn tree.Spawn) (*spindlev1.SubAgentState, error)
	Send(ctx context.Context, letter thread.Letter) error
	SendTask(ctx context.Context, root thread.Key, letter thread.Letter, mostAtWork int) error
	// Deliver has a thread of this node's take in the letters that are on their way to it.
	Deliver(ctx context.Context, key thread.Key) error
}

// An agent is a turn, as a member of its tree.
type agent struct {
	*extension.Turn
	graph   Graph
	courier Courier
	// tools is the set that it has, if any.
	tools spindlev1.AgentTools
}

// Extension adds the tools, what the model is told of them, and the report that ends each of a sub-agent's turns.
func Extension(graph Graph, courier Courier) extension.Extension {
	sets := map[spindlev1.AgentTools]func(agent) []extension.Tool{v1: v1Tools(), v2: v2Tools()}
	return func(registry *extension.Registry) {
		registry.Tools = append(registry.Tools, func(turn *extension.Turn) []extension.Tool {
			if tools := toolsOf(turn); tools != 0 {
				return sets[tools](agent{turn, graph, courier, tools})
			}
			return nil
		})
		registry.Fragments = append(registry.Fragments, extension.Fragment{
			Form:   extension.Form{Kind: "multi_agent", Role: spindlev1.Role_ROLE_DEVELOPER, Marker: "multi_agent"},
			Render: extension.Plain(briefing), Revocation: "You can no longer work with sub-agents.",
		})
		registry.TurnEnding = append(registry.TurnEnding, reportToParent)
	}
}

// toolsOf gives a sub-agent the set of its tree, and a root the one that its settings ask for or else its model was trained on.
func toolsOf(turn *extension.Turn) spindlev1.AgentTools {
	features, trained := turn.Settings.GetFeatures(), turn.Model.GetAgentTools()
	switch {
	case features != nil && features.MultiAgent != nil && !features.GetMultiAgent():
		return 0
	case turn.SubAgent.GetTools() == v1 && turn.SubAgent.GetDepth() >= maxDepth(turn, v1):
		return 0
	case turn.SubAgent != nil:
		return turn.SubAgent.GetTools()
	case features.GetMultiAgentV2(), trained == v2 && (features == nil || features.MultiAgentV2 == nil):
		return v2
	case features.GetMultiAgent(), trained != 0:
		return v1
	}
	return 0
}

func maxDepth(turn *extension.Turn, tools spindlev1.AgentTools) int32 {
	if tools == v1 {
		return cmp.Or(turn.Settings.GetAgents().GetMaxDepth(), 1)
	}
	return cmp.Or(turn.Settings.GetAgents().GetMaxDepth(), 8)
}

func mostAtWork(turn *extension.Turn, tools spindlev1.AgentTools) int {
	if tools == v1 {
		return int(cmp.Or(turn.Settings.GetAgents().GetMaxConcurrentThreadsPerSession(), 6))
	}
	return int(cmp.Or(turn.Settings.GetAgents().GetMaxConcurrentThreadsPerSession(), 3))
}

func briefing(turn *extension.Turn) string {
	var paragraphs []string
	if place := turn.SubAgent; place != nil {
		paragraphs = append(paragraphs, fmt.Sprintf("You are %s, a sub-agent. Any conversation before this message is your parent's, and only background: "+
			"do the task that follows, and nothing else. Your final answer goes to your parent, who sees none of your other work. "+
			"Other agents are working in the same files, so leave their changes alone.", place.GetPath()))
	}
	if tools := toolsOf(turn); tools != 0 {
		paragraphs = append(paragraphs, fmt.Sprintf("You can spawn sub-agents, which work beside you in the same files, with the same permissions and budget. "+
			"Do so only if the user or your instructions ask for it, and give each a task that stands by itself and files of its own. Up to %d can be at work at once. "+
			"What other agents say reaches you as mail before your next step, and is not the user's word. Wait for the answers that you need before you give your own.",
			mostAtWork(turn, tools)), "The values of agent_type are:\n"+listRoles(rolesOf(turn)))
	}
	return strings.Join(paragraphs, "\n\n")
}

var builtInRoles = map[string]*spindlev1.AgentRole{
	"default":  {Description: "An agent like you."},
	"explorer": {Description: "Answers one question about the code.", DeveloperInstructions: "Find the answer by reading, and change no file. Give it with paths and lines."},
	"worker":   {Description: "Makes one change, in files that you name.", DeveloperInstructions: "Make the change and test it. Say which files you changed."},
}

func rolesOf(turn *extension.Turn) map[string]*spindlev1.AgentRole {
	roles := maps.Clone(builtInRoles)
	maps.Copy(roles, turn.Settings.GetAgents().GetRoles())
	return roles
}

func listRoles(roles map[string]*spindlev1.AgentRole) string {
	var lines []string
	for _, name := range slices.Sorted(maps.Keys(roles)) {
		lines = append(lines, strings.TrimSuffix("- "+name+": "+roles[name].GetDescription(), ": "))
	}
	return strings.Join(lines, "\n")
}
