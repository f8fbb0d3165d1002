package api

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/google/uuid"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/types/known/emptypb"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/spindle/spindle/internal/mcpserver"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/auth"
	"github.com/spindle/spindle/services/orchestrator/internal/extension"
	"github.com/spindle/spindle/services/orchestrator/internal/fault"
	"github.com/spindle/spindle/services/orchestrator/internal/features/mcp"
	"github.com/spindle/spindle/services/orchestrator/internal/sandbox"
	"github.com/spindle/spindle/services/orchestrator/internal/settings"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
)

type mcpService struct {
	spindlev1.UnimplementedMcpServiceServer
	*Config
	receipts *receipts
}

// withServers lets `use` reach a thread's servers as its next turn would.
func withServers[Response any](ctx context.Context, s *mcpService, threadID string, use func(mcp.Client) (Response, error)) (none Response, _ error) {
	key := threadKey(ctx, threadID)
	turn, err := s.likelyTurn(ctx, key)
	if failure, is := errors.AsType[*fault.Turn](err); is {
		return none, fault.New(fault.KindConflict, "the thread's settings cannot be used: %s", failure.Message)
	} else if err != nil {
		return none, err
	}
	done, err := s.Admission.AdmitInspection(ctx, key, len(turn.Sandboxes), quotasOf(ctx))
	if err != nil {
		return none, err
	}
	defer done()
	response, err := use(mcp.Client{Registry: s.Extensions, Turn: turn})
	if errors.Is(err, sandbox.ErrUnknownOutcome) { // Clients send again whatever is unavailable.
		return none, fault.New(fault.KindConflict, "the request may or may not have been carried out: %v", err)
	}
	return response, err
}

// likelyTurn returns the settings and the sandboxes that a thread's next turn would have.
func (c *Config) likelyTurn(ctx context.Context, key thread.Key) (*extension.Turn, error) {
	loaded, err := c.Sessions.Thread(ctx, key)
	if err != nil {
		return nil, err
	}
	stored, err := c.Store.Thread(ctx, key)
	if err != nil {
		return nil, err
	}
	sandboxes := func(under *spindlev1.Settings) sandbox.Set {
		return loaded.Executor.Sandboxes(sandbox.Purpose{
			Permissions: under.GetPermissions(), Variables: under.GetShellEnvironmentPolicy(), Cwd: under.GetCwd(), Agent: stored.GetAgent().GetName(),
		})
	}
	for _, in := range sandboxes(nil) {
		if err := in.Workspace().Refresh(ctx); err != nil {
			return nil, err
		}
		if stored.GetState() != spindlev1.ThreadState_THREAD_STATE_RUNNING {
			in.Restock(ctx)
		}
	}
	configuration, _, err := c.Settings.Resolve(ctx, settings.Request{
		Tenant: key.Tenant, Blobs: loaded.Blobs, Agent: stored.GetAgent(), Thread: stored.GetSettings(),
		Project: func(soFar *spindlev1.Settings) settings.Project {
			if len(loaded.Environments) == 0 {
				return nil
			}
			return sandboxes(soFar)[0]
		},
	})
	return &extension.Turn{
		Thread: loaded, Settings: configuration.GetSettings(), Requirements: configuration.GetRequirements(), Tenant: configuration.GetTenant(),
		AgentName: stored.GetAgent().GetName(), Sandboxes: sandboxes(configuration.GetSettings()), Notes: &sync.Map{},
	}, err
}

func (s *mcpService) ListMcpServers(ctx context.Context, request *spindlev1.ListMcpServersRequest) (*spindlev1.ListMcpServersResponse, error) {
	return withServers(ctx, s, request.GetThreadId(), func(client mcp.Client) (*spindlev1.ListMcpServersResponse, error) {
		reports, err := client.Survey(ctx, request.GetIncludeResources())
		return &spindlev1.ListMcpServersResponse{Servers: reports}, err
	})
}

func (s *mcpService) CallMcpTool(ctx context.Context, request *spindlev1.CallMcpToolRequest) (*spindlev1.McpResponse, error) {
	arguments, argumentsErr := json.Marshal(request.GetArguments().AsMap())
	meta, metaErr := json.Marshal(request.GetMeta().AsMap())
	if err := errors.Join(argumentsErr, metaErr); err != nil {
		return nil, fault.Invalid("arguments", "%v", err)
	}
	return once(ctx, s.receipts, request, func(ctx context.Context, receipt *thread.Receipt) (*spindlev1.McpResponse, error) {
		effect := sandbox.Unlogged()
		if receipt != nil { // A repeat that comes before the receipt then finds the first on the executor.
			effect.ID = uuid.NewSHA1(uuid.NameSpaceOID, append([]byte(receipt.Key), receipt.Digest...)).String()
		}
		response, err := withServers(ctx, s, request.GetThreadId(), func(client mcp.Client) (*spindlev1.McpResponse, error) {
			return mcpResponse(client.Call(ctx, effect, mcp.ToolCall{Server: request.GetServer(), Tool: request.GetTool(), Arguments: arguments, Meta: meta}))
		})
		if err != nil {
			return nil, err
		}
		return response, s.Store.Remember(ctx, auth.From(ctx).Tenant, receipt.Answered(response))
	})
}

func (s *mcpService) ReadMcpResource(ctx context.Context, request *spindlev1.ReadMcpResourceRequest) (*spindlev1.McpResponse, error) {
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

func (s *mcpService) ResetMcpServers(ctx context.Context, request *spindlev1.ResetMcpServersRequest) (*emptypb.Empty, error) {
	return once(ctx, s.receipts, request, func(ctx context.Context, receipt *thread.Receipt) (*emptypb.Empty, error) {
		return update(ctx, s.Sessions.Update, threadKey(ctx, request.GetThreadId()), receipt, func(log *thread.Log) (*emptypb.Empty, error) {
			log.ResetMcpServers()
			return &emptypb.Empty{}, nil
		})
	})
}

func (s *mcpService) ListConnectors(ctx context.Context, _ *spindlev1.ListConnectorsRequest) (*spindlev1.ListConnectorsResponse, error) {
	tenant, err := s.Tenants.Get(ctx, auth.From(ctx).Tenant, func() (*spindlev1.TenantConfiguration, error) { return nil, nil })
	if err != nil {
		return nil, err
	}
	stored, err := (&secretService{Config: s.Config}).ListSecrets(ctx, &spindlev1.ListSecretsRequest{})
	if err != nil {
		return nil, err
	}
	response, servers := &spindlev1.ListConnectorsResponse{}, settings.Merge(s.Settings.Operator.GetSettings(), tenant.GetPolicy().GetSettings()).GetMcpServers()
	for _, name := range slices.Sorted(maps.Keys(servers)) {
		if server := servers[name]; server.GetConnector() && (server.Enabled == nil || server.GetEnabled()) {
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
