package changes

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	pathpkg "path"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// sweepBytes is how much is copied before the copies that no baseline needs are removed.
	sweepBytes = 1 << 20
	// blockBytes is the least room that a copy takes.
	blockBytes = 4 << 10
	// lockInterval is the time between tries for a state folder that another call holds.
	lockInterval = 2 * time.Millisecond
)

// A state is an open, locked state folder. It has:
//
//	turn-NUMBER-HASH  a baseline for each recent turn
//	copies/ID         the contents that no repository lends and no baseline holds
//	git-N/            an empty repository, from which git reads others' objects
//
// Nothing is synced. A file appears whole or not at all unless the machine fails, and is checked when read.
type state struct {
	dir string
	// files takes every write. Commands can plant links in the folder, for a sibling with more rights to follow.
	files *os.Root
	lock  *os.File
	// turns has the names of the baselines, oldest first.
	turns []string
}

func openState(ctx context.Context, dir string) (*state, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	files, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	s := &state{dir: dir, files: files}
	if s.lock, err = files.Open("."); err == nil {
		err = errors.Join(files.MkdirAll("copies", 0o700), s.acquire(ctx))
	}
	if err == nil {
		s.turns, err = s.lock.Readdirnames(-1)
	}
	if err != nil {
		s.close()
		return nil, err
	}
	s.turns = slices.DeleteFunc(s.turns, func(name string) bool { return !strings.HasPrefix(name, "turn-") })
	slices.Sort(s.turns)
	return s, nil
}

func (s *state) acquire(ctx context.Context) error {
	for {
		if err := unix.Flock(int(s.lock.Fd()), unix.LOCK_EX|unix.LOCK_NB); !errors.Is(err, unix.EWOULDBLOCK) {
			return os.NewSyscallError("lock the state folder", err)
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(lockInterval):
		}
	}
}

func (s *state) close() {
	s.lock.Close()
	s.files.Close()
}

func turnSuffix(turnID string) string {
	return "-" + hex.EncodeToString([]byte(blobID([]byte(turnID), shortID)))
}

// find returns the name of a turn's baseline, or nothing.
func (s *state) find(turnID string) string {
	suffix := turnSuffix(turnID)
	if at := slices.IndexFunc(s.turns, func(name string) bool { return strings.HasSuffix(name, suffix) }); at >= 0 {
		return s.turns[at]
	}
	return ""
}

func (s *state) load(name string) (*baseline, error) {
	data, _, err := readText(pathpkg.Join(s.dir, name))
	if err != nil {
		return nil, fmt.Errorf("read its baseline: %w", err)
	}
	return decodeBaseline(data)
}

// latest returns the newest baseline. It only saves work, so an empty one does in its place.
func (s *state) latest() *baseline {
	if len(s.turns) > 0 {
		if b, err := s.load(s.turns[len(s.turns)-1]); err == nil {
			return b
		}
	}
	return &baseline{}
}

// add stores a turn's baseline, and drops what is too old.
func (s *state) add(turnID string, b *baseline) error {
	var number uint64
	if len(s.turns) > 0 {
		number, _ = strconv.ParseUint(strings.Split(s.turns[len(s.turns)-1], "-")[1], 10, 64)
	}
	for ; len(s.turns) >= keptTurns; s.turns = s.turns[1:] {
		if err := s.files.Remove(s.turns[0]); err != nil {
			return err
		}
	}
	if b.unswept > sweepBytes {
		if err := s.sweep(b); err != nil {
			return err
		}
		b.unswept = 0
	}
	return s.write(fmt.Sprintf("turn-%012d%s", number+1, turnSuffix(turnID)), b.encode())
}

// sweep removes the copies that neither next nor a stored baseline needs.
func (s *state) sweep(next *baseline) error {
	needed := map[string]bool{}
	need := func(b *baseline) {
		for i := range b.entries {
			if e := &b.entries[i]; e.lender == "" {
				needed[e.id] = true
			}
		}
	}
	need(next)
	for _, name := range s.turns {
		if b, err := s.load(name); err == nil {
			need(b)
		}
	}
	copies, err := os.ReadDir(pathpkg.Join(s.dir, "copies"))
	for _, file := range copies {
		if id, _ := hex.DecodeString(file.Name()); !needed[string(id)] {
			err = errors.Join(err, s.files.Remove("copies/"+file.Name()))
		}
	}
	return err
}

func (s *state) write(name string, content []byte) error {
	if err := s.replace("partial", content); err != nil {
		return err
	}
	return s.files.Rename("partial", name)
}

// replace makes a new file, and so never waits on a FIFO of that name.
func (s *state) replace(name string, content []byte) error {
	if err := s.files.Remove(name); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	file, err := s.files.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	return errors.Join(err, file.Close())
}

func copyName(id string) string { return "copies/" + hex.EncodeToString([]byte(id)) }

// saveCopy returns the room that the copy has newly taken. One that was cut short is replaced.
func (s *state) saveCopy(id string, content []byte) (int64, error) {
	if info, err := s.files.Lstat(copyName(id)); err == nil && info.Size() == int64(len(content)) {
		return 0, nil
	}
	return int64(len(content)) + blockBytes, s.replace(copyName(id), content)
}

func (s *state) readCopy(id string) ([]byte, error) {
	content, _, err := readFile(pathpkg.Join(s.dir, copyName(id)), 0, maxFileBytes)
	return content, err
}
