package binary_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/spindle/spindle/e2e/rig"
)

// The task is a fault in a real module: its random UUIDs claim the wrong version.
const (
	module     = "github.com/google/uuid"
	faultyFile = "version4.go"
	soundLine  = "\tuuid[6] = (uuid[6] & 0x0f) | 0x40 // Version 4"
	faultyLine = "\tuuid[6] = (uuid[6] & 0x0f) | 0x50 // Version 4"

	search = "grep -rn '| 0x50' ."
	// The module's TestVersion6 fails now and then, by the clock.
	goTest = "go test -vet=off -skip TestVersion6 ."
	patch  = "*** Begin Patch\n*** Update File: " + faultyFile + "\n@@\n-" + faultyLine + "\n+" + soundLine + "\n*** End Patch\n"
)

func goSays(t *testing.T, args ...string) string {
	t.Helper()
	output, err := exec.Command("go", args...).Output()
	must(t, err)
	return strings.TrimSpace(string(output))
}

// plantFault makes the user's folder a repository of the faulty module. It returns the sound file.
func plantFault(t *testing.T, user *rig.User) string {
	t.Helper()
	must(t, os.CopyFS(user.Cwd, os.DirFS(goSays(t, "list", "-m", "-f", "{{.Dir}}", module))))
	sound := user.Read("work/" + faultyFile)
	user.Write("work/"+faultyFile, strings.Replace(sound, soundLine, faultyLine, 1))
	user.Own(user.Cwd)
	user.Commit()
	return sound
}

var warmCache struct {
	once sync.Once
	dir  string
	err  error
}

// copyWarmCache gives the user a build cache that has the standard library,
// which would otherwise be compiled anew in every sandbox.
func copyWarmCache(t *testing.T, user *rig.User) string {
	t.Helper()
	warmCache.once.Do(func() {
		warmCache.dir = filepath.Join(filepath.Dir(rig.Binary()), "go-build")
		cmd := exec.Command("go", "test", "-vet=off", "-c", "-o", os.DevNull, module)
		cmd.Env = append(os.Environ(), "GOCACHE="+warmCache.dir, "CGO_ENABLED=0", "GOFLAGS=")
		if output, err := cmd.CombinedOutput(); err != nil {
			warmCache.err = fmt.Errorf("warm the build cache: %w\n%s", err, output)
		}
	})
	must(t, warmCache.err)
	dir := user.Mkdir("go-build")
	must(t, os.CopyFS(dir, os.DirFS(warmCache.dir)))
	user.Own(dir)
	return dir
}
