package executor

import (
	"context"
	"sync"

	"github.com/spindle/spindle/internal/member"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/executor/internal/datadir"
	"github.com/spindle/spindle/services/executor/internal/thread"
)

func announce(config Config, data *datadir.Dir, threads *thread.Registry) (stop func(), err error) {
	if config.Orchestrator == "" {
		return func() {}, nil
	}
	id, err := data.Identity()
	if err != nil {
		return nil, err
	}
	conn, err := config.Mesh.Dial(config.Orchestrator)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		member.Announcer{Orchestrators: conn, Logger: config.Logger, Describe: func() *spindlev1.Member {
			return &spindlev1.Member{
				Id: id, Role: spindlev1.MemberRole_MEMBER_ROLE_EXECUTOR, Address: config.Advertise, Incarnation: threads.Incarnation(),
				State: spindlev1.MemberState_MEMBER_STATE_SERVING, Labels: config.Labels, Capacity: int32(config.Capacity),
			}
		}}.Run(ctx)
	})
	return func() { cancel(); running.Wait(); conn.Close() }, nil
}
