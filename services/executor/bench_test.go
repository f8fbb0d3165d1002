package executor_test

import (
	"os/exec"
	"testing"

	"github.com/google/uuid"

	executorv1 "github.com/spindle/spindle/proto/spindle/executor/v1"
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

// warm returns a thread with a live sandbox on a small repository.
func warm(b *testing.B) agent {
	dir := privateDir(b)
	onHost(b, dir, newRepo+"seq 500 >long; seq 200 >AGENTS.md; git add .; git commit -qm two")
	a := start(b, executor.Config{AllowDirs: []string{dir}}).agent(bound(dir + "/repo"))
	a.run("sleep 0.05")
	return a
}

func BenchmarkReadUnchangedProject(b *testing.B) {
	a := warm(b).mode(fullAccess)
	a.run("for i in $(seq 200); do mkdir -p .agents/skills/$i; seq 200 >.agents/skills/$i/SKILL.md; done; sleep 0.05")
	known := a.project("").GetDigest()
	for b.Loop() {
		a.project(known)
	}
}

func BenchmarkDescribeCleanRepository(b *testing.B) {
	a := warm(b)
	for b.Loop() {
		a.describe()
	}
}

func BenchmarkFinishUnmarkedTurn(b *testing.B) {
	a := warm(b)
	a.turn = "unmarked"
	for b.Loop() {
		a.finish()
	}
}

func BenchmarkPatch(b *testing.B) {
	a := warm(b)
	for from, to := "250", "changed"; b.Loop(); from, to = to, from {
		_, err := a.patch("*** Update File: long\n@@\n 249\n-" + from + "\n+" + to + "\n")
		check(b, err)
	}
}

// BenchmarkTurn is BenchmarkExec with a mark before and a diff after.
func BenchmarkTurn(b *testing.B) {
	a := warm(b)
	for b.Loop() {
		a.turn = uuid.NewString()
		a.run("echo >>count")
		a.finish()
	}
}

func BenchmarkAttach(b *testing.B) {
	a := start(b, executor.Config{}).agent(nil)
	for b.Loop() {
		a.turn = uuid.NewString()
		_, err := a.begins()
		check(b, err)
	}
}

// BenchmarkManagedTurn is BenchmarkTurn with an Attach before it and a checkpoint after, which the next turn's command waits for.
func BenchmarkManagedTurn(b *testing.B) {
	a := start(b, executor.Config{}).agent(nil)
	for b.Loop() {
		a = a.nextTurn()
		a.wantRoom(true)
		a.run("echo >>count")
		_, err := a.FinishTurn(b.Context(), &executorv1.FinishTurnRequest{Scope: a.scope(), CheckpointId: uuid.NewString()})
		check(b, err)
	}
}

// BenchmarkRuntimes compares a new thread's first command, a later one, and a walk over many files.
func BenchmarkRuntimes(b *testing.B) {
	for _, runtime := range runtimes {
		n := start(b, executor.Config{Sandboxes: executor.Sandboxes{Runtime: runtime}})
		warm := n.agent(nil)
		warm.run("true")
		b.Run(string(runtime)+"/start", func(b *testing.B) {
			for b.Loop() {
				a := n.agentIn(warm.workspace)
				a.run("true")
				b.StopTimer()
				a.close(false)
				b.StartTimer()
			}
		})
		for name, command := range map[string]string{"command": "true", "files": "mkdir d; touch d/{1..200}; ls -l d >/dev/null; rm -r d"} {
			b.Run(string(runtime)+"/"+name, func(b *testing.B) {
				for b.Loop() {
					warm.run(command)
				}
			})
		}
	}
}
