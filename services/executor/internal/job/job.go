// Package job runs the executor's own scripts on a tenant's data, each in a sandbox of its own.
package job

import (
	"cmp"
	"context"
	"errors"
	"io"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/spindle/spindle/internal/text"
	"github.com/spindle/spindle/services/executor/internal/datadir"
	"github.com/spindle/spindle/services/executor/internal/fault"
	"github.com/spindle/spindle/services/executor/internal/sandbox"
	"github.com/spindle/spindle/services/executor/internal/wire"
)

// Timeout ends a job. Only tests change it.
var Timeout = 30 * time.Minute

const (
	// maxOutputBytes bounds what Output gathers, maxComplaintBytes what is read of stderr, and maxReasonBytes what is quoted of it.
	maxOutputBytes    = 1 << 20
	maxComplaintBytes = 16 << 20
	maxReasonBytes    = 1024

	// complaintPath is in memory, so that a full disk can be complained of.
	complaintPath = "/dev/shm/complaint"
	// missingCode is the exit code of `missing`.
	missingCode = 44
	prelude     = `exec 2>` + complaintPath + `; set -e -f -o pipefail
refuse() { printf '%s\n' "$*" >&2; exit 1; }
missing() { printf '%s\n' "$*" >&2; exit 44; }
`
)

// A Job is a script and what it may see.
type Job struct {
	// What completes "cannot".
	What string
	// Script is for bash, and takes its inputs from variables, so that they stay text. It stops at the first
	// failure, or at `refuse REASON` or `missing REASON`, which give fault.Invalid and fault.Missing.
	Script string
	Dir    string
	// Spec lacks only its Dir.
	Spec sandbox.Spec
	// Secrets are the strings that no message may repeat.
	Secrets []string
}

// A Starter starts sandboxes.
type Starter interface {
	Start(sandbox.Spec) (*sandbox.Sandbox, error)
}

// A Runner runs jobs.
type Runner struct {
	Data      *datadir.Dir
	Sandboxes Starter
}

// Stream runs a job, which waits whenever stdout does.
func (r Runner) Stream(ctx context.Context, j Job, stdout io.Writer) (err error) {
	if j.Spec.Dir, err = r.Data.Scratch(); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, datadir.RemoveAll(j.Spec.Dir)) }()
	box, err := r.Sandboxes.Start(j.Spec)
	if err != nil {
		return err
	}
	defer box.Stop()
	ctx, cancel := context.WithTimeoutCause(ctx, Timeout, fault.Invalid.Errorf("cannot %s: it took more than %s", j.What, Timeout))
	defer cancel()
	defer context.AfterFunc(ctx, box.Stop)()
	if err := j.run(ctx, box, stdout); err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	return nil
}

// Output runs a job that prints little.
func (r Runner) Output(ctx context.Context, j Job) (string, error) {
	var output gatherer
	err := r.Stream(ctx, j, &output)
	return strings.TrimSuffix(string(output), "\n"), err
}

type gatherer []byte

func (g *gatherer) Write(data []byte) (int, error) {
	if len(*g)+len(data) > maxOutputBytes {
		return 0, fault.Invalid.Errorf("git printed more than %d bytes", maxOutputBytes)
	}
	*g = append(*g, data...)
	return len(data), nil
}

func (j Job) run(ctx context.Context, box *sandbox.Sandbox, stdout io.Writer) error {
	child, err := box.Spawn(wire.Command{Script: prelude + j.Script, Dir: j.Dir, Shell: "bash"})
	if err != nil {
		return err
	}
	defer child.Close()
	if _, err := io.Copy(stdout, child.Output); err != nil && box.Alive() {
		return err
	}
	code, err := child.Wait()
	if err != nil || code == 0 && box.Alive() { // A sandbox that was stopped has lost what was left in its pipe.
		return err
	}
	if reached := child.Limits(0, true).Notices; len(reached) > 0 {
		return fault.Invalid.Errorf("cannot %s: %s", j.What, reached[0])
	}
	complaint, err := box.ReadFile(ctx, complaintPath, maxComplaintBytes)
	if err != nil {
		return err
	}
	return j.failure(code, text.FromBytes(complaint))
}

func (j Job) failure(code int32, reason string) error {
	for _, secret := range j.Secrets {
		reason = strings.ReplaceAll(reason, secret, "***")
	}
	kind := fault.Invalid
	if code == missingCode {
		kind = fault.Missing
	} else if strings.Contains(strings.ToLower(reason), unix.ENOSPC.Error()) {
		kind = fault.Unavailable
	}
	return kind.Errorf("cannot %s: %s%s", j.What, text.Head(strings.Join(strings.Fields(reason), " "), maxReasonBytes), nextStep(reason))
}

// nextStep is for the complaints of git whose remedy is not git's own.
func nextStep(reason string) string {
	switch {
	case strings.Contains(reason, "could not read Username"):
		return ". The repository is private, or does not exist: store a token for its host with `spindle secret put NAME --host HOST`"
	case strings.Contains(reason, "Authentication failed"):
		return ". Its host has refused the login: `spindle secret list` shows which secret goes there"
	}
	return ""
}
