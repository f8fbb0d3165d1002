package chaos_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/spindle/spindle/e2e/chaos/check"
)

// A fence is a check in the product's source, and what stands for it in the unfenced build.
type fence struct{ file, pattern, replacement string }

const appendSource = "services/orchestrator/internal/store/db/log.sql.go"

var fences = []fence{
	// An append checks neither the epoch nor its position, which the events' primary key checks too.
	{appendSource, `t\.epoch = (\$\d+) AND t\.last_seq = (\$\d+)`, `$1::bigint + $2::bigint IS NOT NULL`},
	{appendSource, `(?s)INSERT INTO orchestrator\.events .*?FROM head`, `$0 ON CONFLICT DO NOTHING`},
	// An executor takes calls from any epoch.
	{"services/executor/internal/thread/thread.go", `if epoch < t\.record\.Epoch \{`, `if false {`},
}

// A checker that passes everything would also pass the product.
func TestCheckerCatchesAnUnfencedBuild(t *testing.T) {
	t.Parallel()
	// Only an owner that has work in hand can do harm when it wakes, so one freeze may not be enough.
	const freezes = 12
	l := startLoadedCluster(t, buildUnfenced(t), 1)
	for i := range freezes {
		e := newEpisode(l.cluster, freezeOwner, 1, i+1)
		must(t, e.fault.inject(t.Context(), e))
		pause(t.Context(), brief) // The harm may be that a lane never moves again.
		h, err := l.history(t.Context())
		must(t, err)
		for _, violation := range check.Check(h) {
			if violation.Promise == check.Commands || violation.Promise == check.Streams {
				t.Logf("caught at freeze %d: %.300v", i+1, violation)
				return
			}
		}
	}
	t.Fatalf("the checker found no stale owner's work in %d freezes", freezes)
}

// buildUnfenced patches the source for one build only, so the product needs no switch.
func buildUnfenced(t *testing.T) string {
	t.Helper()
	root, err := filepath.Abs("../..")
	must(t, err)
	dir, overlay := t.TempDir(), map[string]string{}
	for i, f := range fences {
		original := filepath.Join(root, f.file)
		source, err := os.ReadFile(cmp.Or(overlay[original], original))
		must(t, err)
		pattern := regexp.MustCompile(f.pattern)
		if n := len(pattern.FindAll(source, -1)); n != 1 {
			t.Fatalf("%s has %d matches of `%s` in place of one: bring `fences` up to date", f.file, n, f.pattern)
		}
		overlay[original] = filepath.Join(dir, fmt.Sprint(i, ".go"))
		must(t, os.WriteFile(overlay[original], pattern.ReplaceAll(source, []byte(f.replacement)), 0o644))
	}
	listing, err := json.Marshal(map[string]any{"Replace": overlay})
	must(t, err)
	must(t, os.WriteFile(filepath.Join(dir, "overlay.json"), listing, 0o644))
	build := exec.CommandContext(t.Context(), "go", "build", "-ldflags=-w", "-overlay", filepath.Join(dir, "overlay.json"), "-o", dir, "./cmd/spindle")
	build.Dir, build.Env = root, append(os.Environ(), "CGO_ENABLED=0")
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("build without fences: %v\n%s", err, output)
	}
	return filepath.Join(dir, "spindle")
}
