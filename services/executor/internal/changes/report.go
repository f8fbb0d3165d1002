package changes

import (
	"context"
	"errors"
	"io/fs"
	"maps"
)

const (
	// batchBytes is about how much earlier content is held in memory at once.
	batchBytes = 32 << 20
	// maxMisfits is how many files may be found too long for the patch before the rest are not tried.
	maxMisfits = 8
)

// A report turns pairs into a Result.
type report struct {
	tree    Tree
	state   *state
	idBytes int
	result  Result
	omitted omissions
}

func (r *report) write(ctx context.Context, pairs []pair) (Result, error) {
	var batch []pair
	var size int64
	for i, p := range pairs {
		if err := ctx.Err(); err != nil {
			return Result{}, err
		}
		if r.differs(p) {
			batch = append(batch, p)
			if p.was != nil {
				size += p.was.size
			}
		}
		if size > batchBytes || i == len(pairs)-1 {
			if err := r.writeBatch(ctx, batch); err != nil {
				return Result{}, err
			}
			batch, size = batch[:0], 0
		}
	}
	r.result.Warning = r.omitted.warning()
	return r.result, nil
}

// differs reports whether a pair has a change that can be shown. It spares fetching
// the earlier content of files that were only touched.
func (r *report) differs(p pair) bool {
	switch {
	case p.was != nil && p.was.size > maxFileBytes, p.now != nil && p.now.size > maxFileBytes:
		r.omitted.add(tooLarge, p.path())
		return false
	case p.was == nil || p.now == nil || p.was.mode != p.now.mode || p.was.size != p.now.size:
		return true
	}
	content, err := readEntry(r.tree.Root, p.now)
	return err != nil || blobID(content, len(p.was.id)) != p.was.id
}

func (r *report) writeBatch(ctx context.Context, batch []pair) error {
	loans := map[string][]*entry{}
	for _, p := range batch {
		if p.was != nil && p.was.lender != "" && !r.full() {
			loans[p.was.lender] = append(loans[p.was.lender], p.was)
		}
	}
	borrowed := map[string][]byte{}
	for _, files := range loans {
		blobs, _ := lender{r.tree, r.state}.contents(ctx, files) // What is missing gets a warning.
		maps.Copy(borrowed, blobs)
	}
	for _, p := range batch {
		if err := ctx.Err(); err != nil {
			return err
		}
		r.writeFile(p, borrowed)
	}
	return nil
}

func (r *report) full() bool { return r.omitted[patchFull].count >= maxMisfits }

func (r *report) writeFile(p pair, borrowed map[string][]byte) {
	if r.full() {
		r.omitted.add(patchFull, p.path())
		return
	}
	was, ok := r.earlier(p.was, borrowed)
	if !ok {
		r.omitted.add(lost, p.path())
		return
	}
	now, err := r.current(p.now)
	if err != nil {
		r.omitted.add(unreadable, p.path())
		return
	}
	s := section{path: p.path(), idBytes: r.idBytes}
	s.write(was, now)
	if len(r.result.Patch)+s.Len() > maxPatchBytes {
		r.omitted.add(patchFull, p.path())
	} else if s.Len() > 0 {
		r.result.Patch = append(r.result.Patch, s.Bytes()...)
		r.result.FilesChanged++
		r.result.LinesAdded += s.added
		r.result.LinesRemoved += s.removed
	}
}

// earlier returns a file as it was at the mark, if that can still be had intact.
func (r *report) earlier(e *entry, borrowed map[string][]byte) (version, bool) {
	if e == nil {
		return version{}, true
	}
	content := borrowed[e.id]
	if e.inline != "" {
		content = []byte(e.inline)
	} else if e.lender == "" { // An empty file has no copy, and needs none.
		content, _ = r.state.readCopy(e.id)
	}
	return version{e.mode, content}, blobID(content, len(e.id)) == e.id
}

func (r *report) current(e *entry) (version, error) {
	if e == nil {
		return version{}, nil
	}
	content, err := readEntry(r.tree.Root, e)
	if errors.Is(err, fs.ErrNotExist) { // A process that is still running has removed it.
		return version{}, nil
	}
	return version{e.mode, content}, err
}
