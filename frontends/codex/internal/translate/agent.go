package translate

import (
	"github.com/spindle/spindle/frontends/codex/internal/wire"
	"github.com/spindle/spindle/internal/toolcall"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// collabTools has the protocol's name for each tool of either set.
var collabTools = map[string]string{
	"spawn_agent": "spawnAgent", "wait_agent": "wait",
	"send_input": "sendInput", "close_agent": "closeAgent", "resume_agent": "resumeAgent",
	"send_message": "sendMessage", "followup_task": "followupTask", "interrupt_agent": "interruptAgent", "list_agents": "listAgents",
}

var agentStatuses = map[spindlev1.SubAgentStatus]string{
	spindlev1.SubAgentStatus_SUB_AGENT_STATUS_RUNNING:     "running",
	spindlev1.SubAgentStatus_SUB_AGENT_STATUS_COMPLETED:   "completed",
	spindlev1.SubAgentStatus_SUB_AGENT_STATUS_ERRORED:     "errored",
	spindlev1.SubAgentStatus_SUB_AGENT_STATUS_INTERRUPTED: "interrupted",
	spindlev1.SubAgentStatus_SUB_AGENT_STATUS_SHUTDOWN:    "shutdown",
	spindlev1.SubAgentStatus_SUB_AGENT_STATUS_NOT_FOUND:   "notFound",
}

func isCollab(tool *spindlev1.ToolCall) bool {
	return toolcall.Delegates(tool) && collabTools[tool.GetName()] != ""
}

func (c *call) collab(result *spindlev1.ToolResult) wire.Item {
	tool := c.item.GetToolCall()
	args := toolcall.ArgsOf(tool)
	told := wire.CollabCall{
		ItemHead: c.head("collabAgentToolCall"), Tool: collabTools[tool.GetName()], Status: callStatus(result), SenderThreadID: c.threadID,
		AgentsStates: map[string]wire.AgentState{}, Prompt: args.Message, Model: args.Model, ReasoningEffort: args.Effort,
	}
	if told.Status == wire.StatusDeclined {
		told.Status = wire.StatusFailed
	}
	for _, agent := range result.GetDelegation().GetAgents() {
		told.ReceiverThreadIDs = append(told.ReceiverThreadIDs, agent.GetThreadId())
		told.AgentsStates[agent.GetThreadId()] = wire.AgentState{Status: agentStatuses[agent.GetStatus()], Message: agent.GetMessage()}
	}
	return told
}

func (c *call) sleep() wire.Item {
	args := toolcall.ArgsOf(c.item.GetToolCall())
	return wire.Sleep{ItemHead: c.head("sleep"), DurationMS: int64(min(max(args.DurationMS, 0), 1<<53))}
}

// placed gives a thread its place in a tree of agents, if it has one.
func placed(told wire.Thread, place *spindlev1.SubAgent) wire.Thread {
	if place != nil {
		var source wire.SpawnSource
		source.SubAgent.Spawn = wire.Spawn{
			ParentThreadID: place.GetParentThreadId(), Depth: place.GetDepth(), Path: place.GetPath(), Nickname: place.GetNickname(), Role: place.GetRole(),
		}
		told.Source, told.SessionID, told.ParentThreadID = source, place.GetRootThreadId(), place.GetParentThreadId()
		told.AgentNickname, told.AgentRole = place.GetNickname(), place.GetRole()
	}
	return told
}
