package api

import (
	"cmp"
	"context"
	"time"

	"github.com/google/uuid"
	"google.golang.org/protobuf/types/known/emptypb"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/auth"
	"github.com/spindle/spindle/services/orchestrator/internal/fault"
	"github.com/spindle/spindle/services/orchestrator/internal/memory"
)

const memoriesTimeout = 10 * time.Second

type memoryService struct {
	spindlev1.UnimplementedMemoryServiceServer
	*Config
}

func (s *memoryService) ListMemories(ctx context.Context, request *spindlev1.ListMemoriesRequest) (*spindlev1.ListMemoriesResponse, error) {
	before, err := uuid.Parse(cmp.Or(request.GetPageToken(), uuid.Nil.String()))
	if err != nil {
		return nil, errPageToken
	}
	ctx, cancel := context.WithTimeoutCause(ctx, memoriesTimeout, fault.New(fault.KindUnavailable, "the database cannot be reached: try again"))
	defer cancel()
	found, err := s.Store.Memories(ctx, auth.From(ctx).Tenant, memory.Filter{Agent: request.Agent, Before: before, Limit: pageSize(request) + 1})
	for _, each := range found {
		each.Text = ""
	}
	page, token := cutPage(found, pageSize(request), (*spindlev1.Memory).GetId)
	return &spindlev1.ListMemoriesResponse{Memories: page, NextPageToken: token}, err
}

func (s *memoryService) GetMemory(ctx context.Context, request *spindlev1.GetMemoryRequest) (*spindlev1.Memory, error) {
	return s.Store.Memory(ctx, auth.From(ctx).Tenant, uuid.MustParse(request.GetMemoryId()))
}

func (s *memoryService) DeleteMemory(ctx context.Context, request *spindlev1.DeleteMemoryRequest) (*emptypb.Empty, error) {
	return &emptypb.Empty{}, s.Store.DeleteMemory(ctx, auth.From(ctx).Tenant, uuid.MustParse(request.GetMemoryId()))
}

func (s *memoryService) ResetMemories(ctx context.Context, request *spindlev1.ResetMemoriesRequest) (*spindlev1.ResetMemoriesResponse, error) {
	deleted, err := s.Store.ResetMemories(ctx, memory.Scope{Tenant: auth.From(ctx).Tenant, Agent: request.GetAgent()})
	return &spindlev1.ResetMemoriesResponse{Deleted: deleted}, err
}
