package threads

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/google/uuid"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/api/caller"
	"github.com/spindle/spindle/services/orchestrator/internal/api/paging"
	"github.com/spindle/spindle/services/orchestrator/internal/store"
	"github.com/spindle/spindle/services/orchestrator/internal/tree"
)

func (s *server) ListThreads(ctx context.Context, request *spindlev1.ListThreadsRequest) (*spindlev1.ListThreadsResponse, error) {
	filter := store.ThreadFilter{
		Labels: request.GetLabel(), States: []spindlev1.ThreadState{request.GetState()}, Search: request.GetSearch(),
		ByUpdate: request.GetByUpdateTime(), Limit: paging.Size(request) + 1,
	}
	if request.GetState() == spindlev1.ThreadState_THREAD_STATE_UNSPECIFIED {
		filter.States = []spindlev1.ThreadState{spindlev1.ThreadState_THREAD_STATE_IDLE, spindlev1.ThreadState_THREAD_STATE_RUNNING}
	}
	if token := request.GetPageToken(); token != "" {
		id, updated, _ := strings.Cut(token, "_")
		before, badID := uuid.Parse(id)
		micros, badTime := strconv.ParseUint(updated, 10, 56)
		if badID != nil || badTime != nil {
			return nil, paging.ErrToken
		}
		filter.Before, filter.BeforeTime = before, time.UnixMicro(int64(micros))
	}
	found, err := s.Store.Threads(ctx, caller.Tenant(ctx), filter)
	response := &spindlev1.ListThreadsResponse{}
	response.Threads, response.NextPageToken = paging.Cut(found, request, func(last *spindlev1.Thread) string {
		return fmt.Sprintf("%s_%d", last.GetId(), last.GetUpdateTime().AsTime().UnixMicro())
	})
	return response, err
}

func (s *server) ListInbox(ctx context.Context, request *spindlev1.ListInboxRequest) (*spindlev1.ListInboxResponse, error) {
	after, err := paging.ID(request, uuid.Nil)
	if err != nil {
		return nil, err
	}
	asking, next, err := s.Store.Inbox(ctx, caller.Tenant(ctx), after, paging.Size(request))
	response := &spindlev1.ListInboxResponse{Threads: asking}
	if next != uuid.Nil {
		response.NextPageToken = next.String()
	}
	return response, err
}

func (s *server) ListSubAgents(ctx context.Context, request *spindlev1.ListSubAgentsRequest) (*spindlev1.ListSubAgentsResponse, error) {
	key := caller.Thread(ctx, request.GetThreadId())
	top, err := s.Store.Thread(ctx, key)
	if err != nil {
		return nil, err
	}
	agents, err := s.Store.SubAgents(ctx, key.Root(top.GetSubAgent()), tree.Below(tree.PathOf(top.GetSubAgent())))
	return &spindlev1.ListSubAgentsResponse{Agents: agents}, err
}
