package terminal_test

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/spindle/spindle/frontends/terminal"
)

func TestProgress(t *testing.T) {
	t.Parallel()
	half := terminal.Stage{Doing: "uploading", Done: 1 << 20, Total: 2 << 20}
	for name, test := range map[string]struct {
		stage terminal.Stage
		width int
		lasts time.Duration
		want  string
	}{
		"quick work":        {half, 80, 50 * time.Millisecond, ""},
		"a terminal":        {half, 80, 150 * time.Millisecond, "\r  0s  uploading  [##########..........]  1.0 MiB of 2.0 MiB\x1b[K\r\x1b[K"},
		"a narrow terminal": {half, 16, 150 * time.Millisecond, "\r  0s  uploading\x1b[K\r\x1b[K"},
		"a log":             {terminal.Stage{Doing: "cloning\x1b"}, 0, 25 * time.Second, " 10s  cloning\\x1b\n 20s  cloning\\x1b\n"},
	} {
		synctest.Test(t, func(t *testing.T) {
			var out strings.Builder
			stop := terminal.ShowProgress(&out, terminal.Look{Width: test.width}, func() terminal.Stage { return test.stage })
			time.Sleep(test.lasts)
			if stop(); out.String() != test.want {
				t.Errorf("%s shows %q, want %q", name, out.String(), test.want)
			}
		})
	}
}
