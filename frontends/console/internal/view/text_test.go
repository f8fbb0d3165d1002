package view

import (
	"slices"
	"testing"
)

func TestNoLineOfAFileHidesTheRestOfItsDiff(t *testing.T) {
	t.Parallel()
	const hunk = "@@ -0,0 +1,3 @@\n+# GIT binary patch\n+diff --git a/c b/c\n+the rest"
	got := filesOf("diff --git a/a b/a\nnew file mode 100644\n--- /dev/null\n+++ b/a\n" + hunk + "\ndiff --git a/b b/b\nindex 1..2\nGIT binary patch\nliteral 1\nIcmZPo000310RR91\n")
	if want := []file{{"a", hunk}, {"b", "index 1..2"}}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
