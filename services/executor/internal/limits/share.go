package limits

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/spindle/spindle/services/executor/internal/cgroup"
	"github.com/spindle/spindle/services/executor/internal/fault"
	"github.com/spindle/spindle/services/executor/internal/wire"
)

// A Share is one set of limits, and the sandboxes that have it together.
type Share struct {
	Group *cgroup.Group

	governor *Governor
	dir      string
	// life ends when the last sandbox leaves.
	life    context.Context
	end     context.CancelFunc
	patrols sync.WaitGroup
	tasks   taskWatch
	disk    diskWatch

	mu        sync.Mutex
	limits    Limits
	sandboxes []Sandbox
	// unbound means that the kernel has not taken the limits yet.
	unbound bool
	// stirred is when something last began that may use resources. Patrols go on for a while after that.
	stirred    time.Time
	patrolling map[watch]bool
	breaches   []breach
	// throttled is how much waiting for the CPU has been told.
	throttled time.Duration
}

func newShare(g *Governor, claim Claim, group *cgroup.Group) *Share {
	s := &Share{Group: group, governor: g, dir: claim.Dir, limits: claim.Limits, patrolling: map[watch]bool{}}
	s.life, s.end = context.WithCancel(context.Background())
	s.tasks.share = s
	s.disk.open(s)
	return s
}

// Limits returns those that hold now.
func (s *Share) Limits() Limits {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.limits
}

// Resize applies new limits, also to commands that are running.
func (s *Share) Resize(to Limits) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if to == s.limits && !s.unbound {
		return
	}
	// If more memory is in use, a patrol ends its user, and the next call gets the kernel to agree.
	err := s.Group.Bound(s.governor.bounds(to))
	if err != nil && !s.unbound {
		s.governor.Logger.Warn("the kernel has not taken a sandbox's new limits yet", "error", err)
	}
	s.limits, s.unbound = to, err != nil
}

// Admit comes before a command. It returns the limits that the command's own process is to have.
func (s *Share) Admit() wire.Restraints {
	s.stir()
	restraints := wire.Restraints{NoWrites: s.disk.stillFull(s.life)}
	if s.governor.Nested {
		// The one more is how a census knows.
		restraints.Tasks = uint64(s.Limits().Processes + 1)
	}
	return restraints
}

// AdmitPatch comes before a patch.
func (s *Share) AdmitPatch() error {
	if s.Admit().NoWrites {
		return fault.Invalid.Errorf("%s", breach{resource: Disk, limits: s.Limits()}.notice(false))
	}
	return nil
}

// MakeRoom is for when a command could not be started. It reports whether another was ended, so that it may work now.
func (s *Share) MakeRoom() bool { return s.tasks.enforce() }

// A command is one of a share's, with all its descendants.
type command struct {
	box Sandbox
	wire.Usage
}

// A census is what all of a share's sandboxes have running.
type census struct {
	commands []command
	// The sums of their wire.Census.
	initBytes, unlinkedBytes int64
}

func (s *Share) members() []Sandbox {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.sandboxes)
}

func (s *Share) census(query wire.CensusQuery) (all census) {
	for _, box := range s.members() {
		one := box.Census(query)
		all.initBytes, all.unlinkedBytes = all.initBytes+one.InitBytes, all.unlinkedBytes+one.UnlinkedBytes
		for _, usage := range one.Commands {
			all.commands = append(all.commands, command{box, usage})
		}
	}
	return all
}

// weigh returns the sum of some amount, and the command that has most of it.
func (c census) weigh(amount func(command) int64) (total int64, heaviest command, found bool) {
	if len(c.commands) == 0 {
		return 0, command{}, false
	}
	for _, each := range c.commands {
		total += amount(each)
	}
	return total, slices.MaxFunc(c.commands, func(a, b command) int { return cmp.Compare(amount(a), amount(b)) }), true
}

// punish records the reason first, so that the command's result finds it.
func (s *Share) punish(resource Resource, culprit command) {
	s.record(breach{resource: resource, culprit: culprit})
	culprit.box.End(culprit.Command)
}
