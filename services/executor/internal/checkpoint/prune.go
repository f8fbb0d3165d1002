package checkpoint

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/spindle/spindle/services/executor/internal/fanout"
)

// Prune removes all that the deleted workspaces have in the object store, less what the kept checkpoints need.
// A kept checkpoint that is not there needs nothing; if one cannot be read, nothing is removed. Forget the deleted
// workspaces first, wherever they are, or their uploads will add more. Repeating it is harmless.
func (s *Store) Prune(ctx context.Context, family Family, deleted []string, keep []Ref) error {
	err := family.check(keep...)
	for _, workspace := range deleted {
		err = cmp.Or(err, family.checkWorkspace(workspace))
	}
	if err != nil {
		return err
	}
	needed, err := s.needs(ctx, family, keep)
	// Manifests go first, so that no checkpoint seems whole without its packs.
	for _, folder := range []string{manifestsFolder, packsFolder} {
		for i := 0; i < len(deleted) && err == nil; i++ {
			err = s.sweep(ctx, family.key(deleted[i]+folder), needed)
		}
	}
	return failed("prune checkpoints", err)
}

// needs returns the keys of the objects that the checkpoints consist of.
func (s *Store) needs(ctx context.Context, family Family, refs []Ref) (map[string]bool, error) {
	needed, packs, seen := map[string]bool{}, map[string]bool{}, map[*node]bool{}
	var mark func(*node)
	mark = func(n *node) {
		for _, b := range n.blobs {
			packs[b.pack] = true
		}
		if len(n.children) > 0 && !seen[n.children[0]] {
			seen[n.children[0]] = true
			for _, c := range n.children {
				mark(c)
			}
		}
	}
	l := newLoader(ctx, s.remote, family, nil)
	for _, ref := range refs {
		manifest, err := s.awaitManifest(ctx, family, ref)
		if errors.Is(err, ErrNotFound) {
			continue
		} else if err != nil {
			return nil, err
		}
		root, err := l.load(manifest)
		if err != nil {
			return nil, err
		}
		needed[family.manifestKey(ref)] = true
		mark(root)
	}
	for pack := range packs {
		needed[family.key(pack)] = true
	}
	return needed, nil
}

func (s *Store) sweep(ctx context.Context, folder string, needed map[string]bool) error {
	keys, err := s.remote.list(ctx, folder)
	if err != nil {
		return err
	}
	keys = slices.DeleteFunc(keys, func(key string) bool { return needed[key] })
	return fanout.NewCrew(transfers).Each(len(keys), func(i int) error { return s.remote.delete(ctx, keys[i]) })
}
