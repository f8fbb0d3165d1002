package mcp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/spindle/spindle/internal/mcpserver"
	"github.com/spindle/spindle/internal/toolname"
	executorv1 "github.com/spindle/spindle/proto/spindle/executor/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/extension"
	"github.com/spindle/spindle/services/orchestrator/internal/fault"
	"github.com/spindle/spindle/services/orchestrator/internal/sandbox"
	"github.com/spindle/spindle/services/orchestrator/internal/settings"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
)

const (
	namespacePrefix = "mcp__"
	// maxServers bounds those of all layers and sources together.
	maxServers = 64

	defaultStartupSeconds, defaultToolSeconds = 30, 300
)

// A server is one that a turn has.
type server struct {
	name, namespace string
	definition      *spindlev1.McpServer
	target          *executorv1.McpTarget
	// in is set unless barred says why the turn cannot use it.
	in     sandbox.McpHost
	barred error
}

// serversOf returns a turn's enabled servers, by name.
func serversOf(ctx context.Context, source Source, turn *extension.Turn) ([]*server, error) {
	offered, err := source.Servers(ctx, turn)
	if err != nil || len(offered)+len(turn.Settings.GetMcpServers()) == 0 {
		return nil, err
	}
	definitions := map[string]*spindlev1.McpServer{}
	for _, layer := range []map[string]*spindlev1.McpServer{offered, turn.Settings.GetMcpServers()} {
		for name, definition := range layer {
			definitions[name] = mcpserver.Lay(definitions[name], definition)
		}
	}
	names := slices.Sorted(maps.Keys(definitions))
	var servers []*server
	for i, namespace := range aliases(namespacePrefix, names) {
		if definition := definitions[names[i]]; isOn(names[i], definition, turn) {
			s := &server{name: names[i], namespace: namespace, definition: definition, target: targetOf(names[i], definition)}
			if s.in, s.barred = s.place(turn); len(servers) >= maxServers {
				s.barred = fmt.Errorf("a thread may have %d servers", maxServers)
			}
			// What is only on offer does not complain.
			if s.barred == nil || !definition.GetConnector() {
				servers = append(servers, s)
			}
		}
	}
	return servers, nil
}

func isOn(name string, definition *spindlev1.McpServer, turn *extension.Turn) bool {
	if !settings.On(definition.Enabled) {
		return false
	}
	return !definition.GetConnector() || turn.Tenant.GetSecretsRevision() > 0 || len(mcpserver.Secrets(name, definition)) == 0
}

// place returns the server's host. What people grant to commands does not reach it, and so does not restart it.
func (s *server) place(turn *extension.Turn) (sandbox.McpHost, error) {
	if field, err := mcpserver.Check(s.definition); err != nil {
		return nil, fmt.Errorf("its %s %w", field, err)
	} else if !mcpserver.IsWhole(s.definition) {
		return nil, errors.New("it has neither a command nor a url")
	} else if err := settings.CheckMcpServer(s.name, s.definition, turn.Requirements); err != nil {
		return nil, err
	}
	if len(turn.Sandboxes) == 0 {
		if s.definition.GetUrl() == "" {
			return nil, errors.New("the thread has no environment to run it in: give it one, which may be empty and read-only")
		}
		return turn.Executor.Outpost(sandbox.Purpose{TurnID: turn.ID, Permissions: turn.Settings.GetPermissions(), Agent: turn.AgentName}), nil
	}
	in, err := turn.Sandboxes.Select(s.definition.GetEnvironmentId())
	if err != nil {
		return nil, err
	}
	if in = in.Under(turn.Settings.GetPermissions()); len(s.definition.GetAllowedHosts()) > 0 {
		in = in.With(&spindlev1.Permissions{AllowedHosts: s.definition.GetAllowedHosts()})
	}
	return in, nil
}

