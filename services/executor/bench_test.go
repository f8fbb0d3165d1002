package executor_test

import (
	"os/exec"
	"testing"

	"github.com/spindle/spindle/services/executor"
)

// BenchmarkBareBash is the floor under BenchmarkExec.
func BenchmarkBareBash(b *testing.B) {
	for b.Loop() {
		cmd := exec.Command("bash", "-c", "true")
		cmd.Env = []string{"LC_ALL=C.UTF-8", "SHELL=/bin/bash", "HOME=/"}
		check(b, cmd.Run())
	}
}

func BenchmarkExec(b *testing.B) {
	a := start(b, executor.Config{}).agent(nil)
	a.run("true")
	for b.Loop() {
		request := a.request("true")
		check(b, a.send(request).err)
		a.confirmed = []string{request.GetCall().GetId()}
	}
}

// BenchmarkFirstExec is a new thread's first command: a sandbox's start, the turn's mark and the command.
func BenchmarkFirstExec(b *testing.B) {
	dir := privateDir(b)
	onHost(b, dir, newRepo)
	n := start(b, executor.Config{AllowDirs: []string{dir}})
	workspace := n.workspace(bound(dir + "/repo"))
	for b.Loop() {
		a := n.agentIn(workspace)
		a.run("true")
		b.StopTimer()
		a.close(false)
		b.StartTimer()
	}
}
