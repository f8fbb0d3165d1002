package executor

import (
	"context"
	"errors"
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
	ticker := time.NewTicker(diskInterval)
	defer ticker.Stop()
	for round := 0; ; round++ {
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
		if err := e.tendDisk(ctx); err != nil && round%int(time.Minute/diskInterval) == 0 {
			e.config.Logger.Warn("the executor cannot look after its disk", "error", err)
		}
		if round%int(time.Minute/diskInterval) == 0 {
			e.replicas.Tidy()
		}
	}
}

func (e *executor) tendDisk(ctx context.Context) error {
	room, idle := e.measureDisk(), staleTime
	if room == machine.NearlyFull {
		idle = 0
	}
	var err error
	if room != machine.Ample {
		err = e.workspaces.Remotes.Cache.Evict(idle)
		e.replicas.Evict(ctx, idle, func() bool { return e.measureDisk() == machine.Ample })
		room = e.measureDisk()
	}
	if room != machine.NearlyFull {
		err = errors.Join(err, e.data.KeepBallast())
	}
	return err
}

// measureDisk also opens or closes the slots. A disk that cannot be measured counts as full.
func (e *executor) measureDisk() machine.Room {
	room, err := machine.DiskRoom(e.data.Path)
	if short := room == machine.NearlyFull; e.slots.SetShort(short) && short {
		e.config.Logger.Warn("the executor takes no new turns until its disk has more room", "folder", e.data.Path, "error", err)
	}
	return room
}
