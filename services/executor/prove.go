package executor

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"

	"github.com/spindle/spindle/services/executor/internal/datadir"
	"github.com/spindle/spindle/services/executor/internal/idmap"
	"github.com/spindle/spindle/services/executor/internal/job"
	"github.com/spindle/spindle/services/executor/internal/sandbox"
)

// A Proof is what Prove found out.
type Proof struct {
	Limits Limits
	// Unenforced names those that the host's kernel will not enforce, among "cpu", "memory" and "processes".
	Unenforced []string
	// Reason says why, and Advice how to mend that.
	Reason, Advice string
}

// Prove starts a sandbox and runs a command in it. An error says what this machine lacks and how to get it.
func Prove(ctx context.Context, sandboxes Sandboxes) (_ Proof, err error) {
	dir, err := os.MkdirTemp("", "spindle-proof")
	if err != nil {
		return Proof{}, err
	}
	defer func() { err = errors.Join(err, datadir.RemoveAll(dir)) }()
	e := &executor{config: Config{DataDir: dir, Sandboxes: sandboxes}}
	defer func() { err = errors.Join(err, e.close()) }()
	if err := e.openHost(); err != nil {
		return Proof{}, err
	}
	const proof = "sandboxed"
	output, err := e.workspaces.Jobs.Output(ctx, job.Job{
		What: "run a command in a sandbox", Script: "echo " + proof + " >proof; cat proof", Dir: Home, Spec: sandbox.Spec{User: idmap.Unprivileged()},
	})
	if err == nil && output != proof {
		err = fmt.Errorf("a command in the sandbox printed %q", output)
	}
	return e.proof(), err
}

func (e *executor) proof() Proof {
	reasons, advice := e.sandboxes.Unenforced()
	proof := Proof{Limits: e.sandboxes.Limits(), Advice: advice}
	for _, resource := range slices.Sorted(maps.Keys(reasons)) {
		proof.Unenforced, proof.Reason = append(proof.Unenforced, string(resource)), reasons[resource].Error()
	}
	return proof
}
