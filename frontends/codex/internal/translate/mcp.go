package translate

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"google.golang.org/protobuf/types/known/structpb"

	"github.com/spindle/spindle/frontends/codex/internal/wire"
	"github.com/spindle/spindle/internal/mcpserver"
	"github.com/spindle/spindle/internal/toolcall"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

const (
	mcpNamespacePrefix = "mcp__"
	elicitationRequest = "mcpServer/elicitation/request"
)

// The names of a server's states: in its notifications, and in its list.
var (
	startupStates = map[spindlev1.McpServerState]string{
		spindlev1.McpServerState_MCP_SERVER_STATE_STARTING: "starting",
		spindlev1.McpServerState_MCP_SERVER_STATE_READY:    "ready",
		spindlev1.McpServerState_MCP_SERVER_STATE_FAILED:   "failed",
	}
	runtimeStates = map[spindlev1.McpServerState]string{
		spindlev1.McpServerState_MCP_SERVER_STATE_STARTING:          "starting",
		spindlev1.McpServerState_MCP_SERVER_STATE_READY:             "connected",
		spindlev1.McpServerState_MCP_SERVER_STATE_FAILED:            "failed",
		spindlev1.McpServerState_MCP_SERVER_STATE_NEEDS_CREDENTIALS: "authenticationRequired",
	}
)

// formKeywords are those that Codex takes for a field, by its kind. It refuses a form that has any other.
var formKeywords = map[string][]string{
	"string": {"format", "minLength", "maxLength"}, "number": {"minimum", "maximum"}, "integer": {"minimum", "maximum"},
	"array": {"items", "minItems", "maxItems"}, "enum": {"enum", "enumNames"}, "oneOf": {"oneOf"},
}

// mcpCall has the names that the model knows, until a result gives the server's own.
func (c *call) mcpCall(item *spindlev1.Item) wire.Item {
	tool, result := c.item.GetToolCall(), item.GetToolResult()
	told := wire.McpToolCall{
		ItemHead: c.head("mcpToolCall"), Server: strings.TrimPrefix(tool.GetNamespace(), mcpNamespacePrefix), Tool: tool.GetName(),
		Arguments: c.arguments(), Status: wire.StatusInProgress,
	}
	if result == nil {
		return told
	}
	told.DurationMS = new(millis(item.GetEndTime()) - millis(item.GetStartTime()))
	detail := result.GetMcp()
	if detail != nil {
		told.Server, told.Tool = detail.GetServer(), detail.GetTool()
	}
	if result.GetStatus() == spindlev1.ToolStatus_TOOL_STATUS_COMPLETED && json.Valid([]byte(detail.GetJson())) {
		told.Status, told.Result = wire.StatusCompleted, json.RawMessage(detail.GetJson())
	} else {
		told.Status, told.Error = wire.StatusFailed, &wire.McpError{Message: toolcall.TextOf(result)}
	}
	return told
}

// mcpServerChanged keeps track of the servers that are starting, since a client shows each as that until it hears otherwise.
func (n *Narrator) mcpServerChanged(out Listener, status *spindlev1.McpServerStatus) {
	if name, told := startupStates[status.GetState()]; told && n.turn != nil {
		n.turn.startingServers[status.GetName()] = status.GetState() == spindlev1.McpServerState_MCP_SERVER_STATE_STARTING
		out.Notify("mcpServer/startupStatus/updated", wire.McpStartup{ThreadID: n.thread.GetId(), Name: status.GetName(), Status: name, Error: status.GetError()})
	}
}

// giveUpOnServers ends a turn's wait for those that are still starting.
func (t *turn) giveUpOnServers(out Listener) {
	for _, name := range slices.Sorted(maps.Keys(t.startingServers)) {
		if t.startingServers[name] {
			out.Notify("mcpServer/startupStatus/updated", wire.McpStartup{ThreadID: t.ref.ThreadID, Name: name, Status: "cancelled"})
		}
	}
}

func (t *turn) mcpApproval(call *spindlev1.McpToolApproval) wire.Elicitation {
	meta := map[string]any{"codex_approval_kind": "mcp_tool_call", "tool_name": call.GetTool(), "tool_params": json.RawMessage(call.GetArguments())}
	if call.GetCanRemember() {
		meta["persist"] = "session"
	}
	return wire.Elicitation{
		TurnRef: t.ref, ServerName: call.GetServer(), Mode: "form", RequestedSchema: formSchema("{}"), Meta: meta,
		Message: fmt.Sprintf("Allow the %s MCP server to run tool %q?", call.GetServer(), call.GetTool()),
	}
}

