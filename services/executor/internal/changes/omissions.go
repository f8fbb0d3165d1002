package changes

import (
	"fmt"
	"strings"
)

// A reason is why a patch leaves a file out.
type reason int

const (
	tooLarge reason = iota
	patchFull
	unreadable
	lost
	hidden
	reasons
)

func (r reason) String() string {
	return [reasons]string{
		tooLarge:   fmt.Sprintf("larger than %d MiB", maxFileBytes>>20),
		patchFull:  fmt.Sprintf("no room within %d MiB", maxPatchBytes>>20),
		unreadable: "cannot be read",
		lost:       "earlier content not available",
		hidden:     "ignored or unreadable when the turn began",
	}[r]
}

// maxNamed is how many files a warning names for each reason.
const maxNamed = 5

type omissions [reasons]struct {
	named []string
	count int
}

func (o *omissions) add(why reason, path string) {
	if o[why].count++; o[why].count <= maxNamed {
		o[why].named = append(o[why].named, quotePath(path))
	}
}

func (o *omissions) warning() string {
	var groups []string
	for why, files := range o {
		if files.count == 0 {
			continue
		}
		list := strings.Join(files.named, ", ")
		if files.count > maxNamed {
			list += fmt.Sprintf(" and %d more", files.count-maxNamed)
		}
		groups = append(groups, fmt.Sprintf("%s (%s)", list, reason(why)))
	}
	if groups == nil {
		return ""
	}
	return "The diff leaves out " + strings.Join(groups, "; ") + "."
}
