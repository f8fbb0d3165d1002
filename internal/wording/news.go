package wording

import (
	"fmt"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// News returns what a person should know of an event that is no part of the work itself, if anything.
func News(event *spindlev1.Event) string {
	switch lost := len(event.GetWorkspaceMoved().GetLostCallIds()); {
	case event.GetHistoryRepaired() != nil:
		return "Leaving out history that the provider refuses: " + event.GetHistoryRepaired().GetCause().GetMessage()
	case event.GetTurnSuspended() != nil && !event.GetTurnSuspended().GetParked():
		return "The server is stopping. The turn goes on there or on another."
	case event.GetExecutorWait().GetReason() != "":
		return "Waiting for an executor: " + event.GetExecutorWait().GetReason()
	case event.GetShareWait().GetReason() != "":
		return "Waiting: " + event.GetShareWait().GetReason()
	case event.GetMcpServerChanged().GetState() == spindlev1.McpServerState_MCP_SERVER_STATE_STARTING:
		return "Starting the MCP server " + event.GetMcpServerChanged().GetName() + "."
	case event.GetInputRefused() != nil:
		return "A message was not passed to the model: " + event.GetInputRefused().GetReason()
	case lost > 0:
		return fmt.Sprintf("An executor was lost, and with it the changes of %d of the model's calls. The model has been told which.", lost)
	case event.GetStepStarted().GetCompaction() != 0:
		return "Summarising the history, to make room in the model's context."
	default:
		return event.GetWarning().GetMessage()
	}
}
