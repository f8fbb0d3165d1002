package workspace

import (
	"errors"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// maxLinks is how many Linux follows in one path.
const maxLinks = 40

// trail resolves a relative path in a real folder. It returns the real paths of all that it passes,
// and of where it ends: at the file, or at the first part that is missing. A loop has no end.
func trail(dir, name string) (steps []string, end string) {
	return trailThrough(filepath.Clean, dir, name)
}

// trailThrough is trail among paths that onHost turns into the host's.
func trailThrough(onHost func(string) string, dir, name string) (steps []string, end string) {
	for rest, links := strings.Split(name, "/"), 0; len(rest) > 0; {
		next := filepath.Join(dir, rest[0])
		target, err := os.Readlink(onHost(next))
		switch rest = rest[1:]; {
		case errors.Is(err, unix.EINVAL) && !isPlaceholder(onHost(next)): // It is no link.
			dir = next
		case errors.Is(err, unix.ENOTDIR):
			return steps, dir
		case err != nil:
			return steps, next
		case links == maxLinks:
			return steps, ""
		default:
			if filepath.IsAbs(target) {
				dir = "/"
			}
			rest, links = append(strings.Split(target, "/"), rest...), links+1
		}
		steps = append(steps, next)
	}
	return steps, dir
}
