// Package surroundings tells the model where it is: its environments, what it
// may do there, and that its last turn was cut short.
package surroundings

import (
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

const abortedNotice = `<turn_aborted>
The user stopped the last turn on purpose. Commands that it was waiting for have been ended, and they and its patches may have had part of their effect. Processes that had returned a session ID may still be running.
</turn_aborted>`

// Register adds the fragments.
func Register(registry *extension.Registry) {
	registry.Fragments = append(registry.Fragments,
		extension.Fragment{Kind: "permissions", Role: spindlev1.Role_ROLE_DEVELOPER, Render: always(permissions)},
		extension.Fragment{Kind: "environment", Role: spindlev1.Role_ROLE_USER, Render: always(environment)},
	)
	registry.TurnEnding = append(registry.TurnEnding, func(_ context.Context, _ *extension.Turn, ending *extension.Ending) {
		if ending.Record.GetStatus() == spindlev1.TurnStatus_TURN_STATUS_INTERRUPTED {
			ending.Parting = append(ending.Parting, &spindlev1.ContextMessage{Kind: "turn_aborted", Role: spindlev1.Role_ROLE_USER, Text: abortedNotice})
		}
	})
}

func always(render func(*extension.Turn) string) func(context.Context, *extension.Turn) (extension.Rendering, error) {
	return func(_ context.Context, turn *extension.Turn) (extension.Rendering, error) {
		return extension.Rendering{Text: render(turn)}, nil
	}
}

func environment(turn *extension.Turn) string {
	var out strings.Builder
	out.WriteString("<environment_context>\n")
	switch environments := turn.Environments; len(environments) {
	case 0:
		out.WriteString("  You have no workspace, and cannot run commands or read files.\n")
	case 1:
		fmt.Fprintf(&out, "  <cwd>%s</cwd>\n  <shell>bash</shell>\n", html.EscapeString(environments[0].GetCwd()))
	default:
		out.WriteString("  <environments>\n")
		for _, e := range environments {
			fmt.Fprintf(&out, "    <environment id=%q><cwd>%s</cwd><shell>bash</shell></environment>\n", e.GetId(), html.EscapeString(e.GetCwd()))
		}
		out.WriteString("  </environments>\n")
	}
	fmt.Fprintf(&out, "  <current_date>%s</current_date>\n  <timezone>UTC</timezone>\n</environment_context>", time.Now().UTC().Format(time.DateOnly))
	return out.String()
}

func permissions(turn *extension.Turn) string {
	if len(turn.Environments) == 0 {
		return ""
	}
	lines := []string{"Commands and patches run in a sandbox. Your home folder and /tmp are private and writable."}
	for _, in := range turn.Sandboxes {
		rules := files(in.Permissions(), in.Environment()) + " " + network(in.Permissions())
		if len(turn.Sandboxes) > 1 {
			rules = "In environment " + in.Environment().GetId() + ": " + rules
		}
		lines = append(lines, rules)
	}
	return "<permissions instructions>\n" + strings.Join(append(lines, escalation(turn)), "\n") + "\n</permissions instructions>"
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
	if paths := granted.GetWritablePaths(); len(paths) > 0 {
		rule += " These paths are writable in any case: " + html.EscapeString(strings.Join(paths, ", ")) + "."
	}
	if paths := granted.GetReadablePaths(); len(paths) > 0 {
		rule += " You may also read: " + html.EscapeString(strings.Join(paths, ", ")) + "."
	}
	return rule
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
