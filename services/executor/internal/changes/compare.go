package changes

// A pair is a file that may have changed. One side is nil if it was added or deleted.
type pair struct{ was, now *entry }

func (p pair) path() string {
	if p.now != nil {
		return p.now.path
	}
	return p.was.path
}

// compare returns, in order of path, the files whose stamps do not show them to be unchanged.
func compare(before *baseline, after []entry, omitted *omissions) []pair {
	var pairs []pair
	// The latest entry of each side that stands for files which were not listed.
	var wasHidden, nowHidden entry
	for rest := before.entries; len(rest) > 0 || len(after) > 0; {
		var p pair
		p, rest, after = nextPair(rest, after)
		if p.now != nil && p.now.mode == modeUnreadable && (p.was == nil || p.was.stamp != p.now.stamp) {
			omitted.add(unreadable, p.path())
		}
		if p.was != nil && !p.was.isFile() {
			wasHidden, p.was = *p.was, nil
		}
		if p.now != nil && !p.now.isFile() {
			nowHidden, p.now = *p.now, nil
		}
		switch {
		case p.was == nil && p.now == nil:
		case p.was == nil && covers(wasHidden.path, p.path()): // It may well have been there all along.
			if !before.vouchesFor(p.now, p.now.stamp) {
				omitted.add(hidden, p.path())
			}
		case p.now == nil && covers(nowHidden.path, p.path()):
		case p.was == nil || p.now == nil:
			pairs = append(pairs, p)
		case p.was.id == "" && p.was.stamp == p.now.stamp: // There is nothing better to go by.
		case !before.vouchesFor(p.was, p.now.stamp):
			pairs = append(pairs, p)
		}
	}
	return pairs
}

// nextPair takes the lowest path from two sorted lists.
func nextPair(before, after []entry) (pair, []entry, []entry) {
	switch {
	case len(after) == 0:
		return pair{was: &before[0]}, before[1:], after
	case len(before) > 0 && before[0].path == after[0].path:
		return pair{&before[0], &after[0]}, before[1:], after[1:]
	case len(before) > 0 && before[0].path < after[0].path:
		return pair{was: &before[0]}, before[1:], after
	}
	return pair{now: &after[0]}, before, after[1:]
}
