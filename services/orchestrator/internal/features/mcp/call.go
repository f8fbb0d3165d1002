package mcp

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"

	executorv1 "github.com/spindle/spindle/proto/spindle/executor/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/approval"
	"github.com/spindle/spindle/services/orchestrator/internal/extension"
	"github.com/spindle/spindle/services/orchestrator/internal/features/turnmeta"
	"github.com/spindle/spindle/services/orchestrator/internal/permission"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
)

const (
	modeAuto    = spindlev1.McpApprovalMode_MCP_APPROVAL_MODE_AUTO
	modeWrites  = spindlev1.McpApprovalMode_MCP_APPROVAL_MODE_WRITES
	modeApprove = spindlev1.McpApprovalMode_MCP_APPROVAL_MODE_APPROVE
)

// A caller runs the tools of one catalog.
type caller struct {
	*panel
	*member
	listed *catalog
}

func (c caller) isParallel(call *spindlev1.ToolCall) bool {
	return c.definition.GetSupportsParallelToolCalls() || c.listed.byAlias[call.GetName()].GetReadOnly()
}

func (c caller) run(ctx context.Context, call extension.Call) (*spindlev1.ToolResult, error) {
	turn, t := c.turn.Load(), c.listed.byAlias[call.GetName()]
	arguments, err := call.Object()
	if err != nil {
		return nil, err
	}
	if err := c.approve(ctx, turn, call, t, arguments); err != nil {
		return nil, err
	}
	meta, err := metaOf(turn, call.ID)
	if err != nil {
		return nil, err
	}
	defer c.called.Store(true)
	encoded, err := c.converse(ctx, call, &executorv1.McpToolCall{Name: t.GetName(), Arguments: []byte(arguments), Meta: meta, Elicitation: elicitationPolicy(turn)})
	if err != nil {
		return nil, warnOfOutage(turn, err)
	}
	return toolResult(ctx, turn, &spindlev1.McpResult{Server: c.name, Tool: t.GetName()}, encoded)
}

func metaOf(turn *extension.Turn, callID string) ([]byte, error) {
	var occasion extension.Occasion
	if err := turn.Journal.Read(func(log *thread.Log) { occasion = extension.OccasionIn(&log.State) }); err != nil {
		return nil, err
	}
	return json.Marshal(turnmeta.ForMCP(turn, occasion, callID))
}

func warnOfOutage(turn *extension.Turn, err error) error {
	if _, is := errors.AsType[outageError](err); is {
		_ = turn.Journal.Stage(func(log *thread.Log) { log.WarnOnce(err.Error()) }) // After an error, no result is logged either.
	}
	return err
}

// converse makes a call, and puts the server's questions to a person. Each answer is an effect of
// its own, so a later owner gets the same responses in turn, and the server hears nothing twice.
func (c caller) converse(ctx context.Context, call extension.Call, opening *executorv1.McpToolCall) ([]byte, error) {
	firstID, request := call.Effect().ID, &executorv1.McpRequest{Kind: &executorv1.McpRequest_Tool{Tool: opening}}
	for {
		response, err := c.in.CallMcp(ctx, call.Effect(), c.target, request)
		if err != nil {
			return nil, err
		} else if response.GetElicitation() == nil {
			return c.resultOf(response)
		}
		answer, err := call.Ask(ctx, &spindlev1.Question{Kind: &spindlev1.Question_McpElicitation{McpElicitation: response.GetElicitation()}})
		if err != nil {
			return nil, err
		}
		resumption := &executorv1.McpResumption{CallId: firstID, Action: "cancel"}
		if answer.GetDecision() == spindlev1.Decision_DECISION_DECLINE {
			resumption.Action = "decline"
		} else if extension.Accepted(answer) {
			if resumption.Action = "accept"; response.GetElicitation().GetUrl() == "" {
				resumption.Content, err = json.Marshal(answer.GetContent().AsMap())
			}
		}
		if err != nil {
			return nil, err
		}
		request = &executorv1.McpRequest{Kind: &executorv1.McpRequest_Resumption{Resumption: resumption}}
	}
}

// isUnchecked reports whether a turn was told both to ask nobody and that it may do anything.
func isUnchecked(turn *extension.Turn) bool {
	return turn.Settings.GetApprovals().GetPolicy() == spindlev1.ApprovalPolicy_APPROVAL_POLICY_NEVER &&
		permission.Mode(turn.Settings.GetPermissions()) == permission.FullAccess
}

func elicitationPolicy(turn *extension.Turn) executorv1.McpElicitationPolicy {
	switch {
	case permission.AskingOf(turn.Settings.GetApprovals()).ForMCP:
		return executorv1.McpElicitationPolicy_MCP_ELICITATION_POLICY_ASK
	case isUnchecked(turn):
		return executorv1.McpElicitationPolicy_MCP_ELICITATION_POLICY_CONFIRM
	}
	return executorv1.McpElicitationPolicy_MCP_ELICITATION_POLICY_UNSPECIFIED
}

// approve depends only on the log and the settings, so every owner asks the same.
func (c caller) approve(ctx context.Context, turn *extension.Turn, call extension.Call, t *tool, arguments string) error {
	mode := cmp.Or(c.definition.GetTools()[t.GetName()].GetApprovalMode(), c.definition.GetDefaultToolsApprovalMode(), modeAuto)
	if !needsConsent(mode, t.McpTool) || isUnchecked(turn) {
		return nil
	}
	if !permission.AskingOf(turn.Settings.GetApprovals()).ForMCP {
		return fmt.Errorf("%w: this tool needs approval, and the approval policy lets nobody be asked. "+
			`Do without it. The user can allow it with approval_mode = "approve" under [mcp_servers.%s.tools.%q]`, extension.ErrDeclined, c.name, t.GetName())
	}
	return approval.Obtain(ctx, call, &spindlev1.Question{
		EnvironmentId: c.in.Environment().GetId(),
		Kind:          &spindlev1.Question_McpTool{McpTool: &spindlev1.McpToolApproval{Server: c.name, Tool: t.GetName(), Arguments: arguments, CanRemember: mode == modeAuto}},
	})
}

func needsConsent(mode spindlev1.McpApprovalMode, t *spindlev1.McpTool) bool {
	switch mode {
	case modeApprove:
		return false
	case modeWrites:
		return !t.GetReadOnly()
	case modeAuto:
		harmless := t.Destructive != nil && t.OpenWorld != nil && !t.GetOpenWorld()
		return t.GetDestructive() || !t.GetReadOnly() && !harmless
	}
	return true
}
