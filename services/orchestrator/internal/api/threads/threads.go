// Package threads serves ThreadService. Its handlers check and translate; the decisions are package thread's.
package threads

import (
	"context"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/emptypb"

	metadatav1 "github.com/spindle/spindle/proto/spindle/metadata/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/admission"
	"github.com/spindle/spindle/services/orchestrator/internal/api/caller"
	"github.com/spindle/spindle/services/orchestrator/internal/api/environments"
	"github.com/spindle/spindle/services/orchestrator/internal/api/inspect"
	"github.com/spindle/spindle/services/orchestrator/internal/api/once"
	"github.com/spindle/spindle/services/orchestrator/internal/api/secrets"
	"github.com/spindle/spindle/services/orchestrator/internal/courier"
	"github.com/spindle/spindle/services/orchestrator/internal/extension"
	"github.com/spindle/spindle/services/orchestrator/internal/feed"
	"github.com/spindle/spindle/services/orchestrator/internal/model"
	"github.com/spindle/spindle/services/orchestrator/internal/session"
	"github.com/spindle/spindle/services/orchestrator/internal/settings"
	"github.com/spindle/spindle/services/orchestrator/internal/store"
	"github.com/spindle/spindle/services/orchestrator/internal/tenants"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
	"github.com/spindle/spindle/services/orchestrator/internal/workspaces"
)

// Service is what the handlers stand on.
type Service struct {
	Store      *store.Store
	Sessions   *session.Registry
	Feeds      *feed.Hub
	Courier    *courier.Courier
	Extensions *extension.Registry
	Settings   *settings.Resolver
	Sampler    *model.Client
	Tenants    *tenants.Cache
	Admission  *admission.Gate
	Inspector  inspect.Inspector
	Receipts   *once.Receipts
	// These provide a new thread with its agent, its environments and its secrets.
	Metadata     metadatav1.MetadataServiceClient
	Workspaces   workspaces.Keeper
	Environments environments.Service
	Secrets      secrets.Service
}

type server struct {
	Service
	spindlev1.UnimplementedThreadServiceServer
}

// Register adds the handlers to a server.
func (s Service) Register(on grpc.ServiceRegistrar) {
	spindlev1.RegisterThreadServiceServer(on, &server{Service: s})
}

func (s *server) GetThread(ctx context.Context, request *spindlev1.GetThreadRequest) (*spindlev1.Thread, error) {
	return s.Store.Thread(ctx, caller.Thread(ctx, request.GetThreadId()))
}

func (s *server) UpdateThread(ctx context.Context, request *spindlev1.UpdateThreadRequest) (*spindlev1.Thread, error) {
	key := caller.Thread(ctx, request.GetThreadId())
	return once.Do(ctx, s.Receipts, request, func(receipt *thread.Receipt) (*spindlev1.Thread, error) {
		if err := caller.CheckStorage(ctx, s.Admission, request); err != nil && !s.onlyArchives(ctx, key, request) {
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
		return once.Commit(ctx, s.Sessions.Amend, key, receipt, func(log *thread.Log) (*spindlev1.Thread, error) {
			log.WarnOnce(warnings...)
			log.Update(change)
			return log.Summary(), nil
		})
	})
}

// onlyArchives reports whether a request does no more than put a thread away, which stops its work and so needs no room.
func (s *server) onlyArchives(ctx context.Context, key thread.Key, request *spindlev1.UpdateThreadRequest) bool {
	if !request.GetArchived() || request.Name != nil || request.GetSettings() != nil || request.GetAgent() != nil {
		return false
	}
	stored, err := s.Store.Thread(ctx, key)
	return err == nil && stored.GetState() != spindlev1.ThreadState_THREAD_STATE_ARCHIVED
}

// checkUpdate returns the change, once the thread has a copy of any agent that it moves to.
func (s *server) checkUpdate(ctx context.Context, key thread.Key, request *spindlev1.UpdateThreadRequest) (*spindlev1.ThreadUpdated, error) {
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

func (s *server) DeleteThread(ctx context.Context, request *spindlev1.DeleteThreadRequest) (*emptypb.Empty, error) {
	return once.Do(ctx, s.Receipts, request, func(receipt *thread.Receipt) (*emptypb.Empty, error) {
		key := caller.Thread(ctx, request.GetThreadId())
		if _, err := s.bidFarewell(ctx, key); err != nil { // Its warnings would go with the log.
			return nil, err
		}
		return &emptypb.Empty{}, s.Courier.Delete(ctx, key, receipt.Answered(&emptypb.Empty{}))
	})
}

// bidFarewell lets extensions see the end of a thread that is about to be archived or deleted, if they have asked to, and returns their warnings.
func (s *server) bidFarewell(ctx context.Context, key thread.Key) (warnings []string, _ error) {
	stored, err := s.Store.Thread(ctx, key)
	if err != nil || stored.GetFarewellSha256() == "" || stored.GetState() == spindlev1.ThreadState_THREAD_STATE_ARCHIVED {
		return nil, err
	}
	loaded, err := s.Sessions.Thread(ctx, key)
	if err != nil {
		return nil, err
	}
	for _, see := range s.Extensions.ThreadEnding {
		warnings = append(warnings, see(ctx, loaded, stored)...)
	}
	return warnings, nil
}

// existing returns the key of a thread that the caller may see.
func (s *server) existing(ctx context.Context, id string) (thread.Key, error) {
	key := caller.Thread(ctx, id)
	_, err := s.Store.Thread(ctx, key)
	return key, err
}