func (t *turn) elicitation(asked *spindlev1.McpElicitation) wire.Elicitation {
	told := wire.Elicitation{TurnRef: t.ref, ServerName: asked.GetServer(), Message: asked.GetMessage()}
	if asked.GetUrl() != "" {
		told.Mode, told.URL, told.ElicitationID = "url", asked.GetUrl(), new(asked.GetElicitationId())
	} else {
		told.Mode, told.RequestedSchema = "form", formSchema(asked.GetSchema())
	}
	return told
}

// formSchema keeps of a schema what Codex takes.
func formSchema(schema string) map[string]any {
	var given struct {
		Properties map[string]map[string]any `json:"properties"`
		Required   []string                  `json:"required"`
	}
	_ = json.Unmarshal([]byte(schema), &given) // What cannot be read is left out.
	fields := map[string]any{}
	for name, field := range given.Properties {
		kind, _ := field["type"].(string)
		for _, choice := range []string{"enum", "oneOf"} {
			if field[choice] != nil {
				kind = choice
			}
		}
		maps.DeleteFunc(field, func(keyword string, _ any) bool {
			return !slices.Contains([]string{"type", "title", "description", "default"}, keyword) && !slices.Contains(formKeywords[kind], keyword)
		})
		fields[name] = field
	}
	return map[string]any{"type": "object", "properties": fields, "required": wire.List[string](given.Required)}
}

// elicitationAnswer reads the result of either kind of request. To cancel one only dismisses it: the turn goes on.
func elicitationAnswer(question *spindlev1.Question, result json.RawMessage) *spindlev1.Answer {
	var reply wire.ElicitationReply
	if json.Unmarshal(result, &reply) != nil || reply.Action != "accept" {
		return &spindlev1.Answer{Decision: spindlev1.Decision_DECISION_DECLINE}
	}
	answer := &spindlev1.Answer{Decision: spindlev1.Decision_DECISION_ACCEPT}
	if question.GetMcpElicitation().GetSchema() != "" {
		maps.DeleteFunc(reply.Content, func(_ string, value any) bool { return value == nil })
		answer.Content, _ = structpb.NewStruct(reply.Content) // It was JSON just now.
	} else if question.GetMcpTool().GetCanRemember() && reply.Meta.Persist != "" {
		answer.Decision = spindlev1.Decision_DECISION_ACCEPT_FOR_THREAD
	}
	return answer
}

// McpServer describes a server for mcpServerStatus/list.
func McpServer(report *spindlev1.McpServerReport) wire.McpServer {
	told := wire.McpServer{
		Name: report.GetName(), AuthStatus: authStatus(report), RuntimeStatus: runtimeStates[report.GetState()],
		Tools: map[string]wire.McpTool{}, ToolsError: report.GetError(),
	}
	if catalog := report.GetCatalog(); catalog != nil {
		told.ServerInfo = &wire.McpServerInfo{Name: catalog.GetServerName(), Version: catalog.GetServerVersion()}
	}
	for _, tool := range report.GetCatalog().GetTools() {
		listed := wire.McpTool{Name: tool.GetName(), Title: tool.GetTitle(), Description: tool.GetDescription(), InputSchema: json.RawMessage(tool.GetInputSchema())}
		listed.Annotations.ReadOnly, listed.Annotations.Destructive, listed.Annotations.OpenWorld = tool.GetReadOnly(), tool.Destructive, tool.OpenWorld
		told.Tools[tool.GetName()] = listed
	}
	for _, resource := range report.GetResources() {
		told.Resources = append(told.Resources, resource.AsMap())
	}
	for _, template := range report.GetResourceTemplates() {
		told.ResourceTemplates = append(told.ResourceTemplates, template.AsMap())
	}
	return told
}

func authStatus(report *spindlev1.McpServerReport) string {
	switch definition := report.GetDefinition(); {
	case report.GetState() == spindlev1.McpServerState_MCP_SERVER_STATE_NEEDS_CREDENTIALS:
		return "notLoggedIn"
	case definition.GetBearerTokenEnvVar() != "":
		return "bearerToken"
	case mcpserver.Oauth(report.GetName(), definition) != nil:
		return "oAuth"
	}
	return "unsupported"
}
