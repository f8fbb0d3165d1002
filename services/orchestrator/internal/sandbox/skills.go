package sandbox

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/spindle/spindle/internal/skill"
	executorv1 "github.com/spindle/spindle/proto/spindle/executor/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/library"
	"github.com/spindle/spindle/services/orchestrator/internal/placement"
)

// parallelSkills is how many are on their way to an executor at once.
const parallelSkills = 8

// Skills are the tenant's and the operator's, as an executor has them.
type Skills struct {
	*library.Set
	// Absent has the folders that could not be placed there, and why.
	Absent map[string]string
}

// Absence says why a path in skill.Root is not there, if it is not.
func (s *Skills) Absence(path string) (why string, absent bool) {
	folder, _, _ := strings.Cut(strings.TrimPrefix(path, skill.Root+"/"), "/")
	if s != nil {
		why, absent = s.Absent[folder]
	}
	return why, absent
}

// Stock returns the set that the sandbox's next request will find, or nil if that will bring the latest.
func (s Sandbox) Stock() *library.Set {
	s.link.mu.Lock()
	attached := s.link.attached
	s.link.mu.Unlock()
	if placed := s.Skills(); placed != nil && attached.life != nil && (s.purpose.TurnID == "" || s.purpose.TurnID == attached.readyFor) {
		return placed.Set
	}
	return nil
}

// Restock has the next request bring the latest set. It is for a thread with no turn.
func (s Sandbox) Restock(ctx context.Context) {
	if placed := s.Stock(); placed != nil && placed != s.link.thread.client.Library.Current(ctx, s.link.thread.owner.GetTenantId()) {
		s.link.setAttachment(attachment{})
	}
}

// Skills returns what the sandbox sees, once it has been held. They stay the same through a turn, unless it moves.
func (s Sandbox) Skills() *Skills { return s.link.skills.Load() }

// placeSkills brings an executor up to date, given the set that it has. A skill that cannot be had costs only itself.
func (l *link) placeSkills(ctx context.Context, at placement.Attempt, has string) (err error) {
	source := l.thread.client.Library
	if source == nil || l.workspace == nil {
		return nil
	}
	placed := &Skills{Set: source.Current(ctx, l.thread.owner.GetTenantId())}
	if placed.ID != has {
		if placed.Absent, err = l.sendSkills(ctx, at, placed.Set); err != nil {
			return err
		}
	}
	if earlier := l.skills.Load(); earlier == nil || earlier.Set != placed.Set || !maps.Equal(earlier.Absent, placed.Absent) {
		l.skills.Store(placed)
	}
	return nil
}

func (l *link) sendSkills(ctx context.Context, at placement.Attempt, set *library.Set) (absent map[string]string, _ error) {
	ctx, cancel := context.WithTimeout(ctx, fileTimeout)
	defer cancel()
	hold := &executorv1.HoldSkillsRequest{Owner: l.thread.owner, SetId: set.ID, Folders: set.Folders()}
	held, err := at.RPC.HoldSkills(ctx, hold)
	if err != nil || len(held.GetMissing()) == 0 {
		return nil, err
	}
	courier := courier{link: l, to: at, absent: map[string]string{}}
	var group errgroup.Group
	group.SetLimit(parallelSkills)
	for _, each := range l.thread.client.Library.Parcels(set) {
		if slices.Contains(held.GetMissing(), each.Folder) {
			group.Go(func() error { return courier.carry(ctx, each) })
		}
	}
	if err = cmp.Or(group.Wait(), ctx.Err()); err == nil && len(courier.absent) == 0 {
		_, err = at.RPC.HoldSkills(ctx, hold) // The executor finds the set whole, and tells the tenant's other threads so.
	}
	return courier.absent, err
}

type courier struct {
	link *link
	to   placement.Attempt

	mu     sync.Mutex
	absent map[string]string
}

// carry fails only if the executor is out of reach.
func (c *courier) carry(ctx context.Context, each library.Parcel) error {
	files, err := each.Files(ctx)
	if err == nil {
		_, err = c.to.RPC.PutSkill(ctx, &executorv1.PutSkillRequest{TenantId: c.link.thread.owner.GetTenantId(), Folder: each.Folder, Files: files})
	}
	if err == nil || status.Code(err) == codes.Unavailable {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.absent[each.Folder] = status.Convert(err).Message()
	return nil
}
