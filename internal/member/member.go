// Package member announces a sampler or an executor to the cluster's orchestrators.
package member

import (
	"context"
	"log/slog"
	"net"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/peer"

	"github.com/spindle/spindle/internal/rpc"
	clusterv1 "github.com/spindle/spindle/proto/spindle/cluster/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// Interval is the longest that a live member stays silent.
const Interval = time.Second

// started is the origin of the versions, which must rise even if the wall clock is set back.
var started = time.Now()

// An Announcer keeps the cluster told of one member.
type Announcer struct {
	// Orchestrators reaches any one of them.
	Orchestrators grpc.ClientConnInterface
	// Describe returns a new message with the member as it stands now. If its address has an unspecified
	// host, as a listener's may, the IP address through which an orchestrator is reached takes that place.
	Describe func() *spindlev1.Member
	// Changed, if set, signals news that should not wait for the next announcement.
	Changed <-chan struct{}
	// Cordon is told, after each announcement, whether an operator wants the member to take nothing new.
	Cordon func(bool)
	Logger *slog.Logger

	localIP string
}

// Run announces until ctx ends, and then once more, so that the member's last state is known.
func (a Announcer) Run(ctx context.Context) {
	ticker := time.NewTicker(Interval)
	defer ticker.Stop()
	for failures := 0; ctx.Err() == nil; {
		if err := a.announce(ctx, grpc.WaitForReady(true)); err == nil {
			failures = 0
		} else if failures++; failures == 5 && ctx.Err() == nil { // An orchestrator that starts beside this member needs a moment.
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

func (a *Announcer) announce(ctx context.Context, options ...grpc.CallOption) (err error) {
	ctx, cancel := context.WithTimeout(ctx, Interval)
	defer cancel()
	request := &clusterv1.AnnounceRequest{Member: a.Describe(), Version: started.UnixNano() + int64(time.Since(started))}
	if request.Member.Address, err = a.dialable(ctx, request.GetMember().GetAddress(), options); err != nil {
		return err
	}
	answer, err := clusterv1.NewClusterServiceClient(rpc.Hedged(a.Orchestrators)).Announce(ctx, request, options...)
	if err == nil {
		a.Cordon(answer.GetDrain())
	}
	return err
}

func (a *Announcer) dialable(ctx context.Context, address string, options []grpc.CallOption) (string, error) {
	host, port, _ := net.SplitHostPort(address)
	if !net.ParseIP(host).IsUnspecified() {
		return address, nil
	}
	if a.localIP == "" {
		var route peer.Peer
		if _, err := grpc_health_v1.NewHealthClient(a.Orchestrators).Check(ctx, nil, append(options, grpc.Peer(&route))...); err != nil {
			return "", err
		}
		a.localIP, _, _ = net.SplitHostPort(route.LocalAddr.String())
	}
	return net.JoinHostPort(a.localIP, port), nil
}
