package executor

import (
	"context"
	"time"

	"github.com/spindle/spindle/services/executor/internal/machine"
)

const (
	diskInterval = 500 * time.Millisecond
	// staleTime is how long a copy must have been idle to be evicted from a disk that is only tight.
	staleTime = 10 * time.Minute
)

// watchDisk turns work away while the disk is nearly full, and frees what can be had again.
func (e *executor) watchDisk(ctx context.Context) {
	look, tidy := time.NewTicker(diskInterval), time.NewTicker(staleTime)
	defer look.Stop()
	defer tidy.Stop()
	for {
		select {
		case <-look.C:
			e.makeRoom(ctx)
		case <-tidy.C:
			e.replicas.Tidy()
		case <-ctx.Done():
			return
		}
	}
}

func (e *executor) makeRoom(ctx context.Context) {
	idle, short := map[machine.Room]time.Duration{machine.NearlyFull: 0, machine.Tight: staleTime}[e.measureDisk()]
	if !short {
		return
	}
	if err := e.workspaces.Remotes.Cache.Evict(idle); err != nil {
		e.config.Logger.Warn("a cached repository could not be removed", "error", err)
	}
	enough := func() bool { return e.measureDisk() == machine.Ample }
	e.images.Evict(idle, enough)
	e.replicas.Evict(ctx, idle, enough)
	e.measureDisk()
}

// measureDisk also opens or closes the slots. A disk that cannot be measured counts as full, and requests say why.
func (e *executor) measureDisk() machine.Room {
	room, _ := machine.DiskRoom(e.data.Path)
	if short := room == machine.NearlyFull; e.slots.SetShort(short) && short {
		e.config.Logger.Warn("the executor takes no new turns until its disk has more room", "folder", e.data.Path)
	}
	return room
}
