package patching_test

import (
	"strings"
	"testing"

	"github.com/spindle/spindle/services/orchestrator/internal/features/patching"
)

func TestOnlyAScriptThatDoesNothingElseIsAPatch(t *testing.T) {
	const patch, notAPatch = "*** Begin Patch\n*** Add File: f\n+$(unclosed\n+EOF\n*** End Patch", "-"
	for wrapper, workdir := range map[string]string{
		"apply_patch <<'EOF'\n%\nEOF\n":               "base",
		"applypatch <<EOF\n%\nEOF":                    "base",
		"cd 'a b' && apply_patch <<\"P\"\n%\nP\n":     "base/a b",
		"cd /abs && apply_patch <<-EOF\n\t%\n\tEOF\n": "/abs",

		"apply_patch <<EOF\n%\nEOF\nrm f":          notAPatch,
		"apply_patch <<EOF && ls\n%\nEOF":          notAPatch,
		"apply_patch <<EOF > log\n%\nEOF":          notAPatch,
		"cd $DIR && apply_patch <<EOF\n%\nEOF":     notAPatch,
		"cd a; apply_patch <<EOF\n%\nEOF":          notAPatch,
		"cat > example.txt <<'EOF'\n%\nEOF":        notAPatch,
		"A=1 apply_patch <<EOF\n%\nEOF":            notAPatch,
		"apply_patch <<EOF\nsomething\n%\nEOF":     notAPatch,
		"echo '*** End Patch *** Begin Patch' # x": notAPatch,
	} {
		found, err := patching.InCommand(strings.Replace(wrapper, "%", patch, 1), "base")
		if err != nil || (found == nil) != (workdir == notAPatch) || found != nil && (found.Text != patch || found.Workdir != workdir) {
			t.Errorf("%q gave %+v, %v", wrapper, found, err)
		}
	}
}
