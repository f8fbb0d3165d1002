package threadfile_test

import (
	"archive/zip"
	"bytes"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/testing/protocmp"
	"pgregory.net/rapid"

	"github.com/spindle/spindle/internal/captest"
	"github.com/spindle/spindle/internal/threadfile"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

func read(file []byte) (threadfile.Contents, error) {
	return threadfile.Read(bytes.NewReader(file), int64(len(file)))
}

func TestAFileIsReadWholeOrNotAtAll(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		bytesOf := rapid.SliceOfN(rapid.Byte(), 1, 50)
		written := threadfile.Contents{
			Thread: &spindlev1.Thread{Name: rapid.String().Draw(t, "name"), Environments: []*spindlev1.Environment{{}}},
			History: &spindlev1.History{
				Turns: []*spindlev1.PastTurn{{Turn: &spindlev1.Turn{Answer: rapid.String().Draw(t, "answer"), Diffs: []*spindlev1.Diff{{Sha256: "ab"}}}}, {}},
				Blobs: map[string][]byte{"ab": bytesOf.Draw(t, "blob")},
			},
			Workspaces: [][]byte{bytesOf.Draw(t, "workspace")},
		}
		var buffer bytes.Buffer
		if err := threadfile.Write(&buffer, written); err != nil {
			t.Fatal(err)
		}
		file := buffer.Bytes()
		if got, err := read(file); err != nil || !cmp.Equal(got, written, protocmp.Transform()) {
			t.Fatalf("read %v (%v)", got, err)
		}
		at := rapid.IntRange(0, len(file)-1).Draw(t, "at")
		if _, err := read(file[:at]); err == nil {
			t.Fatal("a cut file was read")
		}
		damaged := slices.Clone(file)
		damaged[at] ^= rapid.ByteMin(1).Draw(t, "bits")
		if got, err := read(damaged); err == nil && !cmp.Equal(got, written, protocmp.Transform()) {
			t.Fatalf("a damaged file was read as %v", got)
		}
	})
}

func TestOtherFilesAreRefused(t *testing.T) {
	t.Parallel()
	captest.Cap(t)
	const ours = `{"format": "spindle-thread", "version": 1}`
	for want, entries := range map[string][]string{
		"not a whole file":             {"manifest.json", `{"format": "other", "version": 1}`},
		"version 2":                    {"manifest.json", `{"format": "spindle-thread", "version": 2}`},
		`"thread.json" is missing`:     {"manifest.json", ours},
		"later release":                {"manifest.json", ours, "thread.json", `{"colour": 1}`},
		threadfile.ErrTooLarge.Error(): {"manifest.json", ours, "thread.json", "huge"},
	} {
		if _, err := read(zipOf(t, entries)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

// zipOf takes names and contents. An entry that holds "huge" says that it is.
func zipOf(t *testing.T, entries []string) []byte {
	t.Helper()
	var file bytes.Buffer
	archive := zip.NewWriter(&file)
	for entry := range slices.Chunk(entries, 2) {
		header, create := &zip.FileHeader{Name: entry[0], Method: zip.Deflate}, archive.CreateHeader
		if entry[1] == "huge" {
			header.UncompressedSize64, create = threadfile.MaxBytes, archive.CreateRaw
		}
		to, err := create(header)
		if err == nil {
			_, err = to.Write([]byte(entry[1]))
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	if err := archive.Close(); err != nil {
		t.Fatal(err)
	}
	return file.Bytes()
}
