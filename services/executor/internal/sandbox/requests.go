package sandbox

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/spindle/spindle/services/executor/internal/changes"
	"github.com/spindle/spindle/services/executor/internal/fault"
	"github.com/spindle/spindle/services/executor/internal/patch"
	"github.com/spindle/spindle/services/executor/internal/project"
	"github.com/spindle/spindle/services/executor/internal/wire"
)

// A Child is a command in a sandbox.
type Child struct {
	// Output is a pipe, or a terminal that also takes input. It is closed when
	// the sandbox stops, if Close has not been called by then.
	Output *os.File
	// Errors is what is kept of a filter's or a duplex's standard error, once Wait has returned.
	Errors []byte

	sandbox *Sandbox
	spawn   *exchange
	unwatch func() bool
}

// Spawn starts a command. It takes no context, because a caller that gave up
// would leave a command that nobody can end.
func (s *Sandbox) Spawn(command wire.Command) (*Child, error) {
	command.Env = append(command.Env, s.proxy.Variables(s.alive)...)
	command.Restraints = s.share.Admit()
	child, err := s.spawn(command)
	if err != nil && s.share.MakeRoom() && fault.KindOf(err) == fault.Invalid {
		return s.spawn(command)
	}
	return child, err
}

// SpawnCell starts the process of a cell, whose Output also takes its input.
func (s *Sandbox) SpawnCell() (*Child, error) {
	// A script uses one processor, and the runtime starts sooner with no more.
	return s.Spawn(wire.Command{Cell: true, Dir: "/", Env: slices.Clip(initEnv)})
}

func (s *Sandbox) spawn(command wire.Command) (*Child, error) {
	s.writing.RLock()
	defer s.writing.RUnlock()
	watchdog := time.AfterFunc(replyTimeout, s.stop)
	defer watchdog.Stop()
	spawn, output, err := s.askToSpawn(command)
	if err != nil {
		return nil, err
	}
	// Only a file that can be polled has deadlines. Any other could block a reader for good.
	if output.SetDeadline(time.Time{}) != nil {
		output.Close()
		s.stop()
		return nil, errDied
	}
	unwatch := context.AfterFunc(s.alive, func() { output.Close() })
	return &Child{Output: output, sandbox: s, spawn: spawn, unwatch: unwatch}, nil
}

// askToSpawn returns the command's output, whichever side has made it.
func (s *Sandbox) askToSpawn(command wire.Command) (*exchange, *os.File, error) {
	open := s.runtime.output
	if command.Cell || command.Duplex {
		open = func(bool) (ours, theirs *os.File, err error) { return wire.SocketPair("duplex") }
	}
	ours, theirs, err := open(command.TTY)
	if err != nil {
		return nil, nil, err
	}
	spawn, err := s.send(uint8(wire.Spawn), 2, command, theirs)
	theirs.Close()
	var returned *os.File
	if err == nil {
		returned, err = s.await(context.Background(), spawn, &wire.None{})
	}
	if ours == nil || err != nil {
		ours.Close()
		return spawn, returned, err
	}
	returned.Close()
	return spawn, ours, nil
}

// Wait returns the exit code of the command's first process. Call it once.
func (c *Child) Wait() (int32, error) {
	var exit wire.Exit
	file, err := c.sandbox.await(context.Background(), c.spawn, &exit)
	file.Close()
	c.Errors = exit.Errors
	return exit.Code, err
}

// Close releases Output.
func (c *Child) Close() {
	c.unwatch()
	c.Output.Close()
}

// Interrupt sends SIGINT to the command's process group.
func (c *Child) Interrupt(ctx context.Context) error {
	_, err := ask(ctx, c.sandbox, wire.Interrupt, c.spawn.id)
	return err
}

// Kill returns once all of the command's descendants are gone. If they will
// not go, the whole sandbox does.
func (c *Child) Kill() {
	if _, err := ask(context.Background(), c.sandbox, wire.Kill, uint64(c.spawn.id)); err != nil {
		c.sandbox.Stop()
	}
}

// Busy reports whether any command, besides some, has left a process running.
func (s *Sandbox) Busy(besides ...*Child) bool {
	var ids []uint64
	for _, child := range besides {
		ids = append(ids, uint64(child.spawn.id))
	}
	busy, err := ask(context.Background(), s, wire.Busy, ids)
	return busy && err == nil
}

// ReadFile returns a regular file of at most maxBytes.
func (s *Sandbox) ReadFile(ctx context.Context, path string, maxBytes int64) ([]byte, error) {
	return ask(ctx, s, wire.ReadFile, wire.FileQuery{Path: path, MaxBytes: maxBytes})
}

// ApplyPatch changes files, all or none. It takes no context, because a patch
// cannot be stopped half way.
func (s *Sandbox) ApplyPatch(dir, text string) ([]patch.Change, error) {
	if err := s.share.AdmitPatch(); err != nil {
		return nil, err
	}
	s.writing.RLock()
	defer s.writing.RUnlock()
	return ask(context.Background(), s, wire.ApplyPatch, wire.Patch{Dir: dir, Text: text})
}

// Mark records the state of the workspace at root, unless the turn has done so.
func (s *Sandbox) Mark(root, turnID string) error {
	_, err := ask(context.Background(), s, wire.Mark, wire.Turn{ID: turnID, Root: root, StateDir: stateDir})
	return err
}

// MarkByCopy is Mark for a Diff in a sandbox that has the workspace at another path, or has no git.
func (s *Sandbox) MarkByCopy(root, turnID string) error {
	_, err := ask(context.Background(), s, wire.Mark, wire.Turn{ID: turnID, Root: root, StateDir: stateDir, WithoutGit: true})
	return err
}

// Diff returns what has changed at root since the turn's Mark.
func (s *Sandbox) Diff(root, turnID string) (changes.Result, error) {
	return ask(context.Background(), s, wire.Diff, wire.Turn{ID: turnID, Root: root, StateDir: stateDir})
}

// Marked reports whether the sandboxes of a Spec.Dir may have a turn's Mark. It starts none.
func Marked(dir, turnID string) bool { return changes.Marked(filepath.Join(dir, stateName), turnID) }

// Project returns a project's instructions and skills.
func (s *Sandbox) Project(ctx context.Context, request project.Request) (project.Project, error) {
	return ask(ctx, s, wire.Project, request)
}

// Survey tells what a project's git files show by themselves. It starts no process.
func (s *Sandbox) Survey(ctx context.Context, place project.Place) (changes.Survey, error) {
	return ask(ctx, s, wire.Survey, place)
}

// Chain returns the start of each file of some names, from a project's root down to the working folder.
func (s *Sandbox) Chain(ctx context.Context, query project.Query) ([]project.File, error) {
	return ask(ctx, s, wire.Chain, query)
}
