package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/spindle/spindle/internal/scripted"
)

const (
	spindleName = "spindle"
	codexName   = "codex"
	modelName   = "gpt-5.5"

	// patience bounds every wait for something that should happen.
	patience     = 2 * time.Minute
	stopPatience = 10 * time.Second
	searchPath   = "PATH=/usr/local/bin:/usr/bin:/bin"
	logTailBytes = 1000
)

// providerConfig starts each system's configuration. It ends within the provider's table.
const providerConfig = `model = "` + modelName + `"
model_provider = "bench"
%s
[model_providers.bench]
name = "bench"
base_url = %q
%s
`

// formatKeys has the keys of a provider that speaks each format.
var formatKeys = map[scripted.Format]string{
	scripted.Responses:       `wire_api = "responses"`,
	scripted.ResponsesLite:   `models."` + modelName + `".responses_lite = true`,
	scripted.ResponsesSocket: `supports_websockets = true`,
	scripted.Chat:            `wire_api = "chat"`,
	scripted.Messages:        `wire_api = "messages"`,
}

// formatOf gives Codex the one format that every run compares with.
func (o *options) formatOf(sys system) scripted.Format {
	if sys.name == codexName {
		return scripted.Responses
	}
	return o.format
}

// offlineConfig turns off what would make Codex reach beyond this machine, and nothing else.
const offlineConfig = `check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false
otel.metrics_exporter = "none"
features = { apps = false, plugins = false, remote_plugin = false, daemon_updates = false }
`

// A system is a program that serves the app-server protocol.
type system struct {
	name   string
	binary func(*options) string
	// advice says how to get the binary.
	advice string
	config string
	// invoke returns the arguments, and the variables beyond those that every system gets.
	invoke func(*server) (args, env []string)
}

var systems = []system{{
	name:   codexName,
	binary: func(o *options) string { return o.codex },
	advice: "run `npm ci` in e2e/, or give --codex",
	config: offlineConfig,
	invoke: func(s *server) (args, env []string) {
		return []string{"app-server", "--strict-config", "--listen", "ws://" + s.address}, []string{"CODEX_HOME=" + filepath.Dir(s.config)}
	},
}, {
	name:   spindleName,
	binary: func(o *options) string { return o.spindle },
	advice: "run `go build -o bin/spindle ./cmd/spindle`, or give --spindle",
	invoke: func(s *server) (args, env []string) {
		s.key = rand.Text()
		return []string{"dev", "--listen", s.address, "--config", s.config, "--allow-dir", s.workspaces},
			[]string{"SPINDLE_TOKEN=" + s.key, "SPINDLE_PPROF=" + os.Getenv("SPINDLE_PPROF")}
	},
}}

func (s system) String() string { return s.name }

// find returns the absolute path of the system's binary.
func (s system) find(opts *options) (string, error) {
	path, err := exec.LookPath(s.binary(opts))
	if err != nil {
		return "", fmt.Errorf("there is no %s binary at %q: %s", s.name, s.binary(opts), s.advice)
	}
	return filepath.Abs(path)
}

// nativeCodex returns the binary that npm's package wraps, so that Node is not counted against Codex.
func nativeCodex(repository string) string {
	pattern := filepath.Join(repository, "e2e/node_modules/@openai/codex-linux-*/vendor/*/bin/codex")
	if found, _ := filepath.Glob(pattern); len(found) > 0 {
		return found[0]
	}
	return pattern
}

// A server is a running system, with a home of its own.
type server struct {
	address, key            string
	config, workspaces, log string

	cmd    *exec.Cmd
	exited chan struct{}
}

func (r *runner) start(ctx context.Context, sys system) (*server, error) {
	binary, err := sys.find(&r.options)
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp(r.dir, sys.name+"-")
	if err != nil {
		return nil, err
	}
	home, tmp := filepath.Join(dir, "home"), filepath.Join(dir, "tmp")
	s := &server{config: filepath.Join(dir, "config", "config.toml"), workspaces: filepath.Join(dir, "work"), log: filepath.Join(dir, "log")}
	for _, folder := range []string{home, tmp, s.workspaces, filepath.Dir(s.config)} {
		if err := os.Mkdir(folder, 0o755); err != nil {
			return nil, err
		}
	}
	if err := os.WriteFile(s.config, []byte(r.configOf(sys)), 0o644); err != nil {
		return nil, err
	}
	if s.address, err = freeAddress(); err != nil {
		return nil, err
	}
	args, env := sys.invoke(s)
	s.cmd = exec.Command(binary, args...)
	s.cmd.Dir, s.cmd.Env = home, append([]string{searchPath, "HOME=" + home, "TMPDIR=" + tmp}, env...)
	if err := s.launch(); err != nil {
		return nil, err
	}
	if err = s.awaitListener(ctx); err == nil && r.limits(sys) {
		err = s.setAllowance(ctx)
	}
	if err != nil {
		s.stop()
		return nil, s.explain(err)
	}
	return s, nil
}

func (r *runner) configOf(sys system) string {
	config := fmt.Sprintf(providerConfig, sys.config, r.model.baseURL(), formatKeys[r.formatOf(sys)])
	if r.limits(sys) {
		config += limitsConfig
	}
	return config
}

func freeAddress() (string, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	return listener.Addr().String(), listener.Close()
}

func (s *server) launch() error {
	log, err := os.Create(s.log)
	if err != nil {
		return err
	}
	defer log.Close()
	s.cmd.Stdout, s.cmd.Stderr = log, log
	// A group of its own leaves Ctrl-C to the benchmark, which stops things in order.
	s.cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	if err := s.cmd.Start(); err != nil {
		return err
	}
	s.exited = make(chan struct{})
	go func() {
		defer close(s.exited)
		_ = s.cmd.Wait() // The log says why it ended.
	}()
	return nil
}

func (s *server) awaitListener(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for {
		if conn, err := new(net.Dialer).DialContext(ctx, "tcp", s.address); err == nil {
			return conn.Close()
		}
		select {
		case <-s.exited:
			return errors.New("it ended before it listened")
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(10 * time.Millisecond):
		}
	}
}

func (s *server) stop() {
	_ = s.cmd.Process.Signal(syscall.SIGTERM) // It may have ended already.
	select {
	case <-s.exited:
	case <-time.After(stopPatience):
		_ = s.cmd.Process.Kill()
		<-s.exited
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
