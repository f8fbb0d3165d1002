package tools

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/types/known/emptypb"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/spindle/spindle/internal/mcpserver"
	metadatav1 "github.com/spindle/spindle/proto/spindle/metadata/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/api/caller"
	"github.com/spindle/spindle/services/orchestrator/internal/api/once"
	"github.com/spindle/spindle/services/orchestrator/internal/fault"
	"github.com/spindle/spindle/services/orchestrator/internal/features/mcp"
	"github.com/spindle/spindle/services/orchestrator/internal/features/plugins"
	"github.com/spindle/spindle/services/orchestrator/internal/sandbox"
	"github.com/spindle/spindle/services/orchestrator/internal/settings"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
)

// withServers lets `use` reach a thread's servers as its next turn would.
func withServers[Response any](ctx context.Context, s *server, threadID string, use func(mcp.Client) (Response, error)) (none Response, _ error) {
	turn, done, err := s.Inspector.LikelyTurn(ctx, caller.Thread(ctx, threadID))
	if err != nil {
		return none, err
	}
	defer done()
	response, err := use(mcp.Client{Source: plugins.Source{Library: s.Library}, Turn: turn})
	if errors.Is(err, sandbox.ErrUnknownOutcome) { // Clients send again whatever is unavailable.
		return none, fault.New(fault.KindConflict, "the request may or may not have been carried out: %v", err)
	}
	return response, err
}

func (s *server) ListMcpServers(ctx context.Context, request *spindlev1.ListMcpServersRequest) (*spindlev1.ListMcpServersResponse, error) {
	return withServers(ctx, s, request.GetThreadId(), func(client mcp.Client) (*spindlev1.ListMcpServersResponse, error) {
		reports, err := client.Survey(ctx, request.GetIncludeResources())
		return &spindlev1.ListMcpServersResponse{Servers: reports}, err
	})
}

func (s *server) CallMcpTool(ctx context.Context, request *spindlev1.CallMcpToolRequest) (*spindlev1.McpResponse, error) {
	arguments, argumentsErr := json.Marshal(request.GetArguments().AsMap())
	meta, metaErr := json.Marshal(request.GetMeta().AsMap())
	if err := errors.Join(argumentsErr, metaErr); err != nil {
		return nil, fault.Invalid("arguments", "%v", err)
	}
	return once.Elsewhere(ctx, s.Receipts, request, func(receipt *thread.Receipt) (*spindlev1.McpResponse, error) {
		effect := sandbox.Unlogged()
		effect.ID = once.ID(ctx, receipt).String() // A repeat that comes before the receipt then finds the first on the executor.
		return withServers(ctx, s, request.GetThreadId(), func(client mcp.Client) (*spindlev1.McpResponse, error) {
			return mcpResponse(client.Call(ctx, effect, mcp.ToolCall{Server: request.GetServer(), Tool: request.GetTool(), Arguments: arguments, Meta: meta}))
		})
	})
}

func (s *server) ReadMcpResource(ctx context.Context, request *spindlev1.ReadMcpResourceRequest) (*spindlev1.McpResponse, error) {
	return withServers(ctx, s, request.GetThreadId(), func(client mcp.Client) (*spindlev1.McpResponse, error) {
		return mcpResponse(client.Read(ctx, request.GetServer(), request.GetUri()))
	})
}

func mcpResponse(encoded []byte, err error) (*spindlev1.McpResponse, error) {
	if err != nil {
		return nil, err
	}
	response := &spindlev1.McpResponse{Result: &structpb.Struct{}}
	if err := protojson.Unmarshal(encoded, response.GetResult()); err != nil {
		return nil, fault.New(fault.KindConflict, "the server has answered, but its result cannot be read: %v", err)
	}
	return response, nil
}

func (s *server) ResetMcpServers(ctx context.Context, request *spindlev1.ResetMcpServersRequest) (*emptypb.Empty, error) {
	return once.Do(ctx, s.Receipts, request, func(receipt *thread.Receipt) (*emptypb.Empty, error) {
		return once.Commit(ctx, s.Sessions.Update, caller.Thread(ctx, request.GetThreadId()), receipt, func(log *thread.Log) (*emptypb.Empty, error) {
			log.ResetMcpServers()
			return &emptypb.Empty{}, nil
		})
	})
}

func (s *server) ListConnectors(ctx context.Context, _ *spindlev1.ListConnectorsRequest) (*spindlev1.ListConnectorsResponse, error) {
	tenant, err := s.Tenants.Get(ctx, caller.Tenant(ctx), func() (*spindlev1.TenantConfiguration, error) { return nil, nil })
	if err != nil {
		return nil, err
	}
	stored, err := s.Vault.DescribeSecrets(ctx, &metadatav1.DescribeSecretsRequest{TenantId: caller.TenantID(ctx)})
	if err != nil {
		return nil, err
	}
	response, servers := &spindlev1.ListConnectorsResponse{}, settings.Merge(s.Settings.Operator.GetSettings(), tenant.GetPolicy().GetSettings()).GetMcpServers()
	for _, name := range slices.Sorted(maps.Keys(servers)) {
		if server := servers[name]; server.GetConnector() && settings.On(server.Enabled) {
			needed := mcpserver.Secrets(name, server)
			missing := slices.DeleteFunc(slices.Clone(needed), func(name string) bool {
				return slices.ContainsFunc(stored.GetSecrets(), func(secret *spindlev1.Secret) bool { return secret.GetName() == name })
			})
			connector := &spindlev1.Connector{Name: name, Description: server.GetDescription(), Url: server.GetUrl(), Secrets: needed, MissingSecrets: missing}
			if oauth := mcpserver.Oauth(name, server); oauth != nil {
				connector.Definition = &spindlev1.McpServer{Url: server.GetUrl(), Oauth: oauth, OauthResource: server.GetOauthResource(), Scopes: server.GetScopes()}
			}
			response.Connectors = append(response.Connectors, connector)
		}
	}
	return response, nil
}
