// Package localpg runs the machine's own Postgres as a child process, for a
// cluster that lives in one process and for tests.
//
// The server opens no TCP port. Its socket is in its data folder, which only
// its owner can enter, and that is all its authentication.
package localpg

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
)

const (
	superuser    = "spindle"
	nobody       = 65534
	startTimeout = 2 * time.Minute // Recovery after a crash replays the WAL.
	stopTimeout  = 20 * time.Second
	// predecessorGrace is how long the server of a killed process may take to follow it.
	predecessorGrace = 5 * time.Second
)

// A tuning is further arguments for the two programs.
type tuning struct{ initdb, postgres []string }

// A Server is a running Postgres. It ends with the process that started it.
type Server struct {
	socketDir *os.File
	process   *child
	tuning    tuning
}

// Start runs Postgres on the data in dir, which it creates the first time.
// The caller ensures that no other live process is using dir.
func Start(ctx context.Context, dir string) (*Server, error) {
	return start(ctx, dir, tuning{})
}

// StartDisposable is Start for data that nobody will open again. It never waits
// for the disk, so a crash of the machine may leave the data corrupt.
func StartDisposable(ctx context.Context, dir string) (*Server, error) {
	return start(ctx, dir, tuning{initdb: []string{"--no-sync", "--wal-segsize=1"}, postgres: []string{"-c", "fsync=off"}})
}

func start(ctx context.Context, dir string, tuning tuning) (*Server, error) {
	dataDir, err := filepath.Abs(filepath.Join(dir, "data"))
	if err != nil {
		return nil, err
	}
	install, err := ensureData(ctx, dataDir, tuning)
	if err != nil {
		return nil, err
	}
	socketDir, err := os.Open(dataDir)
	if err != nil {
		return nil, err
	}
	server := &Server{socketDir: socketDir, tuning: tuning}
	for began := time.Now(); ; time.Sleep(50 * time.Millisecond) {
		err = server.launch(ctx, install, dataDir, filepath.Join(dir, "postgres.log"))
		if err == nil {
			return server, nil
		}
		if ctx.Err() != nil || time.Since(began) > predecessorGrace {
			socketDir.Close()
			return nil, err
		}
	}
}

// URL returns the address of one of the server's databases; "postgres" always
// exists. It works for this user's processes while the server runs.
func (s *Server) URL(database string) string {
	// A socket's path is limited to 107 bytes, and the data folder's is not.
	host := fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), s.socketDir.Fd())
	query := url.Values{"host": {host}, "port": {"5432"}, "user": {superuser}, "sslmode": {"disable"}}
	return "postgres:///" + database + "?" + query.Encode()
}

// Exited is closed when the server has ended, for whatever reason.
func (s *Server) Exited() <-chan struct{} { return s.process.exited }

// Stop shuts the server down and waits for it.
func (s *Server) Stop() error {
	defer s.socketDir.Close()
	return s.process.stop()
}

// ensureData initialises the data folder beside its place and then moves it
// there, so that a crash never leaves half of one.
func ensureData(ctx context.Context, dataDir string, tuning tuning) (Installation, error) {
	major, err := dataVersion(dataDir)
	if err != nil {
		return Installation{}, fmt.Errorf("read Postgres's data: %w", err)
	}
	install, err := Find(major)
	if err != nil || major != 0 {
		return install, err
	}
	draft := dataDir + ".new"
	if err := errors.Join(os.RemoveAll(draft), os.MkdirAll(draft, 0o700)); err != nil {
		return install, err
	}
	initdb := command(install, "initdb", "-D", draft, "-U", superuser, "--auth=trust", "--encoding=UTF8", "--locale=C")
	initdb.Args = append(initdb.Args, tuning.initdb...)
	var output bytes.Buffer
	initdb.Stdout, initdb.Stderr = &output, &output
	process, err := startChild(initdb)
	if err != nil {
		return install, fmt.Errorf("run initdb: %w", err)
	}
	select {
	case <-ctx.Done():
		return install, errors.Join(ctx.Err(), process.stop())
	case <-process.exited:
	}
	if process.err != nil {
		return install, fmt.Errorf("initdb: %w: %s", process.err, lastLine(output.Bytes()))
	}
	return install, os.Rename(draft, dataDir)
}

