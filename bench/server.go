package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
)

// A server is a running system, with a home of its own.
type server struct {
	address, key            string
	config, workspaces, log string
	binary, home, tmp       string
	cluster

	// stops has one function for each part that runs, in the order of their starts.
	stops []func()
}

func (r *runner) start(ctx context.Context, sys system) (*server, error) {
	s, err := r.prepare(sys)
	if err != nil {
		return nil, err
	}
	if err = sys.launch(ctx, &r.options, s); err == nil && r.limits(sys) {
		err = s.setAllowance(ctx)
	}
	if err != nil {
		s.stop()
		return nil, s.explain(err)
	}
	return s, nil
}

func (r *runner) prepare(sys system) (*server, error) {
	dir, err := os.MkdirTemp(r.dir, sys.name+"-")
	if err != nil {
		return nil, err
	}
	s := &server{
		config: filepath.Join(dir, "config", "config.toml"), workspaces: filepath.Join(dir, "work"), log: filepath.Join(dir, "log"),
		home: filepath.Join(dir, "home"), tmp: filepath.Join(dir, "tmp"),
	}
	if s.binary, err = sys.find(&r.options); err != nil {
		return nil, err
	}
	for _, folder := range []string{s.home, s.tmp, s.workspaces, filepath.Dir(s.config)} {
		if err := os.Mkdir(folder, 0o755); err != nil {
			return nil, err
		}
	}
	if s.address, err = freeAddress(); err != nil {
		return nil, err
	}
	return s, os.WriteFile(s.config, []byte(r.configOf(sys)), 0o644)
}

func freeAddress() (string, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	return listener.Addr().String(), listener.Close()
}

// launch starts the system's binary, and returns once that listens at an address.
func (s *server) launch(ctx context.Context, address string, env []string, args ...string) (pid int, _ error) {
	log, err := os.OpenFile(s.log, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return 0, err
	}
	defer log.Close()
	cmd := exec.Command(s.binary, args...)
	cmd.Dir, cmd.Env = s.home, append([]string{searchPath, "HOME=" + s.home, "TMPDIR=" + s.tmp}, env...)
	cmd.Stdout, cmd.Stderr = log, log
	// A group of its own leaves Ctrl-C to the benchmark, which stops things in order.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	if err := cmd.Start(); err != nil {
		return 0, err
	}
	exited := make(chan struct{})
	go func() {
		defer close(exited)
		_ = cmd.Wait() // The log says why it ended.
	}()
	s.stops = append(s.stops, func() { terminate(cmd.Process, exited) })
	return cmd.Process.Pid, awaitListener(ctx, address, exited)
}

func awaitListener(ctx context.Context, address string, exited <-chan struct{}) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for {
		if conn, err := new(net.Dialer).DialContext(ctx, "tcp", address); err == nil {
			return conn.Close()
		}
		select {
		case <-exited:
			return errors.New("it ended before it listened")
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(10 * time.Millisecond):
		}
	}
}

func terminate(process *os.Process, exited <-chan struct{}) {
	_ = process.Signal(syscall.SIGTERM) // It may have ended already.
	select {
	case <-exited:
	case <-time.After(stopPatience):
		_ = process.Kill()
		<-exited
	}
}

func (s *server) stop() {
	for _, stop := range slices.Backward(s.stops) {
		stop()
	}
}

// explain adds the end of the server's log to an error, as the log does not outlive the run.
func (s *server) explain(err error) error {
	if err == nil {
		return nil
	}
	log, _ := os.ReadFile(s.log) // The error matters more than its background.
	tail := strings.TrimSpace(string(log[max(0, len(log)-logTailBytes):]))
	return fmt.Errorf("%w\n  the server's log ends: %q", err, cmp.Or(tail, "(empty)"))
}
