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

func TestEveryRowSaysHowItIsTried(t *testing.T) {
	t.Parallel()
	link, unused := regexp.MustCompile(`\[test\]\((\S+) "(Test\w+)"\)`), maps.Clone(cases)
	_, table, _ := strings.Cut(read(t, docs+"/limits.md"), "|---|\n")
	for row := range strings.Lines(table) {
		cells := strings.Split(strings.Trim(row, "| \n"), " | ")
		if len(cells) != 5 {
			t.Fatalf("want five cells in %q", row)
		}
		what, tried := cells[1], cells[4]
		tests, capped := link.FindAllStringSubmatch(tried, -1), strings.HasPrefix(tried, "capped")
		if capped && cases[what] == nil || !capped && len(tests) == 0 && tried != "**Not tried**" {
			t.Errorf("%q needs a case here, a link to its test, or the words **Not tried**", what)
		}
		for _, test := range tests {
			if !strings.Contains(read(t, filepath.Join(docs, test[1])), "\nfunc "+test[2]+"(") {
				t.Errorf("%q names %s, which is not in %s", what, test[2], test[1])
			}
		}
		if capped {
			delete(unused, what)
		}
	}
	for what := range unused {
		t.Errorf("the case %q has no row that is marked capped", what)
	}
}
