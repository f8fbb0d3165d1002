// Package script is the model of a chaos run, and the words by which its work is recognised.
//
// Each input names a task of three pieces: a command, a patch and another command. A piece appends
// its label to a file of the workspace. No two calls have the same label, even for the same piece,
// so a label that appears twice means that one call ran twice. In Code Mode, a step's calls are made by one script.
package script

import (
	"archive/tar"
	"bytes"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing/fstest"
	"time"

	"github.com/spindle/spindle/internal/scripted"
)

const (
	// Look is the command that lists the labels in the workspace.
	// The report of a lost script quotes it, so it must not read as its own output.
	Look = "cat commands patches && echo end-of'-'list"
	// Exec is the tool that runs a script.
	Exec = "exec"
	// listEnd ends the output of a Look that worked.
	listEnd = "end-of-list"

	// Steps and commands take long enough for faults to land inside them.
	thinkingTime   = 100 * time.Millisecond
	commandSeconds = "0.15"
	callsPerStep   = 2
	// yieldMilliseconds outlasts every fault, so that no command is left running.
	yieldMilliseconds = 30_000
)

var (
	taskName = regexp.MustCompile(`^task-\d+$`)
	label    = regexp.MustCompile(`(task-\d+\.[abc])\.\d+`)
)

// Task returns the text of the nth input.
func Task(n int64) string { return fmt.Sprintf("task-%d", n) }

// Answer is how the model ends a turn, once it has been given these tasks in the whole thread.
func Answer(tasks []string) string { return "Done: " + strings.Join(tasks, " ") }

// Labels returns those in a call's arguments or in the output of Look.
func Labels(text string) []string { return label.FindAllString(text, -1) }

// Workspace returns the tar archive that a thread starts from.
func Workspace() ([]byte, error) {
	var archive bytes.Buffer
	writer := tar.NewWriter(&archive)
	empty := &fstest.MapFile{Data: []byte("labels:\n"), Mode: 0o644}
	if err := writer.AddFS(fstest.MapFS{"commands": empty, "patches": empty}); err != nil {
		return nil, err
	}
	err := writer.Close()
	return archive.Bytes(), err
}

// A Model does the pieces, looks at the workspace, does again whatever is not there, and answers
// once nothing is missing. So it copes with unknown outcomes and lost work.
type Model struct {
	// Witness is the URL of a server that each command tells of its start, with its label as the path.
	Witness string

	calls atomic.Int64
}

// Respond is a scripted.Server's Respond.
func (m *Model) Respond(r *scripted.Request) scripted.Reply {
	known := recall(r.Input())
	missing := known.missing()
	reply := scripted.Reply{scripted.Delta("Working"), scripted.Delay(thinkingTime), scripted.Text(" on it.")}
	var calls []call
	for _, piece := range missing[:min(len(missing), callsPerStep)] {
		calls = append(calls, m.do(piece))
	}
	if len(calls) == 0 && known.looked {
		return scripted.Reply{scripted.Delay(thinkingTime), scripted.TextIn(3, Answer(known.tasks))}
	} else if len(calls) == 0 {
		calls = []call{{command: Look}}
	}
	if _, inCodeMode := r.Tool("", Exec); inCodeMode {
		return append(reply, scriptOf(calls))
	}
	for _, c := range calls {
		reply = append(reply, c.direct())
	}
	return reply
}

// A call is a command or a patch.
type call struct{ command, patch string }

func (c call) direct() scripted.Part {
	if c.patch != "" {
		return scripted.Patch(c.patch)
	}
	return Command(c.command)
}

// scriptOf makes the calls one after another. It goes on after one that throws, as one with an unknown outcome does.
func scriptOf(calls []call) scripted.Part {
	lines := []string{fmt.Sprintf(`// @exec: {"yield_time_ms": %d}`, 10*yieldMilliseconds)}
	for _, c := range calls {
		made := fmt.Sprintf("await tools.apply_patch(%q)", c.patch)
		if c.patch == "" {
			made = fmt.Sprintf("text((await tools.exec_command({cmd: %q, login: false, yield_time_ms: %d})).output)", c.command, yieldMilliseconds)
		}
		lines = append(lines, "try { "+made+" } catch {}")
	}
	return scripted.CustomCall(Exec, strings.Join(lines, "\n"))
}

func (m *Model) do(piece string) call {
	label := fmt.Sprintf("%s.%d", piece, m.calls.Add(1))
	if strings.HasSuffix(piece, ".b") {
		return call{patch: "*** Begin Patch\n*** Update File: patches\n@@\n labels:\n+" + label + "\n*** End Patch\n"}
	}
	return call{command: fmt.Sprintf("label=%s; curl -fsS %s/$label && echo $label >>commands && sleep %s", label, m.Witness, commandSeconds)}
}

// Command calls a command, and waits for its end through any fault.
func Command(command string) scripted.Part {
	return scripted.Call("exec_command", map[string]any{"cmd": command, "login": false, "yield_time_ms": yieldMilliseconds})
}

// knowledge is what the history has told the model.
type knowledge struct {
	tasks []string
	// done has the pieces that the last look found, and those tried since.
	done map[string]bool
	// looked means that the last call was a look that worked.
	looked bool
}

func recall(history []scripted.Item) knowledge {
	k := knowledge{done: map[string]bool{}}
	for _, item := range history {
		switch {
		case item.Role == "user" && taskName.MatchString(item.Text):
			k.tasks = append(k.tasks, item.Text)
		case item.IsCall():
			k.looked = false
			k.note(item.Arguments)
		case item.IsOutput() && strings.Contains(item.Text, listEnd):
			k.looked = true
			clear(k.done)
			k.note(item.Text)
		}
	}
	return k
}

func (k knowledge) note(text string) {
	for _, match := range label.FindAllStringSubmatch(text, -1) {
		k.done[match[1]] = true
	}
}

func (k knowledge) missing() []string {
	var pieces []string
	for _, task := range k.tasks {
		pieces = append(pieces, task+".a", task+".b", task+".c")
	}
	return slices.DeleteFunc(pieces, func(piece string) bool { return k.done[piece] })
}
