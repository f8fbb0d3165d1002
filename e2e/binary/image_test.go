package binary_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"golang.org/x/text/encoding/unicode"

	"github.com/spindle/spindle/e2e/rig"
	"github.com/spindle/spindle/internal/imagetest"
)

func pushTools(t testing.TB, registry *imagetest.Registry) string {
	return registry.Push("tools:1", imagetest.Image(t, v1.Config{Env: []string{"FROM=the-image"}},
		imagetest.Layer(t, imagetest.Programs(t, "bash", "cat", "cp", "grep", "id", "touch")...),
		imagetest.Layer(t, imagetest.Folder("usr/bin", 0o555), imagetest.File("testbed/module", "buggy\n"))))
}

func TestAnOrdinaryUserRunsInAnImageAndKeepsItForTheNextRun(t *testing.T) {
	t.Parallel()
	user, registry := rig.NewOrdinaryUser(t), imagetest.NewRegistry(t)
	user.Write("work/file", "old\n")
	user.Write("notes/note", "mounted\n")
	user.Commit()
	script, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String("echo installed >/usr/bin/tool\r\necho ran >>~/runs\r\n")
	must(t, err)
	flags := []string{"run", "--allow-private", registry.Host, "--in-image", pushTools(t, registry)}
	run := func(more ...string) rig.Result { return user.Run(append(append(flags[:5:5], more...), "task")...) }

	user.UseModel(commands(`echo $FROM $SET $(id -u); cat /usr/bin/tool ~/runs ../notes/note; echo new >file; touch /usr/bin/other`,
		"cat /proc/self/status /proc/1/task/*/status | grep ^Cap | grep -vc 0000000000000000"))
	setup := []string{"--setup", user.Write("setup.sh", script), "--mount", "../notes", "--env", "SET=here"}
	expect(t, run(setup...), 0, "the-image here 0", "installed", "ran", "mounted", "Read-only file system", "│ 0\n", "-old\n+new\n")
	blobs := registry.Blobs.Load()
	user.UseModel(commands("cat module; echo fixed >module; touch /usr/bin/other && echo writable"))
	expect(t, run("--image-folder", "/testbed"), 0, "buggy", "writable", "-buggy\n+fixed\n")
	if registry.Blobs.Load() != blobs {
		t.Error("the second run pulled the image again")
	}
	expectEmpty(t, user.Path("tmp"))

	failed := run("--setup", user.Write("bad.sh", `printf 'one\n\033[2Jtwo\n'; exit 3`))
	if expect(t, failed, 2); !strings.Contains(failed.Stderr, "\none\n") || !strings.HasSuffix(failed.Stderr, "exit code 3\n") || strings.Contains(failed.Stderr, "\x1b") {
		t.Errorf("the failure is shown as %q", failed.Stderr)
	}
	expectOneLine(t, run("--in-image", "no image"), 2, "--in-image is")
	expectOneLine(t, run("--image-folder", "testbed"), 2, "absolute path")
	expectOneLine(t, run("--setup", "missing.sh"), 2, "--setup", "no such file")
	expectOneLine(t, run("--setup-key", "lock"), 2, "need --setup")
}

func TestAnAgentsFileNamesAnImage(t *testing.T) {
	t.Parallel()
	user, registry := rig.NewUser(t), imagetest.NewRegistry(t)
	user.UseModel(commands("echo $FROM; cat /installed"))
	address := user.Dev("--allow-dir", user.Cwd, "--allow-private", registry.Host).Address
	run := func(args ...string) rig.Result { return user.Run(append(args, "--server", address)...) }
	file := fmt.Sprintf("[environment]\nimage.reference = %q\n[environment.setup]\nscript = 'echo set-up >/installed'\ntimeout_seconds = 30\n", pushTools(t, registry))
	expect(t, run("agent", "put", "fixer", user.Write("fixer.toml", file)), 0, "fixer@1")
	expect(t, run("agent", "put", "fixer", user.Write("copy.toml", run("agent", "get", "fixer").Stdout)), 0, "fixer@1")
	expect(t, run("run", "--agent", "fixer", "task"), 0, "the-image", "set-up")

	from := user.Write("from.toml", file+"[environment.from_image]\n")
	expect(t, run("agent", "put", "from", from), 0, "from@1")
	expect(t, run("agent", "put", "from", user.Write("copy.toml", run("agent", "get", "from").Stdout)), 0, "from@1")
}

func TestAPullThatIsKilledLeavesNothingToTrust(t *testing.T) {
	t.Parallel()
	var stalled atomic.Bool
	user, registry := rig.NewUser(t), imagetest.NewRegistry(t, func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			answer := httptest.NewRecorder()
			if next.ServeHTTP(answer, r); answer.Body.Len() < 1<<20 || stalled.Swap(true) {
				next.ServeHTTP(w, r)
				return
			}
			_, _ = io.CopyN(w, answer.Body, int64(answer.Body.Len()*3/4))
			<-r.Context().Done()
		})
	})
	user.UseModel(commands("cat /testbed/module"))
	args := []string{"run", "--allow-private", registry.Host, "--in-image", pushTools(t, registry), "task"}
	killed := user.Start(args...)
	halfMade := func() []string {
		found, _ := filepath.Glob(user.Path("home/.cache/spindle/scratch/*/scratch/changes/usr/bin/bash"))
		return found
	}
	eventually(t, "a part of the layer to be unpacked", func() bool { return len(halfMade()) > 0 })
	killed.Signal(syscall.SIGKILL)
	killed.Wait()
	if expect(t, user.Run(args...), 0, "buggy"); len(halfMade()) > 0 {
		t.Errorf("%v is left", halfMade())
	}
}
