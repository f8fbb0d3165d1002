package workspace

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/spindle/spindle/internal/text"
	"github.com/spindle/spindle/services/executor/internal/datadir"
	"github.com/spindle/spindle/services/executor/internal/fault"
	"github.com/spindle/spindle/services/executor/internal/process"
	"github.com/spindle/spindle/services/executor/internal/sandbox"
	"github.com/spindle/spindle/services/executor/internal/wire"
)

const (
	jobTimeout       = 15 * time.Minute
	maxJobErrorBytes = 1024
)

// A job is a script that fills a new workspace.
type job struct {
	// what completes "cannot".
	what, script string
	// spec has the job's variables and hosts, and the mounts that it reads.
	spec sandbox.Spec
	// secrets are the strings that no message may repeat.
	secrets []string
}

// produce runs a job in a sandbox of its own, with files as the workspace.
func (s *Store) produce(ctx context.Context, files string, j job) (err error) {
	if j.spec.Dir, err = s.Data.Scratch(); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, datadir.RemoveAll(j.spec.Dir)) }()
	j.spec.User = sandbox.Unprivileged()
	j.spec.Mounts = addReadable([]sandbox.Mount{{Source: files, Target: ManagedRoot, Writable: true}}, j.spec.Mounts)
	ctx, cancel := context.WithTimeoutCause(ctx, jobTimeout, fault.Invalid.Errorf("cannot %s: it took more than %s", j.what, jobTimeout))
	defer cancel()
	output, code, err := process.RunAlone(ctx, s.Sandboxes, j.spec, wire.Command{Script: j.script, Dir: ManagedRoot})
	if err != nil || code == 0 {
		return err
	}
	reason := text.FromBytes(output)
	for _, secret := range j.secrets {
		reason = strings.ReplaceAll(reason, secret, "***")
	}
	return fault.Invalid.Errorf("cannot %s: %s", j.what, text.Head(strings.Join(strings.Fields(reason), " "), maxJobErrorBytes))
}

// copy works in a sandbox, because the original's commands may swap a folder for a link meanwhile.
func (s *Store) copy(ctx context.Context, tenant, id, files string) error {
	original, err := s.managed(tenant, id)
	if err != nil {
		return err
	}
	original.Target = "/original"
	err = s.produce(ctx, files, job{what: "copy workspace " + id, script: "exec /bin/cp -a /original/. .", spec: sandbox.Spec{Mounts: []sandbox.Mount{original}}})
	if err == nil {
		_, err = s.managed(tenant, id) // A deletion could have emptied it under the copy.
	}
	return err
}
