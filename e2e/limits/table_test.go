package limits_test

import (
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

const docs = "../../docs"

func read(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

func TestEveryRowIsTriedUnderTheCaps(t *testing.T) {
	t.Parallel()
	link, unused := regexp.MustCompile(`\[test\]\((\S+) "(Test\w+)"\)`), maps.Clone(cases)
	_, table, _ := strings.Cut(read(t, docs+"/limits.md"), "|---|\n")
	for row := range strings.Lines(table) {
		cells := strings.Split(strings.Trim(row, "| \n"), " | ")
		if len(cells) != 5 {
			t.Fatalf("want five cells in %q", row)
		}
		what, tried := cells[1], cells[4]
		tests, hasCase := link.FindAllStringSubmatch(tried, -1), strings.HasPrefix(tried, "binary")
		if rest := strings.Trim(link.ReplaceAllString(strings.TrimPrefix(tried, "binary"), ""), ", "); rest != "" || tried == "" || hasCase && cases[what] == nil {
			t.Errorf("%q needs a case here or links to its tests, and no other words", what)
		}
		for _, test := range tests {
			_, body, _ := strings.Cut(read(t, filepath.Join(docs, test[1])), "\nfunc "+test[2]+"(")
			if body, _, _ = strings.Cut(body, "\n}\n"); !strings.Contains(body, "\tcaptest.Cap(t)\n") {
				t.Errorf("%q names %s, which is not in %s or does not call captest.Cap", what, test[2], test[1])
			}
		}
		if hasCase {
			delete(unused, what)
		}
	}
	for what := range unused {
		t.Errorf("the case %q has no row that is marked binary", what)
	}
}
