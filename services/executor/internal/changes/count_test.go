package changes

import (
	"fmt"
	"strings"
	"testing"

	"github.com/spindle/spindle/internal/captest"
)

func TestTooManyFilesHaveNoDiff(t *testing.T) {
	captest.Cap(t)
	captest.Lower(t, &maxFiles, 100)
	f := newRepository(t, map[string]string{"a": "a\n"}, "")
	f.mark("turn")
	f.sh("mkdir one two; touch $(seq -f one/%g 10) $(seq -f two/%g 90)")
	if got, err := Diff(t.Context(), f.Tree, "turn"); named(got) != "" || !strings.Contains(fmt.Sprint(got.Warning, err), "more than 100 files") {
		t.Errorf("changed %q; %s, %v", named(got), got.Warning, err)
	}
	if f.sh("rm -r two"); !strings.Contains(named(f.diff("turn")), "one/10") {
		t.Error("fewer have none either")
	}
}
