// Package server implements the metadata service's gRPC API.
package server

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"log/slog"

	metadatav1 "github.com/spindle/spindle/proto/spindle/metadata/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/metadata/internal/store"
)

// A Server may be called before it has its store. Such calls wait for it.
type Server struct {
	metadatav1.UnimplementedMetadataServiceServer

	logger *slog.Logger
	store  *store.Store
	ready  chan struct{}
}

// New returns a Server that has no store yet.
func New(logger *slog.Logger) *Server { return &Server{logger: logger, ready: make(chan struct{})} }

// Use gives the server its store, once.
func (s *Server) Use(opened *store.Store) {
	s.store = opened
	close(s.ready)
}

// ResolveKey implements MetadataService.
func (s *Server) ResolveKey(ctx context.Context, request *metadatav1.ResolveKeyRequest) (*metadatav1.Principal, error) {
	if len(request.GetKeySha256()) != sha256.Size {
		return nil, invalid(fmt.Errorf("key_sha256 must be %d bytes", sha256.Size))
	}
	return withStore(ctx, s, "the key is not known", func(ctx context.Context) (*metadatav1.Principal, error) {
		return s.store.ResolveKey(ctx, request.GetKeySha256())
	})
}

// GetFact implements MetadataService.
func (s *Server) GetFact(ctx context.Context, request *metadatav1.GetFactRequest) (*spindlev1.TurnFact, error) {
	tenant, tenantErr := store.ParseID("tenant_id", request.GetTenantId())
	turn, turnErr := store.ParseID("turn_id", request.GetTurnId())
	if err := cmp.Or(tenantErr, turnErr); err != nil {
		return nil, invalid(err)
	}
	return withStore(ctx, s, "the turn has no fact: one arrives a moment after its turn ends", func(ctx context.Context) (*spindlev1.TurnFact, error) {
		return s.store.Fact(ctx, tenant, turn)
	})
}

// ListFacts implements MetadataService.
func (s *Server) ListFacts(ctx context.Context, request *metadatav1.ListFactsRequest) (*spindlev1.ListFactsResponse, error) {
	query, err := parseQuery(request.GetTenantId(), request.GetQuery())
	if err != nil {
		return nil, invalid(err)
	}
	return withStore(ctx, s, "", func(ctx context.Context) (*spindlev1.ListFactsResponse, error) { return s.store.Facts(ctx, query) })
}

func parseQuery(tenantID string, request *spindlev1.ListFactsRequest) (query store.Query, err error) {
	if query.Size = cmp.Or(request.GetPageSize(), defaultPageSize); query.Size < 0 || query.Size > maxPageSize {
		return query, fmt.Errorf("page_size must be from 0 to %d", maxPageSize)
	}
	if request.GetThreadId() != "" {
		thread, err := store.ParseID("thread_id", request.GetThreadId())
		if err != nil {
			return query, err
		}
		query.Thread = &thread
	}
	if query.Tenant, err = store.ParseID("tenant_id", tenantID); err != nil {
		return query, err
	}
	query.After, err = store.ParseCursor(request.GetPageToken())
	return query, err
}
