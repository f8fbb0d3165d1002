package system

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/spindle/spindle/internal/text"
	"github.com/spindle/spindle/services/executor/internal/fault"
	"github.com/spindle/spindle/services/executor/internal/image"
	"github.com/spindle/spindle/services/executor/internal/limits"
	"github.com/spindle/spindle/services/executor/internal/process"
	"github.com/spindle/spindle/services/executor/internal/sandbox"
	"github.com/spindle/spindle/services/executor/internal/wire"
)

const (
	// maxQuotedBytes bounds what a failure quotes of a script's output.
	maxQuotedBytes = 4 << 10
	maxDumpBytes   = 1 << 20

	beforePath, afterPath = "/dev/shm/spindle-before", "/dev/shm/spindle-after"
	// startupScript lists a plain shell's variables and an interactive one's, which has read ~/.bashrc.
	startupScript = `[ -n "$BASH" ] && [ -f ~/.bashrc ] || exit 0
dump='for name in $(compgen -e); do printf "%s=%s\0" "$name" "${!name}"; done'
"$BASH" -c "$dump >` + beforePath + `"
"$BASH" -i -c "$dump >|` + afterPath + `"
exit 0`
)

// StartupTimeout is the time that ~/.bashrc has. Only tests change it.
var StartupTimeout = time.Minute

// shellsOwn are the variables that say nothing beyond the shell that has them.
var shellsOwn = []string{"_", "SHLVL", "PWD", "OLDPWD", "PS1", "PROMPT_COMMAND"}

// A shell runs scripts in a sandbox that is there for them alone.
type shell struct {
	box        *sandbox.Sandbox
	goroutines *sync.WaitGroup
}

func (s *system) limits() limits.Limits {
	return s.Sandboxes.Limits().For(s.Allowance, s.Environment)
}

// inSandbox returns once all that work has started is gone.
func (s *system) inSandbox(spec sandbox.Spec, work func(shell) error) error {
	spec.Limits = s.limits()
	box, err := s.Sandboxes.Start(spec)
	if err != nil {
		return err
	}
	var goroutines sync.WaitGroup
	defer goroutines.Wait()
	defer box.Stop()
	return work(shell{box, &goroutines})
}

// run fails, with the end of the output, unless a script exits with 0 in time. What names it in that failure.
func (sh shell) run(ctx context.Context, what, script, dir string, timeout time.Duration) error {
	blocked := sh.box.WatchBlocked()
	defer blocked()
	p, err := process.Start(sh.goroutines, sh.box, wire.Command{Script: script, Dir: dir}, nil)
	if err != nil {
		return fault.Invalid.Errorf("%s cannot start: %w", what, err)
	}
	result, err := p.Report(ctx, p.Started, process.Wait{Yield: timeout, Kill: true, MaxBytes: 2 * maxQuotedBytes})
	if err != nil || result.Code == 0 && !result.TimedOut {
		return err
	}
	reason := fmt.Sprintf("%s failed with exit code %d", what, result.Code)
	if result.TimedOut {
		reason = fmt.Sprintf("%s took more than %s", what, timeout)
	}
	if hosts := blocked(); len(hosts) > 0 {
		reason += ", and was refused hosts that setup.allowed_hosts lacks: " + strings.Join(hosts, ", ")
	}
	for _, notice := range result.Notices {
		reason += ". " + strings.TrimSuffix(notice, ".")
	}
	if output := strings.TrimSpace(text.FromBytes(append(result.Head, result.Tail...))); output != "" {
		reason += ". Its output ends:\n" + text.Tail(output, maxQuotedBytes)
	}
	return fault.Invalid.Errorf("%s", reason)
}

// startupVariables returns those that an interactive bash sets as it starts, such as a conda environment's.
// Every command gets them, and so none has to spend the time, or be a login shell.
func (sh shell) startupVariables(ctx context.Context) (map[string]string, error) {
	if err := sh.run(ctx, "the shell that reads ~/.bashrc", startupScript, "/", StartupTimeout); err != nil {
		return nil, err
	}
	before, _ := sh.variablesAt(ctx, beforePath) // If it has too many, so has the other.
	after, err := sh.variablesAt(ctx, afterPath)
	if err != nil {
		return nil, fault.Invalid.Errorf("cannot use ~/.bashrc: %w", err)
	}
	maps.DeleteFunc(after, func(name, value string) bool {
		old, had := before[name]
		return had && old == value || slices.Contains(shellsOwn, name)
	})
	return after, context.Cause(ctx)
}

// variablesAt returns none if there was no ~/.bashrc, or if that ended its shell.
func (sh shell) variablesAt(ctx context.Context, path string) (map[string]string, error) {
	dump, err := sh.box.ReadFile(ctx, path, maxDumpBytes)
	if fault.KindOf(err) == fault.Lost {
		return nil, err
	}
	return image.ParseVariables(strings.FieldsFunc(text.FromBytes(dump), func(r rune) bool { return r == 0 }))
}