func (s *Server) launch(ctx context.Context, install Installation, dataDir, logPath string) error {
	log, err := os.Create(logPath)
	if err != nil {
		return err
	}
	defer log.Close()
	postgres := command(install, "postgres", "-D", dataDir,
		"-c", "listen_addresses=", "-c", "unix_socket_directories=.", "-c", "port=5432",
		"-c", "max_connections=200", "-c", "jit=off")
	postgres.Args = append(postgres.Args, s.tuning.postgres...)
	postgres.Stdout, postgres.Stderr = log, log
	if s.process, err = startChild(postgres); err != nil {
		return fmt.Errorf("run postgres: %w", err)
	}
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	for !s.accepts(ctx, dataDir) {
		select {
		case <-s.process.exited:
			output, _ := os.ReadFile(logPath)
			return fmt.Errorf("postgres did not start: %s (see %s)", lastLine(output), logPath)
		case <-ctx.Done():
			return errors.Join(fmt.Errorf("wait for postgres: %w", ctx.Err()), s.process.stop())
		case <-time.After(5 * time.Millisecond):
		}
	}
	return nil
}

// accepts reports whether this server, and not a dying predecessor, takes connections.
func (s *Server) accepts(ctx context.Context, dataDir string) bool {
	lock, _ := os.ReadFile(filepath.Join(dataDir, "postmaster.pid"))
	if !bytes.HasPrefix(lock, fmt.Appendf(nil, "%d\n", s.process.cmd.Process.Pid)) {
		return false
	}
	conn, err := pgconn.Connect(ctx, s.URL("postgres"))
	return err == nil && conn.Close(ctx) == nil
}

func command(install Installation, program string, args ...string) *exec.Cmd {
	cmd := exec.Command(filepath.Join(install.BinDir, program), args...)
	cmd.Dir = "/"
	cmd.Env = []string{"LC_ALL=C", "PATH=/usr/bin:/bin"}
	// A group of its own keeps the terminal's Ctrl-C from stopping it before its clients.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGQUIT}
	if os.Geteuid() == 0 {
		// Postgres refuses to be root. In a user namespace it is nobody, with no
		// capabilities, and yet reaches a data folder below one that only root may enter.
		cmd.SysProcAttr.Cloneflags = syscall.CLONE_NEWUSER
		cmd.SysProcAttr.UidMappings = []syscall.SysProcIDMap{{ContainerID: nobody, HostID: 0, Size: 1}}
		cmd.SysProcAttr.GidMappings = []syscall.SysProcIDMap{{ContainerID: nobody, HostID: os.Getegid(), Size: 1}}
	}
	return cmd
}

type child struct {
	cmd    *exec.Cmd
	exited chan struct{}
	err    error // Set before exited is closed.
}

func startChild(cmd *exec.Cmd) (*child, error) {
	process := &child{cmd: cmd, exited: make(chan struct{})}
	started := make(chan error)
	go func() {
		// The death signal fires when the thread that forked ends, so it must outlive the child.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		defer close(process.exited)
		err := cmd.Start()
		started <- err
		if err == nil {
			process.err = cmd.Wait()
		}
	}()
	return process, <-started
}

func (c *child) stop() error {
	_ = c.cmd.Process.Signal(syscall.SIGINT) // Postgres's fast shutdown. It may have ended already.
	select {
	case <-c.exited:
		return nil
	case <-time.After(stopTimeout):
		_ = c.cmd.Process.Signal(syscall.SIGQUIT)
		<-c.exited
		return errors.New("postgres did not stop in time, and will recover at its next start")
	}
}

func lastLine(output []byte) []byte {
	output = bytes.TrimSpace(output)
	return output[bytes.LastIndexByte(output, '\n')+1:]
}
