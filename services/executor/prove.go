package executor

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/spindle/spindle/services/executor/internal/datadir"
	"github.com/spindle/spindle/services/executor/internal/job"
	"github.com/spindle/spindle/services/executor/internal/sandbox"
)

// Prove starts a sandbox and runs a command in it. An error says what this
// machine lacks and how to get it.
func Prove(ctx context.Context) (err error) {
	dir, err := os.MkdirTemp("", "spindle-proof")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, datadir.RemoveAll(dir)) }()
	e := &executor{config: Config{DataDir: dir}}
	defer func() { err = errors.Join(err, e.close()) }()
	if err := e.openHost(); err != nil {
		return err
	}
	const proof = "sandboxed"
	output, err := e.workspaces.Jobs.Output(ctx, job.Job{
		What: "run a command in a sandbox", Script: "echo " + proof + " >proof; cat proof", Dir: Home, Spec: sandbox.Spec{User: sandbox.Unprivileged()},
	})
	if err == nil && output != proof {
		err = fmt.Errorf("a command in the sandbox printed %q", output)
	}
	return err
}