// targetOf keeps only what it takes to reach a server, so that a change of its filters or approvals does not restart it.
func targetOf(name string, d *spindlev1.McpServer) *executorv1.McpTarget {
	reach := &spindlev1.McpServer{
		Command: d.GetCommand(), Args: d.GetArgs(), Env: d.GetEnv(), EnvVars: d.GetEnvVars(), Cwd: d.GetCwd(), EnvironmentId: d.GetEnvironmentId(),
		Url: d.GetUrl(), BearerTokenEnvVar: d.GetBearerTokenEnvVar(), HttpHeaders: d.GetHttpHeaders(), EnvHttpHeaders: d.GetEnvHttpHeaders(),
		Oauth: mcpserver.Oauth(name, d), OauthResource: d.GetOauthResource(), Scopes: d.GetScopes(), Connector: d.GetConnector(),
		StartupTimeoutSec: cmp.Or(d.GetStartupTimeoutSec(), defaultStartupSeconds), ToolTimeoutSec: cmp.Or(d.GetToolTimeoutSec(), defaultToolSeconds),
	}
	blob, _ := thread.BlobOf(reach) // Its text has been through a message already.
	return &executorv1.McpTarget{Name: name, DefinitionSha256: blob.SHA256, Definition: reach}
}

// aliases returns an identifier for each of some distinct names. A name that is one already keeps it, whatever the others are.
func aliases(prefix string, names []string) []string {
	all, uses := make([]string, len(names)), map[string]int{}
	for i, name := range names {
		all[i] = prefix + mcpserver.Identifier(name)
		uses[all[i]]++
	}
	for i, alias := range all {
		if len(alias) > toolname.MaxBytes || names[i] == "" || uses[alias] > 1 && alias != prefix+names[i] {
			all[i] = toolname.Marked(alias, names[i])
		}
	}
	return all
}

// offers reports whether the filters let a tool through.
func (s *server) offers(tool string) bool {
	enabled, disabled := s.definition.GetEnabledTools(), s.definition.GetDisabledTools()
	return (len(enabled) == 0 || slices.Contains(enabled, tool)) && !slices.Contains(disabled, tool) && !slices.Contains(disabled, "*")
}

func find(servers []*server, name string) (*server, error) {
	var names []string
	for _, s := range servers {
		if names = append(names, s.name); s.name == name && s.barred != nil {
			return nil, fault.New(fault.KindConflict, "the MCP server %s cannot be used: %v", name, s.barred)
		} else if s.name == name {
			return s, nil
		}
	}
	return nil, fault.New(fault.KindInvalid, "there is no MCP server %.128q: the servers are %q", name, names)
}

// An outageError is a server's failure to answer, which followers should hear of.
type outageError struct{ error }

func (e outageError) Unwrap() error { return e.error }

// resultOf returns the JSON of a response that is no elicitation.
func (s *server) resultOf(response *executorv1.CallMcpResponse) ([]byte, error) {
	switch outcome := response.GetOutcome().(type) {
	case *executorv1.CallMcpResponse_Refused:
		return nil, fault.New(fault.KindInvalid, "the MCP server %s refused: %s", s.name, outcome.Refused)
	case *executorv1.CallMcpResponse_Unreachable:
		return nil, outageError{fault.New(fault.KindConflict, "the MCP server %s is not available, so nothing was done: %s", s.name, outcome.Unreachable)}
	case *executorv1.CallMcpResponse_Lost:
		return nil, outageError{sandbox.UnknownOutcome(fmt.Errorf("the MCP server %s gave no result: %s", s.name, outcome.Lost))}
	}
	return response.GetResult(), nil
}

// request makes one that can put no question.
func (s *server) request(ctx context.Context, effect *sandbox.Effect, request *executorv1.McpRequest) ([]byte, error) {
	response, err := s.in.CallMcp(ctx, effect, s.target, request)
	if err != nil {
		return nil, err
	}
	return s.resultOf(response)
}
