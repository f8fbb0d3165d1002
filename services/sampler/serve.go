package sampler

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/uuid"
	"google.golang.org/grpc"

	"github.com/spindle/spindle/internal/member"
	"github.com/spindle/spindle/internal/rpc"
	samplerv1 "github.com/spindle/spindle/proto/spindle/sampler/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

const drainPoll = 10 * time.Millisecond

// A presence is what the cluster is told of this sampler. It has no state to keep, so each start is a new member.
type presence struct {
	id, address string
	state       atomic.Int32
	cordoned    atomic.Bool
	changed     chan struct{}
	streams     atomic.Int64
}

// serve answers until ctx ends and its streams have drained. Until then it must also
// answer health checks, or orchestrators would give those streams up.
func (c Config) serve(ctx context.Context, service samplerv1.SamplerServiceServer) error {
	p := &presence{id: uuid.NewString(), address: cmp.Or(c.Advertise, c.Listener.Addr().String()), changed: make(chan struct{}, 1)}
	p.become(spindlev1.MemberState_MEMBER_STATE_SERVING)
	server := c.Mesh.NewMemberServer(p.id, grpc.StreamInterceptor(p.count))
	samplerv1.RegisterSamplerServiceServer(server, service)

	var orchestrators *grpc.ClientConn
	if c.Orchestrator != "" {
		var err error
		if orchestrators, err = c.Mesh.Dial(c.Orchestrator); err != nil {
			return err
		}
		defer orchestrators.Close()
	}
	var helpers sync.WaitGroup
	defer helpers.Wait()
	serving, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	if orchestrators != nil {
		helpers.Go(func() {
			member.Announcer{Orchestrators: orchestrators, Describe: p.describe, Changed: p.changed, Cordon: p.cordon, Logger: c.Logger}.Run(serving)
		})
	}
	helpers.Go(func() {
		select {
		case <-ctx.Done():
			p.drain(c.DrainGrace)
			stop()
		case <-serving.Done():
		}
	})
	return rpc.Serve(serving, server, c.Listener)
}

func (p *presence) drain(grace time.Duration) {
	p.become(spindlev1.MemberState_MEMBER_STATE_DRAINING)
	for began := time.Now(); p.streams.Load() > 0 && time.Since(began) < grace; {
		time.Sleep(drainPoll)
	}
	p.become(spindlev1.MemberState_MEMBER_STATE_STOPPED)
}

func (p *presence) become(state spindlev1.MemberState) {
	p.state.Store(int32(state))
	p.signal()
}

func (p *presence) cordon(cordoned bool) {
	if p.cordoned.Swap(cordoned) != cordoned {
		p.signal()
	}
}

func (p *presence) signal() {
	select {
	case p.changed <- struct{}{}:
	default:
	}
}

func (p *presence) describe() *spindlev1.Member {
	state := spindlev1.MemberState(p.state.Load())
	if state == spindlev1.MemberState_MEMBER_STATE_SERVING && p.cordoned.Load() {
		state = spindlev1.MemberState_MEMBER_STATE_DRAINING
	}
	return &spindlev1.Member{
		Id: p.id, Incarnation: p.id, Role: spindlev1.MemberRole_MEMBER_ROLE_SAMPLER, Address: p.address, State: state, Load: int32(p.streams.Load()),
	}
}

func (p *presence) count(service any, stream grpc.ServerStream, _ *grpc.StreamServerInfo, next grpc.StreamHandler) error {
	p.streams.Add(1)
	defer p.streams.Add(-1)
	return next(service, stream)
}
