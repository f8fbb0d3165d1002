package session

import (
	"context"

	"google.golang.org/protobuf/types/known/structpb"

	"github.com/spindle/spindle/frontends/codex/internal/translate"
	"github.com/spindle/spindle/frontends/codex/internal/wire"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

type mcpParams struct {
	ThreadID   string         `json:"threadId"`
	Server     string         `json:"server"`
	ServerName string         `json:"serverName"`
	Detail     string         `json:"detail"`
	Tool       string         `json:"tool"`
	Arguments  map[string]any `json:"arguments"`
	Meta       map[string]any `json:"_meta"`
	URI        string         `json:"uri"`
}

// threadOf returns the thread that a request names, or else the one with a workspace that the connection has used last, if any.
func (x *exchange) threadOf(params *mcpParams) string {
	for _, sub := range x.threads.recent() {
		if params.ThreadID == "" && len(sub.environments) > 0 {
			return sub.threadID
		}
	}
	return params.ThreadID
}

func (x *exchange) listMcpServers(ctx context.Context, params *mcpParams) (any, error) {
	var page wire.Page[wire.McpServer]
	threadID := x.threadOf(params)
	if threadID == "" {
		return page, nil
	}
	listed, err := x.api.Mcp.ListMcpServers(ctx, &spindlev1.ListMcpServersRequest{ThreadId: threadID, IncludeResources: params.Detail != "toolsAndAuthOnly"})
	for _, report := range listed.GetServers() {
		if params.ServerName == "" || params.ServerName == report.GetName() {
			page.Data = append(page.Data, translate.McpServer(report))
		}
	}
	return page, err
}

func (x *exchange) callMcpTool(ctx context.Context, params *mcpParams) (any, error) {
	request := &spindlev1.CallMcpToolRequest{ThreadId: params.ThreadID, Server: params.Server, Tool: params.Tool}
	// Both were JSON just now.
	request.Arguments, _ = structpb.NewStruct(params.Arguments)
	request.Meta, _ = structpb.NewStruct(params.Meta)
	response, err := x.api.Mcp.CallMcpTool(ctx, request)
	return response.GetResult().AsMap(), err
}

func (x *exchange) readMcpResource(ctx context.Context, params *mcpParams) (any, error) {
	threadID := x.threadOf(params)
	if threadID == "" {
		return nil, refusal("a server is reached through a thread: give a threadId")
	}
	response, err := x.api.Mcp.ReadMcpResource(ctx, &spindlev1.ReadMcpResourceRequest{ThreadId: threadID, Server: params.Server, Uri: params.URI})
	return response.GetResult().AsMap(), err
}

// reloadMcpServers is for all the threads that the connection follows.
func (x *exchange) reloadMcpServers(ctx context.Context, _ *wire.Empty) (any, error) {
	for _, sub := range x.threads.recent() {
		if _, err := x.api.Mcp.ResetMcpServers(ctx, &spindlev1.ResetMcpServersRequest{ThreadId: sub.threadID}); err != nil {
			return nil, err
		}
	}
	return wire.Empty{}, nil
}
