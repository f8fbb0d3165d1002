package guest

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/spindle/spindle/services/executor/internal/wire"
)

const (
	// maxArgBytes is the most that Linux takes in one argument.
	maxArgBytes = 128<<10 - 1

	terminalRows, terminalColumns = 24, 80
)

func (g *guest) spawn(request wire.Frame) error {
	var command wire.Command
	streams := streams{given: request.File}
	defer streams.close()
	if err := json.Unmarshal(request.Body, &command); err != nil {
		return err
	}
	prepare := g.prepareShell
	if command.Cell {
		prepare = prepareCell
	}
	argv, err := prepare(command, &streams)
	if err != nil {
		return err
	}
	attr := &syscall.ProcAttr{
		Dir:   command.Dir,
		Env:   overlaid(g.env, command.Env),
		Files: streams.inherited,
		Sys:   &syscall.SysProcAttr{Setsid: true, Setctty: command.TTY},
	}
	// A failure to send means a broken socket, which also ends run.
	return g.children.start(request.ID, argv, attr,
		func(pid int) {
			capTasks(pid, command.Restraints)
			_ = g.conn.Send(request.ID, wire.OK, wire.None{}, streams.output...)
			streams.close()
		},
		func(code int32) {
			streams.afterOutput(func() { _ = g.conn.Send(request.ID, wire.OK, wire.Exit{Code: code, Errors: streams.errors.bytes()}) })
		})
}

func (g *guest) prepareShell(command wire.Command, streams *streams) (argv []string, _ error) {
	if err := checkDir(command.Dir); err != nil {
		return nil, err
	}
	shell, err := g.findShell(command)
	if err != nil {
		return nil, err
	}
	script, err := streams.open(g.kernel, command)
	if err == nil && command.Filter {
		err = streams.openFilter(command.Input)
	}
	if err != nil {
		return nil, fmt.Errorf("open the command's streams: %w", err)
	}
	flags := "-c"
	if command.Login {
		flags = "-lc"
	}
	return restrain([]string{shell, flags, script}, command.Restraints)
}

// prepareCell runs this very program, which need not be visible in the sandbox.
func prepareCell(_ wire.Command, streams *streams) (argv []string, _ error) {
	null, err := streams.own(unix.Open(os.DevNull, unix.O_WRONLY|unix.O_CLOEXEC, 0))
	socket := streams.given.Fd()
	streams.inherited = []uintptr{socket, socket, uintptr(null)}
	return []string{"/proc/self/exe", wire.CellArg}, errors.Join(err, unix.SetNonblock(int(socket), true))
}

// mayRun goes by the effective user, which is always the commands'.
func mayRun(path string) error {
	return unix.Faccessat(unix.AT_FDCWD, path, unix.X_OK, unix.AT_EACCESS)
}

// overlaid leaves no name twice, since programs differ in which of two they take.
func overlaid(env, more []string) []string {
	if len(more) == 0 {
		return env
	}
	all, seen := slices.Concat(env, more), map[string]bool{}
	slices.Reverse(all)
	return slices.DeleteFunc(all, func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		repeated := seen[name]
		seen[name] = true
		return repeated
	})
}

func checkDir(dir string) error {
	if err := mayRun(dir + "/."); err != nil {
		return fmt.Errorf("cannot work in %s: %w", dir, err)
	}
	return nil
}

func (g *guest) findShell(command wire.Command) (string, error) {
	switch {
	case strings.HasPrefix(command.Shell, "/"):
		return command.Shell, nil
	case strings.Contains(command.Shell, "/"):
		return command.Dir + "/" + command.Shell, nil
	case command.Shell != "":
		return findProgram(command.Shell, g.env)
	}
	if bash, err := findProgram("bash", g.env); err == nil {
		return bash, nil
	}
	return findProgram("sh", g.env)
}

// findProgram looks in an environment's PATH, and then where the system keeps its own.
func findProgram(name string, env []string) (string, error) {
	var path string
	for _, variable := range env {
		if value, ok := strings.CutPrefix(variable, "PATH="); ok {
			path = value
		}
	}
	for dir := range strings.SplitSeq(path+":/usr/bin:/bin", ":") {
		if program := dir + "/" + name; strings.HasPrefix(dir, "/") && mayRun(program) == nil {
			return program, nil
		}
	}
	return "", fmt.Errorf("%s is not installed in the sandbox", name)
}

// streams are a command's descriptors. They are made here rather than by the
// executor, so that they are the command's own and it may open /dev/stdout.
type streams struct {
	inherited []uintptr
	// output has the executor's end, unless the executor has given one.
	output []int
	given  *os.File
	opened []int
	// flushed is closed once a relay has passed on all output. It is nil without one.
	flushed chan struct{}
	// errors is nil unless the command is a filter or a duplex.
	errors *capture
}

// open returns the script to give to the shell.
func (s *streams) open(k kernel, command wire.Command) (string, error) {
	connect := func() error { return k.connect(s, command.TTY) }
	if command.Duplex {
		connect = s.openDuplex
	}
	if err := connect(); err != nil || len(command.Script) <= maxArgBytes {
		return command.Script, err
	}
	file, err := s.inMemory([]byte(command.Script))
	s.inherited = append(s.inherited, file)
	return ". /dev/fd/3", err
}

// inMemory returns a file from which some data can be read.
func (s *streams) inMemory(data []byte) (uintptr, error) {
	file, err := s.own(unix.MemfdCreate("given", unix.MFD_CLOEXEC))
	if err == nil {
		_, err = unix.Pwrite(file, data, 0)
	}
	return uintptr(file), err
}

func (s *streams) openPipe() error {
	null, err := s.own(unix.Open(os.DevNull, unix.O_RDONLY|unix.O_CLOEXEC, 0))
	if err != nil {
		return err
	}
	var pipe [2]int
	if err := unix.Pipe2(pipe[:], unix.O_CLOEXEC); err != nil {
		return err
	}
	s.opened = append(s.opened, pipe[:]...)
	s.output, s.inherited = pipe[:1], []uintptr{uintptr(null), uintptr(pipe[1]), uintptr(pipe[1])}
	return unix.SetNonblock(pipe[0], true)
}

func (s *streams) openTerminal() error {
	const flags = unix.O_RDWR | unix.O_NOCTTY | unix.O_CLOEXEC
	master, err := s.own(unix.Open("/dev/ptmx", flags|unix.O_NONBLOCK, 0))
	if err != nil {
		return err
	}
	number, err := unix.IoctlGetUint32(master, unix.TIOCGPTN)
	err = errors.Join(err,
		unix.IoctlSetPointerInt(master, unix.TIOCSPTLCK, 0),
		unix.IoctlSetWinsize(master, unix.TIOCSWINSZ, &unix.Winsize{Row: terminalRows, Col: terminalColumns}))
	if err != nil {
		return err
	}
	terminal, err := s.own(unix.Open(fmt.Sprintf("/dev/pts/%d", number), flags, 0))
	s.output, s.inherited = []int{master}, []uintptr{uintptr(terminal), uintptr(terminal), uintptr(terminal)}
	return err
}

func (s *streams) own(fd int, err error) (int, error) {
	if err == nil {
		s.opened = append(s.opened, fd)
	}
	return fd, err
}

func (s *streams) close() {
	for _, fd := range s.opened {
		unix.Close(fd)
	}
	s.given.Close()
	s.opened, s.given = nil, nil
}
