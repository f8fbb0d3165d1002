package changes

import (
	"context"
	"errors"
)

// Up to this many files and bytes, copying is quicker than asking git, and outlasts the repository.
const (
	fewFiles = 64
	fewBytes = 1 << 20
)

// Making a file costs more than writing this much again with every baseline.
const (
	maxInlineBytes  = 8 << 10
	maxInlinedBytes = 64 << 10
)

// A keeper makes a baseline from a listing, by seeing to each file's content.
type keeper struct {
	tree     Tree
	state    *state
	baseline *baseline
	// copied is the size of the baseline's copies, and inlined that of those which it holds itself.
	copied  int64
	inlined int
}

func (k *keeper) keep(ctx context.Context, found *listing, previous *baseline) error {
	k.baseline.entries = found.entries
	wanted, size := k.carryOver(found, previous)
	if len(wanted) > fewFiles || size > fewBytes {
		k.borrow(ctx, found, wanted)
	}
	for _, i := range wanted {
		if err := ctx.Err(); err != nil {
			return err
		}
		if e := &found.entries[i]; e.id == "" {
			if err := k.copy(e); err != nil {
				return err
			}
		}
	}
	return nil
}

// carryOver takes what it can from the previous baseline, and returns the files that are left.
// A loan is renewed only while the index names the blob, which keeps git from pruning it.
func (k *keeper) carryOver(found *listing, previous *baseline) (wanted []int, size int64) {
	rest := previous.entries
	for i := range found.entries {
		e, owner := &found.entries[i], found.owners[i]
		if !e.isFile() || e.size > maxFileBytes {
			continue
		}
		for len(rest) > 0 && rest[0].path < e.path {
			rest = rest[1:]
		}
		if len(rest) > 0 && rest[0].path == e.path && previous.vouchesFor(&rest[0], e.stamp) {
			if was := &rest[0]; was.lender == "" {
				e.id, e.inline = was.id, was.inline
				k.inlined += len(e.inline)
				k.copied += e.size
			} else if tracked := owner.lookup(e.path); tracked != nil && tracked.ID == was.id && owner.objects == was.lender {
				e.id, e.lender = was.id, was.lender
			}
		}
		if e.id == "" {
			wanted, size = append(wanted, i), size+e.size
		}
	}
	return wanted, size
}

// borrow leaves with git the files that it holds byte for byte. A clean file's blob may still
// differ from it, through line ending conversion or a filter; its size shows that.
func (k *keeper) borrow(ctx context.Context, found *listing, wanted []int) {
	loans := map[*repository][]*entry{}
	for _, i := range wanted {
		e, owner := &found.entries[i], found.owners[i]
		tracked := owner.lookup(e.path)
		if tracked != nil && ctx.Err() == nil && (owner.vouchesFor(tracked, e.stamp) || k.hashesTo(e, tracked.ID)) {
			e.id, e.lender = tracked.ID, owner.objects
			loans[owner] = append(loans[owner], e)
		}
	}
	for _, files := range loans {
		sizes, err := lender{k.tree, k.state}.sizes(ctx, files)
		for i, e := range files {
			if err != nil || sizes[i] != e.size {
				e.id, e.lender = "", ""
			}
		}
	}
}

// hashesTo settles it where the index cannot, as in a checkout that has been copied.
func (k *keeper) hashesTo(e *entry, id string) bool {
	content, err := readEntry(k.tree.Root, e)
	return err == nil && blobID(content, len(id)) == id
}

// copy leaves a file without an id if it cannot be read, or if there is no room for it.
func (k *keeper) copy(e *entry) error {
	if k.copied+e.size > maxCopiedBytes {
		return nil
	}
	content, unreadable := readEntry(k.tree.Root, e)
	if unreadable != nil {
		return nil //nolint:nilerr // It matters only if the file changes, and Diff then warns.
	}
	e.id = blobID(content, shortID)
	k.copied += e.size
	if len(content) <= min(maxInlineBytes, maxInlinedBytes-k.inlined) {
		e.inline, k.inlined = string(content), k.inlined+len(content)
		return nil
	}
	room, err := k.state.saveCopy(e.id, content)
	if err != nil {
		return errors.Join(err, k.state.sweep(&baseline{})) // Give back what this attempt took.
	}
	k.baseline.unswept += room
	return nil
}
