// Package surroundings tells the model where it is: its environments, what it
// may do there, and that its last turn was cut short.
package surroundings

import (
	"cmp"
	"context"
	"fmt"
	"html"
	"slices"
	"strings"
	"time"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/approval"
	"github.com/spindle/spindle/services/orchestrator/internal/extension"
)

const (
	developer = spindlev1.Role_ROLE_DEVELOPER
	user      = spindlev1.Role_ROLE_USER

	abortedNotice = "The user stopped the last turn on purpose. Commands that it was waiting for have been ended, " +
		"and they and its patches may have had part of their effect. Processes that had returned a session ID may still be running."
)

var aborted = extension.Form{Kind: "turn_aborted", Role: user, Marker: "turn_aborted", StandsAlone: true}

// RegisterRules adds what the model may do.
func RegisterRules(registry *extension.Registry) {
	registry.Fragments = append(registry.Fragments, extension.Fragment{
		Form: extension.Form{Kind: "permissions", Role: developer, Marker: "permissions instructions"}, Render: extension.Plain(permissions),
	})
}

// RegisterPlace adds where and when the model is.
func RegisterPlace(registry *extension.Registry) {
	registry.Fragments = append(registry.Fragments,
		extension.Fragment{Form: extension.Form{Kind: "environment", Role: user, Marker: "environment_context"}, Render: extension.Plain(environment)},
		extension.Fragment{Form: extension.Form{Kind: "time", Role: user, Marker: "current_time"}, Render: extension.Plain(date)},
	)
	registry.TurnEnding = append(registry.TurnEnding, func(_ context.Context, _ *extension.Turn, ending *extension.Ending) {
		if ending.Record.GetStatus() == spindlev1.TurnStatus_TURN_STATUS_INTERRUPTED {
			ending.Parting = append(ending.Parting, aborted.Message(abortedNotice))
		}
	})
}

func environment(turn *extension.Turn) string {
	switch len(turn.Sandboxes) {
	case 0:
		return "  You have no workspace, and cannot run commands or read files."
	case 1:
		e := turn.Sandboxes[0].Environment()
		return fmt.Sprintf("  <cwd>%s</cwd>\n  <shell>%s</shell>", html.EscapeString(e.GetCwd()), shell(e))
	}
	lines := []string{"  <environments>"}
	for _, in := range turn.Sandboxes {
		e := in.Environment()
		lines = append(lines, fmt.Sprintf("    <environment id=%q><cwd>%s</cwd><shell>%s</shell></environment>", e.GetId(), html.EscapeString(e.GetCwd()), shell(e)))
	}
	return strings.Join(append(lines, "  </environments>"), "\n")
}

func shell(e *spindlev1.Environment) string { return cmp.Or(e.GetSystem().GetShell(), "bash") }

// date changes once a day, so that it costs the history little.
func date(turn *extension.Turn) string {
	now := turn.Now()
	return fmt.Sprintf("  <current_date>%s</current_date>\n  <timezone>%s</timezone>", now.Format(time.DateOnly), html.EscapeString(now.Location().String()))
}

func permissions(turn *extension.Turn) string {
	if len(turn.Environments) == 0 {
		return ""
	}
	lines := []string{"Commands and patches run in a sandbox. Your home folder and /tmp are private and writable."}
	for _, in := range turn.Sandboxes {
		rules := files(in.Permissions(), in.Environment()) + " " + network(in.Permissions()) + listed("These hosts are refused in any case", in.Permissions().GetDeniedHosts())
		if len(turn.Sandboxes) > 1 {
			rules = "In environment " + in.Environment().GetId() + ": " + rules
		}
		lines = append(lines, rules)
	}
	return strings.Join(append(lines, escalation(turn)), "\n")
}

func escalation(turn *extension.Turn) string {
	advice := "Nobody can approve a command that needs more, so leave sandbox_permissions out. If a limit blocks the task, do what you can and say what was blocked."
	if approval.MayAsk(turn) {
		advice = "If a command needs more, the user can approve it. Ask for the least that will do: set sandbox_permissions to with_additional_permissions and name the paths or the network, " +
			"or else to require_escalated, and say why in justification. An approval holds for that command alone, which does not see the processes of others."
	}
	if approval.AlwaysAsks(turn) {
		advice += " The user is asked about every command and patch."
	}
	if approval.MayRequestPermissions(turn) {
		advice += " To get permissions for many commands at once, call request_permissions."
	}
	return advice
}

func files(granted *spindlev1.Permissions, environment *spindlev1.Environment) string {
	rule := "You may change the workspace."
	switch granted.GetSandboxMode() {
	case spindlev1.SandboxMode_SANDBOX_MODE_READ_ONLY:
		rule = "The workspace is read-only."
	case spindlev1.SandboxMode_SANDBOX_MODE_DANGER_FULL_ACCESS:
	default:
		if environment.GetSpec().GetBound() != nil {
			rule += fmt.Sprintf(" In %s, the folders .git, .codex and .agents are read-only.", html.EscapeString(environment.GetRoot()))
		}
	}
	if granted.GetSandboxMode() == spindlev1.SandboxMode_SANDBOX_MODE_WORKSPACE_WRITE {
		rule += listed("These are read-only", granted.GetReadOnlyPaths())
	}
	return rule + listed("These paths are writable in any case", granted.GetWritablePaths()) + listed("You may also read", granted.GetReadablePaths()) +
		listed("These can be neither read nor written, and no approval changes that", granted.GetDeniedPaths())
}

// listed returns a sentence to append, or nothing for an empty list.
func listed(heading string, list []string) string {
	if len(list) == 0 {
		return ""
	}
	return " " + heading + ": " + html.EscapeString(strings.Join(list, ", ")) + "."
}

func network(granted *spindlev1.Permissions) string {
	switch hosts := granted.GetAllowedHosts(); {
	case granted.GetSandboxMode() == spindlev1.SandboxMode_SANDBOX_MODE_DANGER_FULL_ACCESS || slices.Contains(hosts, "*"):
		return "Public hosts can be reached through the HTTP proxy that your environment names."
	case len(hosts) > 0:
		return "Only these hosts can be reached, through the HTTP proxy that your environment names: " + strings.Join(hosts, ", ") + "."
	default:
		return "There is no network, apart from servers that you start on localhost."
	}
}
