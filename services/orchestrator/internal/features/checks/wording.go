package checks

import (
	"fmt"
	"strings"

	"github.com/spindle/spindle/internal/text"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/extension"
	"github.com/spindle/spindle/services/orchestrator/internal/prompt"
)

// maxShownCommandBytes bounds what the model is shown of each command.
const maxShownCommandBytes = 2000

// lostMachine says nothing of checks, since the one that was cut off may be hidden.
const lostMachine = "Your sandbox was lost just as you answered. See that your work is all there, redo what is missing, and answer again."

var announcement = extension.Fragment{
	Form: extension.Form{Kind: "checks", Role: spindlev1.Role_ROLE_DEVELOPER, Marker: "checks"},
	Render: extension.Plain(func(turn *extension.Turn) string {
		var commands []string
		for _, check := range checksOf(turn, false) {
			commands = append(commands, shown(check))
		}
		if len(commands) == 0 {
			return ""
		}
		return "When you give your final answer, these commands are run in your working folder, and your work counts only if each exits with 0. " +
			"Make them pass by doing the task, never by weakening what they test.\n\n" + strings.Join(commands, "\n\n")
	}),
	Revocation: "The commands that were to be run at your final answer no longer apply.",
}

func shown(check *spindlev1.Check) string {
	command := strings.TrimSpace(check.GetCommand())
	if len(command) > maxShownCommandBytes {
		command = text.Head(command, maxShownCommandBytes) + "…"
	}
	return "$ " + command
}

// handBack words failures for the model, which may answer so many more times.
func handBack(failures []result, answersLeft int32) string {
	var said strings.Builder
	for _, failure := range failures {
		fmt.Fprintf(&said, "%s\n%s\n(It %s.)\n\n", shown(failure.check), strings.TrimRight(failure.run.GetOutput(), "\n"), failure.ending())
	}
	said.WriteString("The task is not done while a check fails. Find the cause, mend it, and answer again. If it cannot be mended, say why.")
	if answersLeft == 1 {
		said.WriteString(" Your next answer is the last that will be checked.")
	}
	return prompt.Enclose("failed_checks", said.String())
}

// summarize words failures for people.
func summarize(failures []result, attempt int32) string {
	var each []string
	for _, failure := range failures {
		kind := "check"
		if failure.run.GetHidden() {
			kind = "hidden check"
		}
		each = append(each, fmt.Sprintf("the %s `%s` %s", kind, failure.run.GetName(), failure.ending()))
	}
	if attempt > 1 {
		return fmt.Sprintf("after %d attempts, %s", attempt, strings.Join(each, ", and "))
	}
	return strings.Join(each, ", and ")
}

// ending completes a sentence about a check that did not pass.
func (r result) ending() string {
	switch {
	case r.run.GetStatus() == timedOut:
		return "timed out after " + timeoutOf(r.check).String()
	case r.run.ExitCode == nil:
		return "could not be started"
	}
	return fmt.Sprintf("exited with code %d", r.run.GetExitCode())
}
