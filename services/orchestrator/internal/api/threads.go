package api

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/google/uuid"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/audit"
	"github.com/spindle/spindle/services/orchestrator/internal/auth"
	"github.com/spindle/spindle/services/orchestrator/internal/settings"
	"github.com/spindle/spindle/services/orchestrator/internal/store"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
)

type threadService struct {
	spindlev1.UnimplementedThreadServiceServer
	*Config
	receipts *receipts
}

func (s *threadService) GetThread(ctx context.Context, request *spindlev1.GetThreadRequest) (*spindlev1.Thread, error) {
	return s.Store.Thread(ctx, threadKey(ctx, request.GetThreadId()))
}

func (s *threadService) ListThreads(ctx context.Context, request *spindlev1.ListThreadsRequest) (*spindlev1.ListThreadsResponse, error) {
	filter := store.ThreadFilter{
		Labels: request.GetLabel(), States: []spindlev1.ThreadState{request.GetState()}, Search: request.GetSearch(),
		ByUpdate: request.GetByUpdateTime(), Limit: pageSize(request) + 1,
	}
	if request.GetState() == spindlev1.ThreadState_THREAD_STATE_UNSPECIFIED {
		filter.States = []spindlev1.ThreadState{spindlev1.ThreadState_THREAD_STATE_IDLE, spindlev1.ThreadState_THREAD_STATE_RUNNING}
	}
	if token := request.GetPageToken(); token != "" {
		id, updated, _ := strings.Cut(token, "_")
		before, badID := uuid.Parse(id)
		micros, badTime := strconv.ParseUint(updated, 10, 56)
		if badID != nil || badTime != nil {
			return nil, errPageToken
		}
		filter.Before, filter.BeforeTime = before, time.UnixMicro(int64(micros))
	}
	found, err := s.Store.Threads(ctx, auth.From(ctx).Tenant, filter)
	response := &spindlev1.ListThreadsResponse{}
	response.Threads, response.NextPageToken = cutPage(found, pageSize(request), func(last *spindlev1.Thread) string {
		return fmt.Sprintf("%s_%d", last.GetId(), last.GetUpdateTime().AsTime().UnixMicro())
	})
	return response, err
}

func (s *threadService) UpdateThread(ctx context.Context, request *spindlev1.UpdateThreadRequest) (*spindlev1.Thread, error) {
	key := threadKey(ctx, request.GetThreadId())
	return once(ctx, s.receipts, request, func(ctx context.Context, receipt *thread.Receipt) (*spindlev1.Thread, error) {
		if err := s.checkStorage(ctx, request); err != nil && !s.onlyArchives(ctx, key, request) {
			return nil, err
		}
		change, err := s.checkUpdate(ctx, key, request)
		var warnings []string
		if err == nil && request.GetArchived() {
			warnings, err = s.bidFarewell(ctx, key)
		}
		if err != nil {
			return nil, err
		}
		return update(ctx, s.Sessions.Amend, key, receipt, func(log *thread.Log) (*spindlev1.Thread, error) {
			log.WarnOnce(warnings...)
			log.Update(change)
			return log.Summary(), nil
		})
	})
}

// onlyArchives reports whether a request does no more than put a thread away, which stops its work and so needs no room.
func (s *threadService) onlyArchives(ctx context.Context, key thread.Key, request *spindlev1.UpdateThreadRequest) bool {
	if !request.GetArchived() || request.Name != nil || request.GetSettings() != nil || request.GetAgent() != nil {
		return false
	}
	stored, err := s.Store.Thread(ctx, key)
	return err == nil && stored.GetState() != spindlev1.ThreadState_THREAD_STATE_ARCHIVED
}

// checkUpdate returns the change, once the thread has a copy of any agent that it moves to.
func (s *threadService) checkUpdate(ctx context.Context, key thread.Key, request *spindlev1.UpdateThreadRequest) (*spindlev1.ThreadUpdated, error) {
	change := &spindlev1.ThreadUpdated{Name: request.Name, Archived: request.Archived, Settings: request.GetSettings()}
	if request.GetSettings() == nil && request.GetAgent() == nil {
		return change, nil
	}
	return change, s.checkChange(ctx, key, request.GetSettings(), func(layers *settings.Request) error {
		layers.Thread = settings.Amend(layers.Thread, request.GetSettings())
		agent, err := s.chooseAgent(ctx, request.GetAgent())
		if agent != nil {
			change.Agent, err = copyAgent(ctx, s.Store.Blobs(key), agent)
			layers.Agent = change.GetAgent()
		}
		return err
	})
}

// update commits a decision together with the receipt of its answer, and its entry in the audit log.
func update[Response proto.Message](ctx context.Context, write func(context.Context, thread.Key, func(*thread.Log) error) error,
	key thread.Key, receipt *thread.Receipt, decide func(*thread.Log) (Response, error),
) (none Response, _ error) {
	var response Response // The session may still be writing it if ctx ends first.
	err := write(ctx, key, func(log *thread.Log) (err error) {
		if log.Remembers(receipt) {
			return store.ErrRepeat
		}
		if response, err = decide(log); err == nil {
			log.Remember(receipt.Answered(response))
			log.Witness(audit.From(ctx).Witness(response))
		}
		return err
	})
	if err != nil {
		return none, err
	}
	return response, nil
}

func (s *threadService) DeleteThread(ctx context.Context, request *spindlev1.DeleteThreadRequest) (*emptypb.Empty, error) {
	return once(ctx, s.receipts, request, func(ctx context.Context, receipt *thread.Receipt) (*emptypb.Empty, error) {
		key := threadKey(ctx, request.GetThreadId())
		if _, err := s.bidFarewell(ctx, key); err != nil { // Its warnings would go with the log.
			return nil, err
		}
		return &emptypb.Empty{}, s.Courier.Delete(ctx, key, receipt.Answered(&emptypb.Empty{}))
	})
}

func (s *threadService) GetBlob(ctx context.Context, request *spindlev1.GetBlobRequest) (*spindlev1.Blob, error) {
	key, err := s.existing(ctx, request.GetThreadId())
	if err != nil {
		return nil, err
	}
	data, err := s.Store.Blobs(key).Get(ctx, request.GetSha256())
	return &spindlev1.Blob{Data: data}, err
}

// existing returns the key of a thread that the caller may see.
func (s *threadService) existing(ctx context.Context, id string) (thread.Key, error) {
	key := threadKey(ctx, id)
	_, err := s.Store.Thread(ctx, key)
	return key, err
}
