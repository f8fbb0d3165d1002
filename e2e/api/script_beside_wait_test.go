package api_test

import (
	"testing"
	"time"

	"github.com/spindle/spindle/internal/scripted"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator"
)

func TestACellIsServedWhileTheModelSleeps(t *testing.T) {
	t.Parallel()
	c := newCluster(t, func(r *scripted.Request) reply {
		if r.Step() == 0 {
			return evaluate(r)
		}
		return reply{scripted.CallIn("clock", "sleep", args{"duration_ms": 3_600_000})}
	}, options{orchestrator: func(config *orchestrator.Config) { config.ParkAfter = 50 * time.Millisecond }})
	dir := c.folder()
	thread := c.scripting(dir)
	thread.send(`yield_control(); await new Promise(done => setTimeout(done, 1000)); await tools.exec_command({cmd: "echo late > log"})`)
	thread.follow(0, func(e *spindlev1.Event) bool { return e.GetTurnSuspended().GetParked() })
	equal(t, "nested calls before the turn is parked", thread.nested(), []string{"exec_command COMPLETED"})
	equal(t, "their effects", readFile(t, dir, "log"), "late\n")
}
