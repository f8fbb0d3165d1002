package sandbox

import (
	"context"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/spindle/spindle/services/executor/internal/limits"
	"github.com/spindle/spindle/services/executor/internal/wire"
)

// Unenforced says why the host's kernel will not hold sandboxes to a limit, for each of which that is so, and how to mend that.
func (h *Host) Unenforced() (reasons map[limits.Resource]error, advice string) {
	return h.governor.Unenforced(), h.governor.Cgroups.Advice()
}

// takeShare gives a sandbox its place in the share of its Dir.
func (h *Host) takeShare(s *Sandbox, spec Spec) error {
	claim := limits.Claim{Dir: spec.Dir, Limits: spec.Limits, State: stateName, Own: slices.Clone(spec.Stored)}
	for _, mount := range spec.Mounts {
		switch {
		case !mount.Writable:
		case slices.ContainsFunc(h.config.Hidden, func(own string) bool { return Within(mount.Source, own) }):
			claim.Own = append(claim.Own, mount.Source)
		default:
			claim.Borrowed = append(claim.Borrowed, mount.Source)
		}
	}
	share, leave, err := h.governor.Join(governed{s}, claim)
	if err != nil {
		return err
	}
	s.share, s.undo = share, append(s.undo, leave)
	if s.cgroup, err = share.Group.NewMember(); err != nil {
		return err
	}
	s.undo = append(s.undo, func() {
		if err := s.cgroup.Remove(); err != nil {
			h.config.Logger.Warn("a sandbox's cgroup is left behind", "error", err)
		}
	})
	return nil
}

// joinCgroups comes before Setup.
func (s *Sandbox) joinCgroups() error {
	for _, threads := range s.cgroup.Threads {
		if err := s.conn.SendFile(0, uint8(wire.Join), wire.None{}, threads); err != nil {
			return err
		}
	}
	return nil
}

// openOOMScore returns the init's setting, which it cannot open itself if its /proc is read-only.
// It may be nil, and then the kernel picks by size alone when memory runs out.
func openOOMScore(pid int) *os.File {
	file, _ := os.OpenFile(fmt.Sprintf("/proc/%d/oom_score_adj", pid), os.O_RDWR, 0)
	return file
}

// Resize changes the limits of the sandbox, and of those that have them with it.
func (s *Sandbox) Resize(to limits.Limits) { s.share.Resize(to) }

// Limits tells of those that have been reached, after a wait on the command.
func (c *Child) Limits(waited time.Duration, failed bool) limits.Report {
	return c.sandbox.share.Report(limits.Call{Box: governed{c.sandbox}, Command: uint64(c.spawn.id), Waited: waited, Failed: failed})
}

// governed is a sandbox as its share sees it.
type governed struct{ *Sandbox }

func (g governed) Active() bool {
	busy, asked := askIfFree(g.Sandbox, wire.Busy, nil)
	return busy || !asked && g.alive.Err() == nil
}

func (g governed) Census(query wire.CensusQuery) wire.Census {
	census, _ := askIfFree(g.Sandbox, wire.TakeCensus, query)
	return census
}

// End does not wait for a sandbox that it has to stop, whose end waits for its share's patrols.
func (g governed) End(command uint64) {
	if _, err := ask(context.Background(), g.Sandbox, wire.Kill, command); err != nil {
		g.stop()
	}
}

// askIfFree reports false if the sandbox is starting, paused or dead.
func askIfFree[Request, Reply any](s *Sandbox, method wire.Method[Request, Reply], request Request) (reply Reply, asked bool) {
	if !s.ready.Load() || !s.asking.TryRLock() {
		return reply, false
	}
	defer s.asking.RUnlock()
	reply, err := exchangeOnce(context.Background(), s, method, request)
	return reply, err == nil
}
