package roster

import (
	"context"
	"errors"
	"time"

	"github.com/google/uuid"
	"google.golang.org/protobuf/proto"

	"github.com/spindle/spindle/internal/rpc"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// The causes with which a member's Life and Contact end.
var (
	errRestarted = errors.New("it has started again")
	errStopped   = errors.New("it has stopped")
	errSilent    = errors.New("it does not answer")
)

// An entry is all that is known of one member. The roster's mutex guards it.
type entry struct {
	link    *rpc.Link
	last    Announcement
	current Member
	drain   bool

	// failing is the time that its health checks have taken since one passed.
	failing             time.Duration
	lost                bool
	endLife, endContact context.CancelCauseFunc
	// unwatch ends its health checks. It is nil while there are none.
	unwatch context.CancelFunc
}

// take reports whether an announcement was news. It needs the mutex held.
func (r *Roster) take(id uuid.UUID, next Announcement) bool {
	e := r.entries[id]
	if e == nil {
		link, err := r.config.Mesh.DialMember(id.String())
		if err != nil {
			r.config.Logger.Error("cannot use a member", "member", id, "error", err)
			return false
		}
		e = &entry{link: link, current: Member{ID: id, Conn: link}}
		r.entries[id] = e
	} else if !next.supersedes(e.last) {
		return false
	}
	previous, reachable := e.last.Member, e.current.Reachable
	e.last, e.current.Version = next, next.Version
	if previous.GetIncarnation() != next.Member.GetIncarnation() || previous.GetAddress() != next.Member.GetAddress() {
		e.rest()
		e.renew(r.life)
		reachable = time.Since(next.Heard) < Succession // An old record proves nothing.
	}
	if next.Member.GetState() == spindlev1.MemberState_MEMBER_STATE_STOPPED {
		e.rest()
		e.endLife(errStopped)
		e.lost, reachable = false, false
	} else if e.unwatch == nil {
		r.startWatching(e)
	}
	r.publish(e, reachable)
	return true
}

// publish makes a new snapshot, and tells those who wait if it differs.
func (r *Roster) publish(e *entry, reachable bool) {
	described := e.last.Member
	if e.lost {
		described = proto.CloneOf(described)
		described.State = spindlev1.MemberState_MEMBER_STATE_LOST
	}
	if reachable != e.current.Reachable || !proto.Equal(described, e.current.Member) {
		e.current.Member, e.current.Reachable = described, reachable
		r.notify()
	}
}

// renew gives the member a new life, and a clean record.
func (e *entry) renew(within context.Context) {
	if e.endLife != nil {
		e.endLife(errRestarted)
	}
	e.failing, e.lost = 0, false
	e.current.Life, e.endLife = context.WithCancelCause(within)
	e.current.Contact, e.endContact = context.WithCancelCause(e.current.Life)
}

// rest ends the health checks, and the attempts to connect.
func (e *entry) rest() {
	if e.unwatch != nil {
		e.unwatch()
		e.unwatch = nil
		e.link.Point("")
	}
}

func (e *entry) close() {
	e.rest()
	e.endLife(errStopped)
	e.link.Close()
}
