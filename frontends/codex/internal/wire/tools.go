package wire

import "encoding/json"

// A DynamicTool is a client's function, or a namespace of them.
type DynamicTool struct {
	// Type is empty in the older form, which has Namespace and ExposeToContext.
	Type            string          `json:"type"`
	Name            string          `json:"name"`
	Description     string          `json:"description"`
	InputSchema     json.RawMessage `json:"inputSchema"`
	DeferLoading    bool            `json:"deferLoading"`
	Tools           []DynamicTool   `json:"tools"`
	Namespace       string          `json:"namespace"`
	ExposeToContext *bool           `json:"exposeToContext"`
}

// DynamicToolCall is the parameters of item/tool/call.
type DynamicToolCall struct {
	TurnRef
	CallID    string          `json:"callId"`
	Namespace string          `json:"namespace,omitempty"`
	Tool      string          `json:"tool"`
	Arguments json.RawMessage `json:"arguments"`
}

// A DynamicToolResult has one of its last three fields.
type DynamicToolResult struct {
	Success           bool            `json:"success"`
	ContentItems      []ToolOutput    `json:"contentItems"`
	StructuredContent json.RawMessage `json:"structuredContent"`
	ErrorMessage      string          `json:"errorMessage"`
}
