package sandbox

import (
	"context"
	"time"

	executorv1 "github.com/spindle/spindle/proto/spindle/executor/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// An McpHost is where MCP servers are reached from: a Sandbox, or an outpost.
type McpHost interface {
	// Environment is nil for an outpost.
	Environment() *spindlev1.Environment
	ListMcpTools(context.Context, *executorv1.ListMcpToolsRequest) (*executorv1.ListMcpToolsResponse, error)
	CallMcp(context.Context, *Effect, *executorv1.McpTarget, *executorv1.McpRequest) (*executorv1.CallMcpResponse, error)
}

// Outpost returns the host of a thread that has no environment. It takes no slot, and reaches only servers over HTTP.
func (t *Thread) Outpost(purpose Purpose) McpHost {
	return Sandbox{link: t.toOutpost, purpose: purpose, admitted: true}
}

// ListMcpTools asks how one of the sandbox's MCP servers stands. It fills in the request's scope.
func (s Sandbox) ListMcpTools(ctx context.Context, request *executorv1.ListMcpToolsRequest) (*executorv1.ListMcpToolsResponse, error) {
	return send(ctx, s, request.GetWait().AsDuration()+fileTimeout, func(ctx context.Context, on session) (*executorv1.ListMcpToolsResponse, error) {
		request.Scope = on.scope
		return on.ListMcpTools(ctx, request)
	})
}

// CallMcp makes a request of one of the sandbox's MCP servers.
func (s Sandbox) CallMcp(ctx context.Context, effect *Effect, server *executorv1.McpTarget, request *executorv1.McpRequest) (*executorv1.CallMcpResponse, error) {
	patience := time.Duration(server.GetDefinition().GetStartupTimeoutSec()+server.GetDefinition().GetToolTimeoutSec()) * time.Second
	return cause(ctx, s, effect, patience+fileTimeout, func(ctx context.Context, on session, call *executorv1.Call) (*executorv1.CallMcpResponse, error) {
		return unary(ctx, on.CallMcp, &executorv1.CallMcpRequest{Scope: on.scope, Call: call, Server: server, Request: request})
	})
}
