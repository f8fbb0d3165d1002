package server

import (
	"context"
	"errors"
	"time"

	"github.com/google/uuid"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/spindle/spindle/services/metadata/internal/store"
)

// callTimeout bounds a call, its wait for a store that is still opening included.
const callTimeout = 10 * time.Second

// withStore runs a query once the store is open. It is the one place where the store's errors become statuses.
func withStore[T any](ctx context.Context, s *Server, notFound string, query func(context.Context) (*T, error)) (result *T, err error) {
	limited, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	select {
	case <-s.ready:
		result, err = query(limited)
	case <-limited.Done():
		err = limited.Err()
	}
	refusal, refused := errors.AsType[*store.RefusalError](err)
	switch {
	case err == nil:
		return result, nil
	case refused:
		return nil, status.Error(refusal.Code, refusal.Message)
	case errors.Is(err, store.ErrNotFound):
		return nil, status.Error(codes.NotFound, notFound)
	case ctx.Err() != nil:
		return nil, status.FromContextError(ctx.Err()).Err()
	case limited.Err() != nil || store.IsOutage(err):
		return nil, status.Error(codes.Unavailable, "the metadata service cannot reach Postgres: try again")
	}
	s.logger.ErrorContext(ctx, "a query failed", "error", err)
	return nil, status.Error(codes.Internal, "the metadata service failed: see its log")
}

// forTenant is withStore for a request that names its tenant.
func forTenant[T any](ctx context.Context, s *Server, request interface{ GetTenantId() string }, notFound string,
	query func(context.Context, uuid.UUID) (*T, error),
) (*T, error) {
	tenant, err := store.ParseID("tenant_id", request.GetTenantId())
	if err != nil {
		return nil, invalid(err)
	}
	return withStore(ctx, s, notFound, func(ctx context.Context) (*T, error) { return query(ctx, tenant) })
}

func invalid(err error) error { return status.Error(codes.InvalidArgument, err.Error()) }
