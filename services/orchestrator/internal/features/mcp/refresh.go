package mcp

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	executorv1 "github.com/spindle/spindle/proto/spindle/executor/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/extension"
	"github.com/spindle/spindle/services/orchestrator/internal/fault"
	"github.com/spindle/spindle/services/orchestrator/internal/sandbox"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
)

const (
	starting         = spindlev1.McpServerState_MCP_SERVER_STATE_STARTING
	ready            = spindlev1.McpServerState_MCP_SERVER_STATE_READY
	failed           = spindlev1.McpServerState_MCP_SERVER_STATE_FAILED
	needsCredentials = spindlev1.McpServerState_MCP_SERVER_STATE_NEEDS_CREDENTIALS
	reset            = spindlev1.McpServerState_MCP_SERVER_STATE_RESET
)

const (
	// A turn waits this long for a server to start, and less for one that has let it down before. The start goes on without it.
	firstPatience, laterPatience = 10 * time.Second, 2 * time.Second
	// wholePatience outlasts any startup timeout.
	wholePatience = 15 * time.Minute
)

// refresh asks, side by side, after the servers of which there may be news. For most steps that is none.
func (p *panel) refresh(ctx context.Context, turn *extension.Turn) error {
	first := !p.refreshed
	p.refreshed = true
	var due []*member
	for _, m := range p.members {
		if m.isDue(first) {
			due = append(due, m)
		}
	}
	if len(due) == 0 && !first {
		return nil
	}
	statuses := make([]*spindlev1.McpServerStatus, len(due))
	asking, asked := errgroup.WithContext(ctx)
	for i, m := range due {
		asking.Go(func() (err error) {
			statuses[i], err = m.survey(asked, turn, first)
			return err
		})
	}
	if err := asking.Wait(); err != nil {
		return err
	}
	changed := false
	for i, m := range due {
		if !proto.Equal(m.status, statuses[i]) {
			if err := p.adopt(ctx, turn, m, statuses[i]); err != nil {
				return err
			}
			changed = true
		}
	}
	if changed {
		p.arrange()
	} else if !first {
		return nil
	}
	return p.report(turn, due)
}

func (m *member) isDue(firstStep bool) bool {
	if m.status.GetState() != ready {
		return firstStep || m.status.GetState() == starting
	}
	if m.called.Swap(false) && (m.catalog.GetAnnouncesChanges() || !m.compared) {
		m.compared = true // The call may have started it, with other tools than it had.
		return true
	}
	return firstStep && (m.catalog.GetAnnouncesChanges() || m.definition.GetConnector())
}

// survey returns how the server stands now. Only a turn's first step waits for it to start.
func (m *member) survey(ctx context.Context, turn *extension.Turn, mayWait bool) (*spindlev1.McpServerStatus, error) {
	status := func(state spindlev1.McpServerState, why, catalog string) *spindlev1.McpServerStatus {
		return &spindlev1.McpServerStatus{Name: m.name, State: state, Error: why, CatalogSha256: catalog, DefinitionSha256: m.target.GetDefinitionSha256()}
	}
	request := &executorv1.ListMcpToolsRequest{
		Server: m.target, KnownSha256: m.status.GetCatalogSha256(), Start: m.status.GetState() != ready, Anew: m.status.GetState() == reset,
	}
	listed, err := m.list(ctx, request)
	if listed.GetState() == starting && mayWait {
		if err := turn.Journal.Commit(func(log *thread.Log) { log.NoteMcpServer(status(starting, "", "")) }); err != nil {
			return nil, err
		}
		request.Anew, request.Wait = false, durationpb.New(m.patience())
		listed, err = m.list(ctx, request)
	}
	switch {
	case err != nil:
		return nil, err
	case listed.GetState() != ready:
		return status(listed.GetState(), listed.GetError(), ""), nil
	case listed.Catalog == nil:
		return m.status, nil
	case proto.Unmarshal(listed.GetCatalog(), &spindlev1.McpCatalog{}) != nil:
		return status(failed, "its list of tools cannot be read", ""), nil //nolint:nilerr // It is the server's failure, and not the turn's.
	}
	stored, err := turn.Blobs.Put(ctx, listed.GetCatalog())
	return status(ready, "", stored), err
}

// list makes a failure that is the server's own into its state.
func (s *server) list(ctx context.Context, request *executorv1.ListMcpToolsRequest) (*executorv1.ListMcpToolsResponse, error) {
	if s.barred != nil {
		return &executorv1.ListMcpToolsResponse{State: failed, Error: s.barred.Error()}, nil //nolint:nilerr // It is in the response.
	}
	listed, err := s.in.ListMcpTools(ctx, request)
	if _, refused := errors.AsType[*fault.Request](err); ctx.Err() == nil && (refused || errors.Is(err, sandbox.ErrUnknownOutcome)) {
		return &executorv1.ListMcpToolsResponse{State: failed, Error: err.Error()}, nil
	}
	return listed, err
}

func (m *member) patience() time.Duration {
	switch state := m.status.GetState(); {
	case m.definition.GetRequired(), m.definition.GetStartupTimeoutSec() > 0 && state != failed:
		return wholePatience
	case state == failed, state == starting:
		return laterPatience
	}
	return firstPatience
}

// report logs what has been learnt, and fails the turn if it lacks any server that is required.
func (p *panel) report(turn *extension.Turn, surveyed []*member) error {
	var warnings, lacking []string
	for _, m := range p.members {
		switch state := m.status.GetState(); {
		case state == ready:
			warnings = append(warnings, m.unfitWarnings()...)
		case state == needsCredentials && m.definition.GetConnector():
		case m.definition.GetRequired():
			lacking = append(lacking, m.name+": "+m.status.GetError())
		case state == starting:
			warnings = append(warnings, fmt.Sprintf("the MCP server %s is slow to start, so the turn goes on without its tools until it has: to wait for it, set startup_timeout_sec", m.name))
		default:
			warnings = append(warnings, fmt.Sprintf("the MCP server %s is not available: %s", m.name, m.status.GetError()))
		}
	}
	err := turn.Journal.Stage(func(log *thread.Log) {
		for _, m := range surveyed {
			log.NoteMcpServer(m.status)
		}
		log.WarnOnce(warnings...)
	})
	if err == nil && len(lacking) > 0 {
		return fault.FailTurn(spindlev1.ErrorCode_ERROR_CODE_CONFIGURATION, "required MCP servers are not available: %s", strings.Join(lacking, "; "))
	}
	return err
}
