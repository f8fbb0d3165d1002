package checkpoint

import (
	"cmp"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/spindle/spindle/services/executor/internal/fanout"
)

const (
	// maxSkippedBytes is the most of a pack that is read for nothing, to save a request.
	maxSkippedBytes = 256 << 10
	// maxRangeBytes bounds what one request reads.
	maxRangeBytes = 8 << 20
)

// A trail leads to a folder, however long its path. The first name is the root's path.
type trail struct {
	name  string
	depth int
	above *trail
}

// A gap is a piece that a file lacks.
type gap struct {
	folder *trail
	name   string
	offset int64
	piece  *blob
}

// A stretch is a part of one pack, and the gaps that it fills.
type stretch struct {
	start, end int64
	gaps       []gap
}

func (r *restorer) fill() error {
	stretches := plan(r.gaps)
	return fanout.NewCrew(transfers).Each(len(stretches), func(i int) error { return r.fillFrom(stretches[i]) })
}

func plan(gaps []gap) (stretches []*stretch) {
	slices.SortFunc(gaps, func(a, b gap) int {
		return cmp.Or(strings.Compare(a.piece.pack, b.piece.pack), cmp.Compare(a.piece.offset, b.piece.offset))
	})
	var s *stretch
	first := 0
	for i, g := range gaps {
		start, end := int64(g.piece.offset), int64(g.piece.offset)+int64(g.piece.length)
		if s == nil || g.piece.pack != gaps[first].piece.pack || start > s.end+maxSkippedBytes || end > s.start+maxRangeBytes {
			s, first = &stretch{start: start}, i
			stretches = append(stretches, s)
		}
		s.end, s.gaps = max(s.end, end), gaps[first:i+1]
	}
	return stretches
}

func (r *restorer) fillFrom(s *stretch) error {
	pack, err := r.remote.pack(r.ctx, r.family, s.gaps[0].piece.pack, s.start, s.end-s.start)
	if err != nil {
		return err
	}
	scratch := buffers.Get().(*buffer)
	defer buffers.Put(scratch)
	var folders cursor
	defer folders.leave(0)
	var content []byte
	for i, g := range s.gaps {
		if i == 0 || *g.piece != *s.gaps[i-1].piece {
			if content, err = unpack(*g.piece, pack, s.start, scratch[:]); err != nil {
				return err
			}
		}
		if err := cmp.Or(r.ctx.Err(), folders.write(g, content)); err != nil {
			return err
		}
	}
	return nil
}

// A cursor keeps the folders of its last trail open.
type cursor struct {
	trails []*trail
	open   []descriptor
}

func (c *cursor) write(g gap, content []byte) error {
	folder, err := c.follow(g.folder)
	if err != nil {
		return err
	}
	file, err := folder.open(g.name, unix.O_WRONLY)
	if err != nil {
		return err
	}
	defer file.close()
	return file.writeAt(content, g.offset)
}

func (c *cursor) follow(t *trail) (descriptor, error) {
	if t == nil {
		return workingDir, nil
	} else if t.depth < len(c.trails) && c.trails[t.depth] == t {
		return c.open[t.depth], nil
	}
	above, err := c.follow(t.above)
	if err != nil {
		return closed, err
	}
	c.leave(t.depth)
	folder, err := above.open(t.name, unix.O_PATH|unix.O_DIRECTORY)
	if err == nil {
		c.trails, c.open = append(c.trails, t), append(c.open, folder)
	}
	return folder, err
}

// leave closes the folders from this depth on.
func (c *cursor) leave(depth int) {
	for _, folder := range c.open[depth:] {
		folder.close()
	}
	c.trails, c.open = c.trails[:depth], c.open[:depth]
}
