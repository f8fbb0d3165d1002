package thread

import (
	"context"

	"google.golang.org/protobuf/proto"

	executorv1 "github.com/spindle/spindle/proto/spindle/executor/v1"
	"github.com/spindle/spindle/services/executor/internal/egress"
	"github.com/spindle/spindle/services/executor/internal/mcpclient"
	"github.com/spindle/spindle/services/executor/internal/process"
	"github.com/spindle/spindle/services/executor/internal/sandbox"
	"github.com/spindle/spindle/services/executor/internal/wire"
)

// ListMcpTools tells how one of a sandbox's MCP servers stands.
func (r *Registry) ListMcpTools(ctx context.Context, request *executorv1.ListMcpToolsRequest) (*executorv1.ListMcpToolsResponse, error) {
	if request.GetScope().GetWorkspace() == nil {
		return r.listAtOutpost(ctx, request)
	}
	return serve(ctx, r, request.GetScope(), takeUnlessEnded(ctx), func(v *visit) (*executorv1.ListMcpToolsResponse, error) {
		b, err := v.box(ctx)
		if err != nil {
			return nil, err
		}
		return b.servers.List(ctx, request, v.mcpPlace(ctx, b)), nil
	})
}

// CallMcp makes a request of one of a sandbox's MCP servers. Its result is a CallMcpResponse.
func (r *Registry) CallMcp(request *executorv1.CallMcpRequest) (*Call, error) {
	if request.GetScope().GetWorkspace() == nil {
		return r.callAtOutpost(request)
	}
	return r.once(request.GetScope(), request.GetCall(), func(ctx context.Context, v *visit, _ *process.Preview) (proto.Message, error) {
		b, done, err := v.boxOfServer(ctx, request.GetServer())
		if err != nil {
			return nil, err
		}
		defer done()
		return r.callServer(ctx, &b.servers, request, v.mcpPlace(ctx, b))
	})
}

func (r *Registry) callServer(ctx context.Context, servers *mcpclient.Set, request *executorv1.CallMcpRequest, place mcpclient.Place) (proto.Message, error) {
	waiting, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	defer context.AfterFunc(r.grace, func() { stop(errShuttingDown) })()
	response := servers.Call(waiting, request.GetCall().GetId(), request.GetServer(), request.GetRequest(), place)
	return response, context.Cause(ctx)
}

// boxOfServer is markedBox, for a server that can change the workspace.
func (v *visit) boxOfServer(ctx context.Context, server *executorv1.McpTarget) (b *box, done func(), err error) {
	if server.GetDefinition().GetUrl() == "" || v.registry.Overtime() {
		return v.markedBox(ctx)
	}
	b, err = v.box(ctx)
	return b, func() {}, err
}

// webPlace is all that an HTTP server needs.
func (t *thread) webPlace(scope *executorv1.Scope, client egress.Client) mcpclient.Place {
	return mcpclient.Place{
		Client: client, Vault: t.registry.config.Vault.Tenant(t.key.tenant), Tokens: t.registry.tokens, DeniedHosts: scope.GetPermissions().GetDeniedHosts(),
	}
}

func (v *visit) mcpPlace(ctx context.Context, b *box) mcpclient.Place {
	place := v.webPlace(v.scope, v.client)
	place.Spawn = func(command wire.Command) (*sandbox.Child, error) {
		done, err := v.prepare(ctx, b)
		if err != nil {
			return nil, err
		}
		defer done()
		command.Dir = pathIn(v.scope, command.Dir)
		return b.Spawn(command)
	}
	return place
}

// Busy reports whether the sandbox has anything that would be lost with it. MCP servers start again on use.
func (b *box) Busy() bool { return b.servers.Asking() || b.Sandbox.Busy(b.servers.Programs()...) }

// Stop returns once the sandbox is gone, and its connections to MCP servers.
func (b *box) Stop() {
	b.Sandbox.Stop()
	b.servers.Close()
}
