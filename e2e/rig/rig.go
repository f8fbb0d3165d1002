// Package rig builds the spindle binary and runs it as a user would: outside
// the checkout, with a home and an environment of its own.
//
//	func TestMain(m *testing.M) { os.Exit(rig.Main(m.Run)) }
//
//	func TestSomething(t *testing.T) {
//		user := rig.NewUser(t)
//		user.UseModel(&scripted.Server{Respond: scripted.Echo})
//		dev := user.Dev("--allow-dir", user.Dir)
//		dev.Client.Threads.CreateThread(...)
//	}
package rig

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"time"
)

// Patience bounds every wait for something that should happen.
const Patience = 2 * time.Minute

var binary string

// Main builds the binary, calls run, removes the binary, and returns an exit code.
func Main(run func() int) int {
	dir, err := os.MkdirTemp("", "spindle-binary-")
	if err == nil {
		defer os.RemoveAll(dir)
		err = build(dir)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	return run()
}

// Binary returns the path of the binary, which every user may run. It is there while Main runs.
func Binary() string { return binary }

func build(dir string) error {
	binary = filepath.Join(dir, "spindle")
	// Without debugging information it links in a third of the time.
	cmd := exec.Command("go", "build", "-ldflags=-w", "-o", binary, "github.com/spindle/spindle/cmd/spindle")
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("build spindle: %w\n%s", err, output)
	}
	return os.Chmod(dir, 0o755)
}
