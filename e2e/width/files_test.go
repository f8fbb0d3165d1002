package width_test

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/spindle/spindle/internal/scripted"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// addFiles scripts a patch that adds the site's number of files, of 20 lines each.
func (s *site) addFiles() string {
	var patch strings.Builder
	for i := range s.size {
		fmt.Fprintf(&patch, "*** Add File: package%d/file%d.txt\n", i/10, i)
		for line := range 20 {
			fmt.Fprintf(&patch, "+Line %d of file %d\n", line, i)
		}
	}
	return s.patching("Add", patch.String())
}

func (s *site) patching(text, body string) string {
	return s.script(text, scripted.Reply{scripted.Patch("*** Begin Patch\n" + body + "*** End Patch")})
}

func (s *site) changes(text string, files int) {
	s.turn = s.say(s.thread.GetId(), text)
	expect(s.b, "diffs", len(s.turn.GetDiffs()), 1)
	expect(s.b, "files changed", int(s.turn.GetDiffs()[0].GetFilesChanged()), files)
}

func (s *site) download(kind spindlev1.DownloadKind, path string) string {
	var all strings.Builder
	must(s.b, s.Client.Download(s.b.Context(), &spindlev1.DownloadRequest{EnvironmentId: s.thread.GetEnvironments()[0].GetId(), Kind: kind, Path: path}, &all))
	return all.String()
}

// BenchmarkPatch has the model write 100 and 1,000 files in one call.
func BenchmarkPatch(b *testing.B) {
	add := func(s *site) {
		s.thread = s.create(&spindlev1.CreateThreadRequest{})
		s.changes(s.addFiles(), s.size)
	}
	p := newPair(b, 100, add)
	p.time("grpc/turn", add)
	p.time("grpc/download", func(s *site) { s.having(s.download(spindlev1.DownloadKind_DOWNLOAD_KIND_PATCH, ""), "file99.txt") })
	p.time("rest/items", func(s *site) { s.get("/v1/threads/"+s.thread.GetId()+"/items", "file99.txt") })
	p.time("codex/read", func(s *site) {
		s.having(s.codex("thread/read", object{"threadId": s.thread.GetId(), "includeTurns": true}).Raw, "file99.txt")
	})
	p.time("cli/run-and-apply", func(s *site) {
		s.user.Cwd = s.b.TempDir()
		s.user.Commit()
		s.cli("file99.txt", "run", "--server", s.Address, "--apply", "Add")
	})
	p.time("console/thread", func(s *site) { s.get("/console/threads/"+s.thread.GetId(), "file0.txt") })
	p.measure("grpc/turn-that-moves-all", func(s *site) time.Duration {
		add(s)
		var patch strings.Builder
		for i := range s.size {
			fmt.Fprintf(&patch, "*** Update File: package%d/file%d.txt\n*** Move to: moved/%[2]d.txt\n@@\n-Line 9 of file %[2]d\n+Changed\n", i/10, i)
		}
		defer func() { s.having(s.download(spindlev1.DownloadKind_DOWNLOAD_KIND_FILE, "moved/99.txt"), "Changed") }()
		return timed(func() { s.say(s.thread.GetId(), s.patching("Move", patch.String())) })
	})
}

