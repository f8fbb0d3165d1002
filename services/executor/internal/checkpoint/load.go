package checkpoint

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/proto"

	checkpointv1 "github.com/spindle/spindle/proto/spindle/checkpoint/v1"
	"github.com/spindle/spindle/services/executor/internal/fanout"
)

// maxFetchedBytes bounds the packs that a loader keeps.
const maxFetchedBytes = 128 << 20

// A loader reads listings from the object store. It reads no folder that it knows.
type loader struct {
	ctx    context.Context
	remote remote
	family Family
	crew   fanout.Crew
	// entries counts those that one load has decoded.
	entries atomic.Int64

	mu sync.Mutex
	// folders has the children of known folders, by listingKey.
	folders      map[digest][]*node
	packs        map[string]func() ([]byte, error)
	fetchedBytes int
}

// newLoader starts out knowing the folders of a listing, which may be nil.
func newLoader(ctx context.Context, from remote, family Family, known *node) *loader {
	l := &loader{
		ctx: ctx, remote: from, family: family, crew: fanout.NewCrew(2 * transfers),
		folders: map[digest][]*node{}, packs: map[string]func() ([]byte, error){},
	}
	known.visit(func(n *node) {
		if n.isFolder() {
			l.folders[listingKey(n)] = n.children
		}
	})
	return l
}

// listingKey stands for all that is in a folder, and where that is stored.
func listingKey(folder *node) digest {
	hashes := make([]byte, 0, len(folder.blobs)*sha256.Size)
	for i := range folder.blobs {
		hashes = append(hashes, folder.blobs[i].hash[:]...)
	}
	return sha256.Sum256(hashes)
}

func emptyFolder() *node {
	return &node{mode: unix.S_IFDIR | 0o755, modified: unix.NsecToTimespec(time.Now().UnixNano())}
}

// load returns a checkpoint's root. Folders that are alike share their children, so see checkExtent before a walk.
func (l *loader) load(manifest *checkpointv1.Manifest) (*node, error) {
	nodes, err := decodePage(manifest.GetRoot())
	if err != nil {
		return nil, err
	} else if !nodes[0].isFolder() || nodes[0].name != "" {
		return nil, damaged("its root is no folder")
	}
	l.entries.Store(0)
	return nodes[0], l.expand(nodes[0], 0)
}

func (l *loader) expand(folder *node, depth int) error {
	if !folder.isFolder() {
		return nil
	} else if depth > maxDepth {
		return errTooDeep
	}
	key := listingKey(folder)
	l.mu.Lock()
	children, known := l.folders[key]
	l.mu.Unlock()
	if folder.children = children; known {
		return nil
	}
	if err := l.readPages(folder); err != nil {
		return err
	}
	if err := l.crew.Each(len(folder.children), func(i int) error { return l.expand(folder.children[i], depth+1) }); err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.folders[key] = folder.children
	return nil
}

func (l *loader) readPages(folder *node) error {
	pages := make([][]*node, len(folder.blobs))
	err := l.crew.Each(len(pages), func(i int) (err error) {
		pages[i], err = l.readPage(folder.blobs[i])
		return err
	})
	if err != nil {
		return err
	}
	folder.children = slices.Concat(pages...)
	return checkNames(folder.children)
}

func (l *loader) readPage(b blob) ([]*node, error) {
	pack, err := l.fetch(b.pack)
	if err != nil {
		return nil, err
	}
	data, err := unpack(b, pack, 0, nil)
	if err != nil {
		return nil, err
	}
	page := &checkpointv1.Page{}
	if err := proto.Unmarshal(data, page); err != nil || len(page.GetEntries()) == 0 {
		return nil, damaged("%s has a malformed page", b.pack)
	}
	nodes, err := decodePage(page)
	if l.entries.Add(weight(nodes)) > maxEntries {
		return nil, errTooWide
	}
	return nodes, err
}

// fetch reads a pack whole, since a request for each page would cost far more.
func (l *loader) fetch(name string) ([]byte, error) {
	l.mu.Lock()
	read := l.packs[name]
	if read == nil {
		if l.fetchedBytes > maxFetchedBytes {
			clear(l.packs)
			l.fetchedBytes = 0
		}
		read = sync.OnceValues(func() ([]byte, error) {
			data, err := l.remote.pack(l.ctx, l.family, name, 0, packBytes+maxPageBytes)
			l.mu.Lock()
			defer l.mu.Unlock()
			l.fetchedBytes += len(data)
			return data, err
		})
		l.packs[name] = read
	}
	l.mu.Unlock()
	data, err := read()
	return data, cmp.Or(err, l.ctx.Err())
}

var (
	errTooDeep = fmt.Errorf("%w: its folders are more than %d deep", ErrDamaged, maxDepth)
	errTooWide = fmt.Errorf("%w: it has more than %d entries", ErrDamaged, maxEntries)
)

// checkExtent refuses a listing that no capture could have made: a few pages can stand for a boundless tree.
func checkExtent(root *node) error {
	var entries int64
	var check func(folder *node, depth int) error
	check = func(folder *node, depth int) (err error) {
		if entries += weight(folder.children); entries > maxEntries {
			return errTooWide
		} else if depth > maxDepth {
			return errTooDeep
		}
		for _, c := range folder.children {
			if err == nil && c.isFolder() {
				err = check(c, depth+1)
			}
		}
		return err
	}
	return check(root, 0)
}
