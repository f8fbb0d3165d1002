package executor

import (
	"github.com/spindle/spindle/internal/member"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// announce keeps the cluster told of the executor until stop, which tells it once more.
func (e *executor) announce() (stop func(), err error) {
	if e.config.Orchestrator == "" {
		return func() {}, nil
	}
	conn, err := e.config.Mesh.Dial(e.config.Orchestrator)
	if err != nil {
		return nil, err
	}
	announcer := member.Announcer{Orchestrators: conn, Describe: e.describe, Changed: e.slots.Changed(), Cordon: e.slots.Cordon, Logger: e.config.Logger}
	stopAnnouncer := inBackground(announcer.Run)
	return func() {
		stopAnnouncer()
		conn.Close()
	}, nil
}

func (e *executor) describe() *spindlev1.Member {
	capacity, load, draining := e.slots.Report()
	state := spindlev1.MemberState_MEMBER_STATE_SERVING
	if e.spent.Load() {
		state = spindlev1.MemberState_MEMBER_STATE_STOPPED
	} else if draining {
		state = spindlev1.MemberState_MEMBER_STATE_DRAINING
	}
	return &spindlev1.Member{
		Id: e.id, Role: spindlev1.MemberRole_MEMBER_ROLE_EXECUTOR, Address: e.config.Advertise, Incarnation: e.threads.Incarnation(),
		State: state, Labels: e.config.Labels, Capacity: int32(capacity), Load: int32(load), PendingCheckpoints: int32(e.replicas.Pending()),
	}
}
