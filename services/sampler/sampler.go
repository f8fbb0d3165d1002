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
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/spindle/spindle/internal/config"
	"github.com/spindle/spindle/internal/rpc"
	"github.com/spindle/spindle/services/sampler/internal/prompt"
	"github.com/spindle/spindle/services/sampler/internal/provider"
	"github.com/spindle/spindle/services/sampler/internal/server"
)

// Config is what the sampler needs.
type Config struct {
	// Listener is closed by Run.
	Listener net.Listener
	Mesh     rpc.Mesh
	// Orchestrator is the target to which the sampler announces itself. If empty, it does not.
	Orchestrator string
	// Advertise is where orchestrators reach Listener. The default is its address.
	Advertise string
	// DrainGrace is how long streams may go on once Run's context has ended.
	DrainGrace time.Duration
	Providers  map[string]config.Provider
	// Getenv is asked for a provider's key on each request. The default is os.Getenv.
	Getenv func(string) string
	// Logger defaults to slog.Default().
	Logger *slog.Logger
}

// Run serves until ctx ends. It fails at once if a provider, or its script, cannot be used.
func Run(ctx context.Context, c Config) error {
	defer c.Listener.Close()
	c.Logger = cmp.Or(c.Logger, slog.Default())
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
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return c.serve(ctx, server.New(providers, cache, c.Logger)) })
	cache.ExpireUntil(ctx)
	return group.Wait()
}
