package main

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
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
	// launch starts a server's processes, and returns once they listen.
	launch func(context.Context, *options, *server) error
}

var systems = []system{{
	name:   codexName,
	binary: func(o *options) string { return o.codex },
	advice: "run `npm ci` in e2e/, or give --codex",
	config: offlineConfig,
	launch: func(ctx context.Context, _ *options, s *server) error {
		_, err := s.launch(ctx, s.address, []string{"CODEX_HOME=" + filepath.Dir(s.config)}, "app-server", "--strict-config", "--listen", "ws://"+s.address)
		return err
	},
}, {
	name:   spindleName,
	binary: func(o *options) string { return o.spindle },
	advice: "run `go build -o bin/spindle ./cmd/spindle`, or give --spindle",
	launch: launchSpindle,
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

func (r *runner) configOf(sys system) string {
	config := fmt.Sprintf(providerConfig, sys.config, r.model.baseURL(), formatKeys[r.formatOf(sys)])
	if r.limits(sys) {
		config += limitsConfig
	}
	return config
}
