package terminal

import (
	"fmt"
	"strings"

	"github.com/spindle/spindle/internal/text"
	"github.com/spindle/spindle/internal/wording"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// checkTailLines is how much of a failed check's output is shown. Test runners sum up at the end.
const checkTailLines = 15

func (t *Transcript) checkStarted(run *spindlev1.CheckRun) {
	kind, attempt := "check ", ""
	if run.GetHidden() {
		kind = "hidden check "
	}
	if run.GetAttempt() > 1 {
		attempt = fmt.Sprintf(" (attempt %d)", run.GetAttempt())
	}
	t.enter(run.GetId())
	t.line(span{Cyan, kind}, span{Bold, clip(text.OneLine(run.GetName()))}, span{Dim, attempt})
	t.checking = true
}

func (t *Transcript) checkEnded(run *spindlev1.CheckRun) {
	t.checking = false
	took := wording.Took(run)
	verdict := span{Red, "✗ failed after " + took}
	switch run.GetStatus() {
	case spindlev1.CheckStatus_CHECK_STATUS_PASSED:
		t.line(span{Green, indent + "✓ passed in " + took})
		return
	case spindlev1.CheckStatus_CHECK_STATUS_TIMED_OUT:
		verdict.text = "✗ timed out after " + took
	case spindlev1.CheckStatus_CHECK_STATUS_CUT_OFF:
		verdict = span{Yellow, "! cut off after " + took}
	}
	if run.ExitCode != nil {
		verdict.text += fmt.Sprintf(", with exit code %d", run.GetExitCode())
	}
	lines := strings.FieldsFunc(run.GetOutput(), func(r rune) bool { return r == '\n' || r == '\r' })
	if earlier := len(lines) - checkTailLines; earlier > 0 {
		lines = append([]string{"… " + wording.Plural(int64(earlier), "earlier line")}, lines[earlier:]...)
	}
	for _, line := range lines {
		t.line(span{Dim, indent + clip(line)})
	}
	t.line(span{Plain, indent}, verdict)
}

// checksPassed adds to a turn's summary, if it had checks.
func checksPassed(runs []*spindlev1.CheckRun) string {
	if len(runs) == 0 {
		return ""
	}
	passed := 0
	for _, run := range runs {
		if run.GetStatus() == spindlev1.CheckStatus_CHECK_STATUS_PASSED {
			passed++
		}
	}
	return fmt.Sprintf(" · %d of %s passed", passed, wording.Plural(int64(len(runs)), "check"))
}
