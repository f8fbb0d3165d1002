package agents

import (
	"context"
	"time"

	"github.com/google/uuid"
	"google.golang.org/protobuf/types/known/emptypb"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/api/caller"
	"github.com/spindle/spindle/services/orchestrator/internal/api/paging"
	"github.com/spindle/spindle/services/orchestrator/internal/fault"
	"github.com/spindle/spindle/services/orchestrator/internal/memory"
)

const memoriesTimeout = 10 * time.Second

func (s *server) ListMemories(ctx context.Context, request *spindlev1.ListMemoriesRequest) (*spindlev1.ListMemoriesResponse, error) {
	before, err := paging.ID(request, uuid.Nil)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, memoriesTimeout, fault.New(fault.KindUnavailable, "the database cannot be reached: try again"))
	defer cancel()
	found, err := s.Store.Memories(ctx, caller.Tenant(ctx), memory.Filter{Agent: request.Agent, Before: before, Limit: paging.Size(request) + 1})
	for _, each := range found {
		each.Text = ""
	}
	page, token := paging.Cut(found, request, (*spindlev1.Memory).GetId)
	return &spindlev1.ListMemoriesResponse{Memories: page, NextPageToken: token}, err
}

func (s *server) GetMemory(ctx context.Context, request *spindlev1.GetMemoryRequest) (*spindlev1.Memory, error) {
	return s.Store.Memory(ctx, caller.Tenant(ctx), uuid.MustParse(request.GetMemoryId()))
}

func (s *server) DeleteMemory(ctx context.Context, request *spindlev1.DeleteMemoryRequest) (*emptypb.Empty, error) {
	return &emptypb.Empty{}, s.Store.DeleteMemory(ctx, caller.Tenant(ctx), uuid.MustParse(request.GetMemoryId()))
}

func (s *server) ResetMemories(ctx context.Context, request *spindlev1.ResetMemoriesRequest) (*spindlev1.ResetMemoriesResponse, error) {
	deleted, err := s.Store.ResetMemories(ctx, memory.Scope{Tenant: caller.Tenant(ctx), Agent: request.GetAgent()})
	return &spindlev1.ResetMemoriesResponse{Deleted: deleted}, err
}
