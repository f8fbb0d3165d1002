package script_test

import (
	"strings"
	"testing"

	"github.com/spindle/spindle/internal/script"
)

func TestForcesRemoval(t *testing.T) {
	for command, want := range map[string]bool{
		"rm -rf build": true, "rm a -f": true, "/bin/rm --force $DIR": true, `\rm -fr .`: true, "make && (cd x; rm -f y)": true,
		"sudo -u root env A=1 rm -f x": true, `trap 'rm -rf "$T"' EXIT`: true, `bash -lc "rm -f x"`: true, "echo $(rm -f x)": true,
		"find . -exec rm -f {} +": true, "rm -f 'unclosed": true, "rm " + strings.Repeat("(", 1<<20): true,

		"rm -r build": false, "rm -- -f": false, "rm --preserve-root file": false, "git rm -f x": false, "echo rm -rf /": false,
		"cat <<E\nrm -rf /\nE": false, "terraform fmt -diff": false, "ls # rm -f": false,
	} {
		if got := script.ForcesRemoval(command); got != want {
			t.Errorf("ForcesRemoval(%.40q) = %v", command, got)
		}
	}
}
