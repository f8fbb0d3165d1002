// Package threadfile reads and writes the file in which a thread moves between servers. See docs/export.md.
//
// It is a zip archive, whose directory is at its end and whose entries have checksums, so a file that is cut or damaged is never taken for whole.
package threadfile

import (
	"archive/zip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

const (
	formatName = "spindle-thread"
	version    = 1

	// MaxBytes bounds the entries together, unpacked. They go to a server in one request.
	MaxBytes = 336 << 20

	manifestEntry, threadEntry, turnsEntry = "manifest.json", "thread.json", "turns.jsonl"
)

// ErrTooLarge means that a thread is over MaxBytes.
var ErrTooLarge = fmt.Errorf("it is over the limit of %d MiB", MaxBytes>>20)

var errForeign = errors.New("it is not a whole file from `spindle export`")

type manifest struct {
	Format  string `json:"format"`
	Version int    `json:"version"`
}

// Contents are all that a file has.
type Contents struct {
	Thread  *spindlev1.Thread
	History *spindlev1.History
	// Workspaces has a gzipped tar archive for each of the thread's environments.
	Workspaces [][]byte
}

func workspaceEntry(nth int) string { return fmt.Sprintf("workspaces/%d.tar.gz", nth) }

// Write writes a file, or fails with ErrTooLarge if Read would.
func Write(to io.Writer, contents Contents) error {
	var failure error
	line := func(message proto.Message) []byte {
		encoded, err := protojson.MarshalOptions{UseProtoNames: true}.Marshal(message)
		failure = errors.Join(failure, err)
		return append(encoded, '\n')
	}
	archive, room := zip.NewWriter(to), MaxBytes
	add := func(name string, method uint16, data []byte) {
		if room -= len(data); failure == nil && room < 0 {
			failure = ErrTooLarge
		}
		if failure == nil {
			var entry io.Writer
			if entry, failure = archive.CreateHeader(&zip.FileHeader{Name: name, Method: method, Modified: contents.Thread.GetUpdateTime().AsTime()}); failure == nil {
				_, failure = entry.Write(data)
			}
		}
	}
	add(manifestEntry, zip.Store, fmt.Appendf(nil, "{\"format\": %q, \"version\": %d}\n", formatName, version))
	add(threadEntry, zip.Deflate, line(contents.Thread))
	var turns []byte
	for _, turn := range contents.History.GetTurns() {
		turns = append(turns, line(turn)...)
	}
	add(turnsEntry, zip.Deflate, turns)
	for _, name := range BlobsOf(contents.History.GetTurns()) {
		add("blobs/"+name, zip.Deflate, contents.History.GetBlobs()[name])
	}
	for i, workspace := range contents.Workspaces {
		add(workspaceEntry(i), zip.Store, workspace)
	}
	if failure != nil {
		return failure
	}
	return archive.Close()
}

// Read returns all of a file, or an error that says what is wrong with it.
func Read(from io.ReaderAt, size int64) (Contents, error) {
	archive, err := zip.NewReader(from, size)
	if err != nil {
		return Contents{}, errForeign
	}
	file := &reader{archive: archive, room: MaxBytes}
	var header manifest
	if json.Unmarshal(file.entry(manifestEntry), &header) != nil || header.Format != formatName {
		return Contents{}, errForeign
	} else if header.Version != version {
		return Contents{}, fmt.Errorf("it has version %d of the format, and this release reads version %d: upgrade spindle", header.Version, version)
	}
	contents := Contents{Thread: new(spindlev1.Thread), History: &spindlev1.History{Blobs: map[string][]byte{}}}
	file.decode(threadEntry, file.entry(threadEntry), contents.Thread)
	for line := range strings.Lines(string(file.entry(turnsEntry))) {
		turn := new(spindlev1.PastTurn)
		if file.decode(turnsEntry, []byte(line), turn); file.err != nil {
			break
		}
		contents.History.Turns = append(contents.History.Turns, turn)
	}
	for _, name := range BlobsOf(contents.History.GetTurns()) {
		contents.History.Blobs[name] = file.entry("blobs/" + name)
	}
	for i := range contents.Thread.GetEnvironments() {
		contents.Workspaces = append(contents.Workspaces, file.entry(workspaceEntry(i)))
	}
	return contents, file.err
}

// A reader does nothing more after its first failure.
type reader struct {
	archive *zip.Reader
	room    int64
	err     error
}

func (r *reader) entry(name string) []byte {
	if r.err != nil {
		return nil
	}
	info, err := fs.Stat(r.archive, name) // The archive holds an entry to the size that it declares.
	if err == nil && (info.Size() < 0 || info.Size() > r.room) {
		r.err = ErrTooLarge
		return nil
	}
	data, err := fs.ReadFile(r.archive, name)
	if r.room -= int64(len(data)); err != nil {
		r.err = fmt.Errorf("its entry %.100q is missing or damaged: export the thread again", name)
	}
	return data
}

func (r *reader) decode(name string, data []byte, into proto.Message) {
	if r.err != nil {
		return
	}
	if err := protojson.Unmarshal(data, into); err != nil {
		r.err = fmt.Errorf("its entry %s cannot be read: if it is from a later release, upgrade spindle (%.200s)", name, err.Error())
	}
}
