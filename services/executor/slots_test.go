package executor_test

import (
	"slices"
	"testing"
	"time"

	"github.com/google/uuid"
	"google.golang.org/grpc/codes"

	executorv1 "github.com/spindle/spindle/proto/spindle/executor/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/executor"
)

func TestAnnouncements(t *testing.T) {
	t.Parallel()
	r := newRoster(t)
	n := start(t, executor.Config{Orchestrator: r.address, Labels: map[string]string{"zone": "a"}})
	a := n.agent(nil)
	a.wantRoom(true)
	first := r.await("its load", func(m *spindlev1.Member) bool { return m.GetLoad() == 1 })
	if uuid.Validate(first.GetId()) != nil || first.GetAddress() != n.config.Advertise || first.GetIncarnation() != a.incarnation ||
		first.GetLabels()["zone"] != "a" || first.GetLabels()["runtime"] != "bubblewrap" ||
		first.GetCapacity() < 2 || first.GetRole() != spindlev1.MemberRole_MEMBER_ROLE_EXECUTOR {
		t.Errorf("announced %v", first)
	}
	n.restart()
	second := r.await("a new incarnation", func(m *spindlev1.Member) bool { return m.GetIncarnation() != a.incarnation })
	if second.GetId() != first.GetId() || second.GetLoad() != 0 {
		t.Errorf("announced %v after %v", second, first)
	}
}

func TestSlots(t *testing.T) {
	t.Parallel()
	n := start(t, executor.Config{Capacity: 1})
	a, b := n.agent(nil), n.agent(nil)
	a.wantRoom(true)
	a.wantRoom(true)
	b.epoch = 5
	b.wantRoom(false)
	_, err := b.Attach(t.Context(), &executorv1.AttachRequest{Owner: &executorv1.Owner{TenantId: tenant, ThreadId: b.thread, Epoch: 4}})
	wantCode(t, err, codes.Aborted, "newer owner")

	sharer := n.agentIn(a.workspace)
	sharer.wantRoom(true)
	a.park()
	b.wantRoom(false)
	sharer.finish()
	sharer.describe() // It comes late, and takes no slot.
	b.wantRoom(true)

	a.wantRoom(false)
	a.session("sleep 600", false) // Only Attach refuses.
	a.finish()
	sharer = sharer.nextTurn()
	sharer.wantRoom(true)
	sharer.finish()
	a.nextTurn().wantRoom(true)
	a.close(false)
	a.nextTurn().wantRoom(false)
	b.handOver()
	a.nextTurn().wantRoom(true)
}

func TestAnAbandonedSlotRunsOut(t *testing.T) {
	t.Parallel()
	n := start(t, executor.Config{Capacity: 1, ReleaseDelay: 5 * time.Millisecond, IdleLimit: 50 * time.Millisecond})
	n.agent(nil).wantRoom(true)
	waiting := n.agent(nil)
	eventually(t, "the slot is free", func() bool {
		attached, err := waiting.begins()
		return err == nil && !attached.GetNoRoom()
	})
}

func TestAttachListsInputs(t *testing.T) {
	t.Parallel()
	a, names := start(t, executor.Config{}).agent(nil), []string{"a/b.txt", "c"}
	for _, name := range names {
		_, err := a.PutInput(t.Context(), &executorv1.PutInputRequest{Owner: a.owner(), Name: name})
		check(t, err)
	}
	if attached, err := a.on(a.restart()).begins(); !slices.Equal(attached.GetInputs(), names) {
		t.Errorf("got %v, %v", attached, err)
	}
}

func TestAThreadBehindOthersGetsNoNewSlot(t *testing.T) {
	t.Parallel()
	a := start(t, executor.Config{}).agent(nil)
	refused := func() bool {
		answer, err := a.Attach(t.Context(), &executorv1.AttachRequest{Owner: a.scope().GetOwner(), Workspace: a.workspace, TurnId: a.turn, BehindOthers: true})
		check(t, err)
		return answer.GetNoRoom()
	}
	if !refused() {
		t.Error("it took a slot that others wait for")
	}
	if a.wantRoom(true); refused() {
		t.Error("it was refused the slot that it has")
	}
}
