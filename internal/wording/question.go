package wording

import (
	"cmp"
	"strconv"
	"strings"
	"unicode"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// Asks is a question's heading. None of it is a model's.
func Asks(question *spindlev1.Question) string {
	switch command := question.GetCommand(); {
	case command.GetStdin() != "":
		return "Type into this running command?"
	case command.GetRerun():
		return "Run this command again? It has run once already."
	case command != nil:
		return "Run this command?"
	case question.GetPatch() != nil:
		return "Apply this patch to " + Plural(int64(len(question.GetPatch().GetChanges())), "file") + "?"
	case question.GetMcpTool() != nil:
		return "Call this tool of an MCP server?"
	case question.GetMcpElicitation() != nil:
		return "An MCP server has a question."
	case question.GetUserInput() != nil:
		return "The agent has a question."
	case question.GetClientTool() != nil:
		return "The agent has called a client's tool."
	}
	return "Give the agent these permissions?"
}

// Granted lists all that a grant allows.
func Granted(grant *spindlev1.Permissions) (list []string) {
	switch grant.GetSandboxMode() {
	case spindlev1.SandboxMode_SANDBOX_MODE_DANGER_FULL_ACCESS:
		list = append(list, "full access: write the workspace, .git too, and reach any host")
	case spindlev1.SandboxMode_SANDBOX_MODE_WORKSPACE_WRITE:
		list = append(list, "write the workspace")
	}
	for _, host := range grant.GetAllowedHosts() {
		if host == "*" {
			host = "any host"
		}
		list = append(list, "reach "+host)
	}
	for _, path := range grant.GetWritablePaths() {
		list = append(list, "write "+Name(path))
	}
	for _, path := range grant.GetReadablePaths() {
		list = append(list, "read "+Name(path))
	}
	return list
}

// Name quotes a path that could be taken for two, or for another.
func Name(path string) string {
	if quoted := strconv.Quote(path); len(quoted) != len(path)+2 || strings.Contains(path, " ") {
		return quoted
	}
	return path
}

// Visible spells out whatever leaves no mark of its own, such as a zero-width or a no-break space. It keeps line feeds.
func Visible(s string) string {
	var shown strings.Builder
	for _, r := range strings.ReplaceAll(s, "\t", "    ") {
		if r == '\n' || unicode.IsPrint(r) && !unicode.In(r, unicode.Variation_Selector, unicode.Other_Default_Ignorable_Code_Point) {
			shown.WriteRune(r)
		} else {
			shown.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		}
	}
	return shown.String()
}

// Title is what a thread goes by in a list.
func Title(thread *spindlev1.Thread) string {
	return cmp.Or(strings.TrimSpace(thread.GetName()), thread.GetSubAgent().GetPath(), strings.TrimSpace(thread.GetPreview()), "Untitled thread")
}
