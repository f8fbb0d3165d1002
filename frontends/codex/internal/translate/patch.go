package translate

import (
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
			update.Kind.Type, update.Diff = "update", change.GetDiff()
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
