package wire

import "encoding/json"

// McpToolCall is an Item.
type McpToolCall struct {
	ItemHead
	Server     string          `json:"server"`
	Tool       string          `json:"tool"`
	Arguments  any             `json:"arguments"`
	Status     string          `json:"status"`
	Result     json.RawMessage `json:"result,omitempty"`
	Error      *McpError       `json:"error,omitempty"`
	DurationMS *int64          `json:"durationMs,omitempty"`
}

// An McpError says why a call has no result.
type McpError struct {
	Message string `json:"message"`
}

// McpStartup is the parameters of mcpServer/startupStatus/updated.
type McpStartup struct {
	ThreadID string `json:"threadId"`
	Name     string `json:"name"`
	Status   string `json:"status"`
	Error    string `json:"error,omitempty"`
}

// Elicitation is the parameters of mcpServer/elicitation/request, which also asks for the approval of a call.
type Elicitation struct {
	TurnRef
	ServerName      string         `json:"serverName"`
	Mode            string         `json:"mode"`
	Message         string         `json:"message"`
	RequestedSchema any            `json:"requestedSchema,omitempty"`
	URL             string         `json:"url,omitempty"`
	ElicitationID   *string        `json:"elicitationId,omitempty"`
	Meta            map[string]any `json:"_meta,omitempty"`
}

// An ElicitationReply is its result.
type ElicitationReply struct {
	Action  string         `json:"action"`
	Content map[string]any `json:"content"`
	Meta    struct {
		Persist string `json:"persist"`
	} `json:"_meta"`
}

// An McpServer is an entry of mcpServerStatus/list.
type McpServer struct {
	Name              string               `json:"name"`
	AuthStatus        string               `json:"authStatus"`
	RuntimeStatus     string               `json:"runtimeStatus"`
	ServerInfo        *McpServerInfo       `json:"serverInfo,omitempty"`
	Tools             map[string]McpTool   `json:"tools"`
	ToolsError        string               `json:"toolsError,omitempty"`
	Resources         List[map[string]any] `json:"resources"`
	ResourceTemplates List[map[string]any] `json:"resourceTemplates"`
}

// McpServerInfo is what a server calls itself.
type McpServerInfo struct {
	Name    string `json:"name"`
	Version string `json:"version"`
}

// An McpTool is as its server lists it.
type McpTool struct {
	Name        string          `json:"name"`
	Title       string          `json:"title,omitempty"`
	Description string          `json:"description,omitempty"`
	InputSchema json.RawMessage `json:"inputSchema"`
	Annotations struct {
		ReadOnly    bool  `json:"readOnlyHint"`
		Destructive *bool `json:"destructiveHint,omitempty"`
		OpenWorld   *bool `json:"openWorldHint,omitempty"`
	} `json:"annotations"`
}