// BenchmarkFile has a text file of 5 and 50 MB.
func BenchmarkFile(b *testing.B) {
	upload := func(s *site) {
		archive, err := s.user.Command("/bin/tar", "c", "large.txt").Output()
		must(s.b, err)
		spec := &spindlev1.EnvironmentSpec{Source: &spindlev1.EnvironmentSpec_Upload{Upload: &spindlev1.UploadSource{Archive: archive}}}
		s.thread = s.create(&spindlev1.CreateThreadRequest{Environments: []*spindlev1.EnvironmentChoice{{Choice: &spindlev1.EnvironmentChoice_Create{Create: spec}}}})
	}
	p := newPair(b, 5, func(s *site) {
		var text bytes.Buffer
		for text.Len() < s.size*1e6 {
			fmt.Fprintf(&text, "%d,reading,%.16s,as expected\n", text.Len(), rand.Text())
		}
		s.user.Write("work/large.txt", text.String()+"The end\n")
		upload(s)
	})
	p.time("grpc/upload", upload)
	p.time("grpc/patch-a-line", func(s *site) {
		s.say(s.thread.GetId(), s.patching("Edit", "*** Update File: large.txt\n@@\n+Edited\n The end\n"))
	})
	// A diff takes files of up to 16 MiB, so this has a quarter of the size.
	p.measure("grpc/diff-of-shuffled-lines", func(s *site) time.Duration {
		s.say(s.thread.GetId(), s.script("Cut", scripted.Reply{scripted.Command(fmt.Sprintf("head -c %d large.txt > part.txt", s.size*1e6/4))}))
		shuffle := s.script("Shuffle", scripted.Reply{scripted.Command("shuf -o part.txt part.txt")})
		return timed(func() { s.changes(shuffle, 1) })
	})
	p.time("grpc/print", func(s *site) {
		s.say(s.thread.GetId(), s.script("Print", scripted.Reply{scripted.Command("cat large.txt")}))
	})
	p.time("grpc/download", func(s *site) { s.having(s.download(spindlev1.DownloadKind_DOWNLOAD_KIND_FILE, "large.txt"), "The end") })
	p.time("rest/download", func(s *site) {
		s.get("/v1/environments/"+s.thread.GetEnvironments()[0].GetId()+"/files/large.txt", "The end")
	})
	p.time("cli/attach", func(s *site) {
		s.user.Cwd = s.b.TempDir()
		s.user.Commit()
		s.cli("Done.", "run", "--server", s.Address, "--file", s.user.Path("work/large.txt"), "Hello")
	})
}

// copyModules fills the working folder with the first small Go files of the module cache, in their own folders.
func copyModules(s *site) {
	listed, err := exec.CommandContext(s.b.Context(), "go", "env", "GOMODCACHE").Output()
	must(s.b, err)
	cache, copied := strings.TrimSpace(string(listed)), 0
	for round := 0; copied < s.size; round++ { // A small cache is copied several times.
		must(s.b, fs.WalkDir(os.DirFS(cache), ".", func(path string, entry fs.DirEntry, err error) error {
			if err != nil || filepath.Ext(path) != ".go" || !entry.Type().IsRegular() {
				return err
			}
			if info, err := entry.Info(); err != nil || info.Size() > 8<<10 {
				return err
			}
			content, err := os.ReadFile(filepath.Join(cache, path))
			s.user.Write(filepath.Join("work", fmt.Sprint(round), path), string(content))
			if copied++; err == nil && copied == s.size {
				return fs.SkipAll
			}
			return err
		}))
		expect(s.b, "Go files in the module cache", copied > 0, true)
	}
	s.user.Commit()
}

// BenchmarkRepository has 5,000 and 50,000 real files.
func BenchmarkRepository(b *testing.B) {
	p := newPair(b, 5000, func(s *site) {
		copyModules(s)
		spec := &spindlev1.EnvironmentSpec{Source: &spindlev1.EnvironmentSpec_Bound{Bound: &spindlev1.BoundSource{Cwd: s.user.Cwd}}}
		s.thread = s.create(&spindlev1.CreateThreadRequest{Environments: []*spindlev1.EnvironmentChoice{{Choice: &spindlev1.EnvironmentChoice_Create{Create: spec}}}})
		s.changes(s.script("Edit", scripted.Reply{scripted.Command("date +%N >> notes.txt")}), 1)
	})
	p.time("grpc/turn", func(s *site) { s.say(s.thread.GetId(), "Hello") })
	p.time("grpc/turn-with-diff", func(s *site) { s.changes("Edit", 1) })
	p.time("codex/start", func(s *site) { s.codex("thread/start", object{"cwd": s.user.Cwd}) })
	p.time("cli/upload-and-run", func(s *site) { s.cli("notes.txt", "run", "--server", s.Address, "Edit") })
}
