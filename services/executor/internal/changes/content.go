package changes

import (
	"crypto/sha1" //nolint:gosec // Git names its objects with it.
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// The lengths of git's two kinds of object name.
const (
	shortID = sha1.Size
	longID  = sha256.Size
)

var errTooLarge = errors.New("the file is too large")

// blobID returns the raw name of idBytes bytes that git gives to content.
func blobID(content []byte, idBytes int) string {
	hash := sha1.New() //nolint:gosec // As above.
	if idBytes == longID {
		hash = sha256.New()
	}
	fmt.Fprintf(hash, "blob %d\x00", len(content))
	hash.Write(content)
	return string(hash.Sum(nil))
}

// readEntry returns what git would store for a file or a link.
func readEntry(root string, e *entry) ([]byte, error) {
	if e.mode == modeLink {
		target, err := os.Readlink(root + "/" + e.path)
		return []byte(target), err
	}
	content, _, err := readFile(root+"/"+e.path, unix.O_NOFOLLOW, maxFileBytes)
	return content, err
}

// readFile reads a regular file of at most limit bytes, and tells when it was modified.
// It never blocks on a pipe or a device.
func readFile(path string, flags int, limit int64) (content []byte, modified int64, err error) {
	fd, err := open(unix.AT_FDCWD, path, flags)
	if err != nil {
		return nil, 0, err
	}
	defer unix.Close(fd)
	var stat unix.Stat_t
	switch err := unix.Fstat(fd, &stat); {
	case err != nil:
		return nil, 0, err
	case stat.Mode&unix.S_IFMT != unix.S_IFREG:
		return nil, 0, errors.New("not a regular file")
	case stat.Size > limit:
		return nil, 0, errTooLarge
	}
	content = make([]byte, stat.Size)
	for filled := 0; filled < len(content); {
		n, err := retry(func() (int, error) { return unix.Read(fd, content[filled:]) })
		if err != nil {
			return nil, 0, err
		}
		if n == 0 {
			return nil, 0, io.ErrUnexpectedEOF
		}
		filled += n
	}
	return content, stat.Mtim.Nano(), nil
}

// readText is readFile for the large files that are parsed in place: baselines and indexes.
func readText(path string) (text string, modified int64, err error) {
	const limit = 512 << 20
	content, modified, err := readFile(path, 0, limit)
	return unsafe.String(unsafe.SliceData(content), len(content)), modified, err //nolint:gosec // Nothing else holds the bytes.
}

func open(dir int, path string, flags int) (int, error) {
	return retry(func() (int, error) {
		return unix.Openat(dir, path, flags|unix.O_RDONLY|unix.O_CLOEXEC|unix.O_NONBLOCK|unix.O_NOCTTY, 0)
	})
}

// retry repeats a system call that a signal cut short, as happens on network file systems.
func retry(call func() (int, error)) (int, error) {
	for {
		if n, err := call(); !errors.Is(err, unix.EINTR) {
			return n, err
		}
	}
}
