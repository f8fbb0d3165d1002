package guest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/spindle/spindle/services/executor/internal/changes"
	"github.com/spindle/spindle/services/executor/internal/patch"
	"github.com/spindle/spindle/services/executor/internal/project"
	"github.com/spindle/spindle/services/executor/internal/wire"
)

// changesTimeout bounds the recording of a workspace, and the diff against it.
const changesTimeout = 2 * time.Minute

func readFile(query wire.FileQuery) ([]byte, error) {
	data, _, err := project.ReadStart(query.Path, query.MaxBytes+1)
	if int64(len(data)) > query.MaxBytes {
		return nil, fmt.Errorf("%s is larger than %d bytes", query.Path, query.MaxBytes)
	}
	return data, err
}

func applyPatch(request wire.Patch) ([]patch.Change, error) {
	return patch.Apply(request.Dir, request.Text)
}

func (g *guest) mark(turn wire.Turn) (wire.None, error) {
	ctx, cancel := context.WithTimeout(context.Background(), changesTimeout)
	defer cancel()
	return wire.None{}, changes.Mark(ctx, g.tree(turn), turn.ID)
}

func (g *guest) diff(turn wire.Turn) (changes.Result, error) {
	ctx, cancel := context.WithTimeout(context.Background(), changesTimeout)
	defer cancel()
	return changes.Diff(ctx, g.tree(turn), turn.ID)
}

func (g *guest) tree(turn wire.Turn) changes.Tree {
	tree := changes.Tree{Root: turn.Root, StateDir: turn.StateDir, Run: g.runTool}
	if turn.WithoutGit {
		tree.Run = func(context.Context, changes.Command) (changes.Output, error) {
			return changes.Output{}, errors.ErrUnsupported
		}
	}
	return tree
}

// runTool runs a program for the init itself, with files in memory for its streams.
func (g *guest) runTool(ctx context.Context, command changes.Command) (changes.Output, error) {
	program, err := findProgram(command.Argv[0], command.Env)
	if err != nil {
		return changes.Output{}, err
	}
	attr := &syscall.ProcAttr{Dir: command.Dir, Env: command.Env, Sys: &syscall.SysProcAttr{Setsid: true}}
	var streams [3]*os.File
	for i := range streams {
		fd, err := unix.MemfdCreate("stream", unix.MFD_CLOEXEC)
		if err != nil {
			return changes.Output{}, err
		}
		streams[i], attr.Files = os.NewFile(uintptr(fd), "stream"), append(attr.Files, uintptr(fd))
		defer streams[i].Close()
	}
	if _, err := streams[0].WriteAt(command.Stdin, 0); err != nil {
		return changes.Output{}, err
	}
	// The executor's ids count up from zero, and these count down.
	id, exit := uint32(g.tools.Add(-1)), make(chan int32, 1)
	argv := append([]string{program}, command.Argv[1:]...)
	if err := g.children.start(id, argv, attr, func(int) {}, func(code int32) { exit <- code }); err != nil {
		return changes.Output{}, err
	}
	select {
	case code := <-exit:
		stdout, err1 := readStream(streams[1])
		stderr, err2 := readStream(streams[2])
		return changes.Output{Stdout: stdout, Stderr: stderr, ExitCode: int(code)}, errors.Join(err1, err2)
	case <-ctx.Done():
		_, err := g.children.kill(uint64(id))
		return changes.Output{}, errors.Join(ctx.Err(), err)
	}
}

func readStream(file *os.File) ([]byte, error) {
	return io.ReadAll(io.NewSectionReader(file, 0, wire.MaxFrameBytes))
}
