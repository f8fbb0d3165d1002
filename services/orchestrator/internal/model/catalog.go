// Package model is the orchestrator's side of the sampler. It sends a thread's
// prompt a piece at a time, as it grows.
package model

import (
	"context"
	"sync"
	"time"

	"github.com/google/uuid"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	samplerv1 "github.com/spindle/spindle/proto/spindle/sampler/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/fault"
	"github.com/spindle/spindle/services/orchestrator/internal/roster"
)

const (
	catalogFreshFor   = 2 * time.Second
	maxCatalogEntries = 1024
)

// A Client calls the samplers. It is safe for concurrent use.
type Client struct {
	samplers *roster.Roster
	patience time.Duration
	// secretsRevision tells samplers whether a tenant may have keys and providers of its own.
	secretsRevision func(tenant uuid.UUID) int64

	mu      sync.Mutex
	catalog map[modelName]catalogEntry
}

type modelName struct {
	owner
	provider, model string
	exact           bool
}

// An owner has providers. It is zero for the operator, and so for a tenant that has no secrets.
type owner struct {
	tenant          string
	secretsRevision int64
}

// A Catalog is the models that one tenant can have.
type Catalog struct {
	client *Client
	owner
}

type catalogEntry struct {
	model   *samplerv1.Model
	fetched time.Time
}

// NewClient returns a client that waits as long as patience when no sampler is in reach.
func NewClient(samplers *roster.Roster, patience time.Duration, secretsRevision func(tenant uuid.UUID) int64) *Client {
	return &Client{samplers: samplers, patience: patience, secretsRevision: secretsRevision, catalog: map[modelName]catalogEntry{}}
}

// Catalog returns a tenant's, as its secrets are now.
func (c *Client) Catalog(tenant uuid.UUID) Catalog {
	if revision := c.secretsRevision(tenant); revision != 0 {
		return Catalog{c, owner{tenant.String(), revision}}
	}
	return Catalog{client: c}
}

// FindOperators fails as a lookup does if the operator has no such provider.
func (c *Client) FindOperators(ctx context.Context, provider string) error {
	_, err := c.lookup(ctx, modelName{provider: provider, model: "any", exact: true})
	return err
}

// Lookup returns a model's catalog entry, which the caller must not change.
func (c Catalog) Lookup(ctx context.Context, provider, model string) (*samplerv1.Model, error) {
	return c.client.lookup(ctx, modelName{owner: c.owner, provider: provider, model: model})
}

func (c *Client) lookup(ctx context.Context, name modelName) (*samplerv1.Model, error) {
	c.mu.Lock()
	entry := c.catalog[name]
	c.mu.Unlock()
	if time.Since(entry.fetched) < catalogFreshFor {
		return entry.model, nil
	}
	found, err := ask(ctx, c, samplerv1.SamplerServiceClient.GetModel, &samplerv1.GetModelRequest{
		Provider: name.provider, Model: name.model, Exact: name.exact, TenantId: name.tenant, SecretsRevision: name.secretsRevision,
	})
	switch {
	case err == nil:
	case ctx.Err() != nil:
		return nil, context.Cause(ctx)
	case status.Code(err) == codes.NotFound || status.Code(err) == codes.InvalidArgument:
		return nil, fault.FailTurn(spindlev1.ErrorCode_ERROR_CODE_MODEL_NOT_FOUND, "%s", status.Convert(err).Message())
	default:
		return nil, unavailable(err)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.catalog) >= maxCatalogEntries {
		clear(c.catalog)
	}
	c.catalog[name] = catalogEntry{model: found, fetched: time.Now()}
	return found, nil
}

// List returns a provider's catalog.
func (c Catalog) List(ctx context.Context, provider string) ([]*samplerv1.Model, error) {
	listed, err := ask(ctx, c.client, samplerv1.SamplerServiceClient.ListModels, &samplerv1.ListModelsRequest{
		Provider: provider, TenantId: c.tenant, SecretsRevision: c.secretsRevision,
	})
	if err != nil {
		return nil, unavailable(err)
	}
	return listed.GetModels(), nil
}
