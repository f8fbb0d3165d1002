// Package sampler is the service that talks to model providers. It holds their
// keys, their wire formats and the model catalog, and knows nothing of turns.
package sampler

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net"
	"os"

	"golang.org/x/sync/errgroup"

	"github.com/spindle/spindle/internal/config"
	"github.com/spindle/spindle/internal/rpc"
	samplerv1 "github.com/spindle/spindle/proto/spindle/sampler/v1"
	"github.com/spindle/spindle/services/sampler/internal/prompt"
	"github.com/spindle/spindle/services/sampler/internal/provider"
	"github.com/spindle/spindle/services/sampler/internal/server"
)

// Config is what the sampler needs.
type Config struct {
	// Listener is closed by Run.
	Listener  net.Listener
	Mesh      rpc.Mesh
	Providers map[string]config.Provider
	// Getenv is asked for a provider's key on each request. The default is os.Getenv.
	Getenv func(string) string
	// Logger defaults to slog.Default().
	Logger *slog.Logger
}

// Run serves until ctx ends. It fails at once if a provider, or its script, cannot be used.
func Run(ctx context.Context, c Config) error {
	defer c.Listener.Close()
	if c.Getenv == nil {
		c.Getenv = os.Getenv
	}
	providers := map[string]*provider.Provider{}
	for id, settings := range c.Providers {
		p, err := provider.Open(id, settings, c.Getenv, cmp.Or(c.Logger, slog.Default()))
		if err != nil {
			return fmt.Errorf("%s: %w", settings.Label(id), err)
		}
		defer p.Close()
		providers[id] = p
	}
	cache := prompt.NewCache(prompt.CacheBytes)
	grpcServer := c.Mesh.NewServer()
	samplerv1.RegisterSamplerServiceServer(grpcServer, server.New(providers, cache, cmp.Or(c.Logger, slog.Default())))

	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return rpc.Serve(ctx, grpcServer, c.Listener) })
	cache.ExpireUntil(ctx)
	return group.Wait()
}
