package translate

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/spindle/spindle/frontends/codex/internal/wire"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

func fileUpdates(changes []*spindlev1.FileChange, cwd string) []wire.FileUpdate {
	updates := make([]wire.FileUpdate, len(changes))
	for i, change := range changes {
		update := &updates[i]
		update.Path = resolve(cwd, change.GetPath())
		switch change.GetKind() {
		case spindlev1.FileChangeKind_FILE_CHANGE_KIND_ADD:
			update.Kind.Type, update.Diff = "add", linesMarked("+", change.GetDiff())
		case spindlev1.FileChangeKind_FILE_CHANGE_KIND_DELETE:
			update.Kind.Type, update.Diff = "delete", linesMarked("-", change.GetDiff())
		default:
			update.Kind.Type, update.Diff = "update", numbered(change.GetDiff())
			if change.GetMovePath() != "" {
				update.Kind.MovePath = resolve(cwd, change.GetMovePath())
			}
		}
	}
	return updates
}

// linesMarked gets a whole file back from the hunks that add or remove it.
func linesMarked(mark, hunks string) string {
	var content strings.Builder
	for line := range strings.Lines(hunks) {
		if text, marked := strings.CutPrefix(line, mark); marked {
			content.WriteString(text)
		}
	}
	return content.String()
}

var hunkHeader = regexp.MustCompile(`^@@ -\d+(,\d+)? \+\d+(,\d+)? @@`)

// numbered makes unified hunks of those of a patch that is yet to be applied,
// which a client could not show. Their places are not known, so lines count from 1.
func numbered(hunks string) string {
	if hunkHeader.MatchString(hunks) {
		return hunks
	}
	var whole, body strings.Builder
	oldStart, newStart, oldLines, newLines := 1, 1, 0, 0
	for line := range strings.Lines(hunks + "\n@@") {
		switch line[0] {
		case ' ':
			oldLines, newLines = oldLines+1, newLines+1
		case '-':
			oldLines++
		case '+':
			newLines++
		case '@':
			if body.Len() > 0 {
				fmt.Fprintf(&whole, "@@ -%d,%d +%d,%d @@\n%s", oldStart, oldLines, newStart, newLines, &body)
			}
			oldStart, newStart, oldLines, newLines = oldStart+oldLines, newStart+newLines, 0, 0
			body.Reset()
			continue
		default:
			continue
		}
		body.WriteString(line)
	}
	return whole.String()
}
