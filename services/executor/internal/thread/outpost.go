package thread

import (
	"context"

	"google.golang.org/protobuf/proto"

	executorv1 "github.com/spindle/spindle/proto/spindle/executor/v1"
	"github.com/spindle/spindle/services/executor/internal/fault"
	"github.com/spindle/spindle/services/executor/internal/mcpclient"
	"github.com/spindle/spindle/services/executor/internal/process"
)

// outpost returns the servers of a scope that has no workspace, and so no sandbox for a program.
func (t *thread) outpost(scope *executorv1.Scope, server *executorv1.McpTarget) (_ *mcpclient.Set, done func(), _ error) {
	if server.GetDefinition().GetUrl() == "" {
		return nil, nil, fault.Invalid.Errorf("an MCP server that is a program needs a workspace")
	} else if t.registry.Overtime() {
		return nil, nil, errShuttingDown
	}
	return t.registry.outposts.Use(mcpclient.OutpostKey{Tenant: t.key.tenant, Thread: t.key.thread, Terms: boxKey(scope)})
}

func (r *Registry) listAtOutpost(ctx context.Context, request *executorv1.ListMcpToolsRequest) (*executorv1.ListMcpToolsResponse, error) {
	scope := request.GetScope()
	t, err := r.inScope(scope, func(*thread) error { return nil })
	if err != nil {
		return nil, err
	}
	defer t.leave()
	servers, done, err := t.outpost(scope, request.GetServer())
	if err != nil {
		return nil, err
	}
	defer done()
	return servers.List(ctx, request, t.webPlace(scope, t.clientOf(scope))), nil
}

func (r *Registry) callAtOutpost(request *executorv1.CallMcpRequest) (*Call, error) {
	scope := request.GetScope()
	return r.onceInThread(scope, request.GetCall(), func(ctx context.Context, t *thread, _ *process.Preview) (proto.Message, error) {
		servers, done, err := t.outpost(scope, request.GetServer())
		if err != nil {
			return nil, err
		}
		defer done()
		return r.callServer(ctx, servers, request, t.webPlace(scope, t.clientOf(scope)))
	})
}
