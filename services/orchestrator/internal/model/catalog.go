// Package model is the orchestrator's side of the sampler. It sends a thread's
// prompt a piece at a time, as it grows.
package model

import (
	"context"
	"sync"
	"time"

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

	mu      sync.Mutex
	catalog map[modelName]catalogEntry
}

type modelName struct {
	provider, model string
	exact           bool
}

type catalogEntry struct {
	model   *samplerv1.Model
	fetched time.Time
}

// NewClient returns a client that waits as long as patience when no sampler is in reach.
func NewClient(samplers *roster.Roster, patience time.Duration) *Client {
	return &Client{samplers: samplers, patience: patience, catalog: map[modelName]catalogEntry{}}
}

// Lookup returns a model's catalog entry, which the caller must not change.
func (c *Client) Lookup(ctx context.Context, provider, model string) (*samplerv1.Model, error) {
	return c.lookup(ctx, modelName{provider: provider, model: model})
}

func (c *Client) lookup(ctx context.Context, name modelName) (*samplerv1.Model, error) {
	c.mu.Lock()
	entry := c.catalog[name]
	c.mu.Unlock()
	if time.Since(entry.fetched) < catalogFreshFor {
		return entry.model, nil
	}
	found, err := ask(ctx, c, samplerv1.SamplerServiceClient.GetModel, &samplerv1.GetModelRequest{Provider: name.provider, Model: name.model, Exact: name.exact})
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
func (c *Client) List(ctx context.Context, provider string) ([]*samplerv1.Model, error) {
	listed, err := ask(ctx, c, samplerv1.SamplerServiceClient.ListModels, &samplerv1.ListModelsRequest{Provider: provider})
	if err != nil {
		return nil, unavailable(err)
	}
	return listed.GetModels(), nil
}
