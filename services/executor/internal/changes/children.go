package changes

import (
	"errors"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
)

// batchNames is how many of a folder's names one goroutine examines at a time.
const batchNames = 256

type direntBuffer [16 << 10]byte

var direntBuffers = sync.Pool{New: func() any { return new(direntBuffer) }}

func readNames(fd int) ([]string, error) {
	buffer := direntBuffers.Get().(*direntBuffer)
	defer direntBuffers.Put(buffer)
	var names []string
	for {
		n, err := retry(func() (int, error) { return unix.ReadDirent(fd, buffer[:]) })
		if err != nil || n == 0 {
			return names, err
		}
		_, _, names = unix.ParseDirent(buffer[:n], -1, names)
	}
}

// children returns, in order, the names that git could hold: files, links and folders, less ".git".
func (s *scanner) children(fd int, prefix string, names []string) []child {
	slices.Sort(names) // That is nearly the children's order, and far cheaper to reach.
	batches := make([][]child, (len(names)+batchNames-1)/batchNames)
	_ = s.crew.Each(len(batches), func(i int) error {
		batches[i] = examine(fd, prefix, names[i*batchNames:min((i+1)*batchNames, len(names))])
		return nil
	})
	var found []child
	if len(batches) == 1 {
		found = batches[0]
	} else {
		found = slices.Concat(batches...)
	}
	slices.SortFunc(found, func(a, b child) int { return strings.Compare(a.path, b.path) })
	return found
}

func examine(fd int, prefix string, names []string) []child {
	found := make([]child, 0, len(names))
	var stat unix.Stat_t
	for _, name := range names {
		if strings.EqualFold(name, ".git") {
			continue
		}
		_, err := retry(func() (int, error) { return 0, unix.Fstatat(fd, name, &stat, unix.AT_SYMLINK_NOFOLLOW) })
		c := child{path: prefix + name, stamp: stampOf(&stat)}
		switch kind := stat.Mode & unix.S_IFMT; {
		case errors.Is(err, unix.ENOENT):
			continue
		case err != nil: // It may be a file or a folder.
			c.stamp = stamp{mode: modeUnreadable}
			found = append(found, c)
			c.path += "/"
		case kind == unix.S_IFDIR:
			c.path += "/"
		case kind == unix.S_IFLNK:
			c.mode = modeLink
		case kind != unix.S_IFREG:
			continue
		case stat.Mode&unix.S_IXUSR != 0:
			c.mode = modeExecutable
		default:
			c.mode = modeFile
		}
		found = append(found, c)
	}
	return found
}
