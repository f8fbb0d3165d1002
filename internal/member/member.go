// Package member announces a sampler or an executor to the cluster's orchestrators.
package member

import (
	"context"
	"log/slog"
	"time"

	"google.golang.org/grpc"

	clusterv1 "github.com/spindle/spindle/proto/spindle/cluster/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// Interval is the longest that a live member stays silent.
const Interval = time.Second

// An Announcer keeps the cluster told of one member.
type Announcer struct {
	// Orchestrators reaches any one of them.
	Orchestrators grpc.ClientConnInterface
	// Describe returns the member as it stands now.
	Describe func() *spindlev1.Member
	// Changed, if set, signals news that should not wait for the next announcement.
	Changed <-chan struct{}
	Logger  *slog.Logger
}

// Run announces until ctx ends, and then once more, so that the member's last state is known.
func (a Announcer) Run(ctx context.Context) {
	ticker := time.NewTicker(Interval)
	defer ticker.Stop()
	for failures := 0; ctx.Err() == nil; {
		if err := a.announce(ctx, grpc.WaitForReady(true)); err == nil {
			failures = 0
		} else if failures++; failures == 3 { // An orchestrator that starts beside this member needs a moment.
			a.Logger.Warn("no orchestrator takes this service's announcements, so it gets no new work: check --orchestrator", "error", err)
		}
		select {
		case <-ticker.C:
		case <-a.Changed:
		case <-ctx.Done():
		}
	}
	_ = a.announce(context.WithoutCancel(ctx)) // Otherwise its silence tells.
}

func (a Announcer) announce(ctx context.Context, options ...grpc.CallOption) error {
	ctx, cancel := context.WithTimeout(ctx, Interval)
	defer cancel()
	_, err := clusterv1.NewClusterServiceClient(a.Orchestrators).Announce(ctx, &clusterv1.AnnounceRequest{Member: a.Describe()}, options...)
	return err
}
