package patching

import (
	"errors"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"github.com/spindle/spindle/internal/script"
	"github.com/spindle/spindle/services/orchestrator/internal/permission"
)

// Mentioned reports whether a text may have a patch in it.
func Mentioned(text string) bool { return strings.Contains(text, beginMarker) }

// InCommand returns the patch of a script that does nothing but hand one to
// apply_patch in a heredoc, perhaps after "cd DIR &&", and nil for any other script.
//
// The patch is taken as written, even from an unquoted heredoc: no model wants
// the $variables in its code expanded. So only what stands around it is parsed.
func InCommand(command, workdir string) (*Patch, error) {
	start, end := strings.Index(command, beginMarker), strings.LastIndex(command, endMarker)
	if start >= 0 && strings.TrimSpace(command[:start]) == "" {
		return nil, errors.New("this is a patch, not a command, and it was not applied: send it with the apply_patch tool")
	}
	if start < 0 || end < start {
		return nil, nil
	}
	end += len(endMarker)
	statement := soleStatement(command[:start] + beginMarker + command[end:])
	if statement == nil {
		return nil, nil
	}
	if both, ok := statement.Cmd.(*syntax.BinaryCmd); ok && both.Op == syntax.AndStmt {
		cd := plainWords(both.X)
		if len(cd) != 2 || cd[0] != "cd" || len(both.X.Redirs) > 0 {
			return nil, nil
		}
		statement, workdir = both.Y, permission.Resolve(workdir, cd[1])
	}
	if !appliesHeredoc(statement) {
		return nil, nil
	}
	return &Patch{Text: command[start:end], Workdir: workdir}, nil
}

func soleStatement(command string) *syntax.Stmt {
	file, err := script.Parse(command)
	if err != nil || len(file.Stmts) != 1 || file.Stmts[0].Background {
		return nil
	}
	return file.Stmts[0]
}

func appliesHeredoc(statement *syntax.Stmt) bool {
	words, redirects := plainWords(statement), statement.Redirs
	return len(words) == 1 && (words[0] == toolName || words[0] == "applypatch") &&
		len(redirects) == 1 && redirects[0].Hdoc != nil && strings.TrimSpace(redirects[0].Hdoc.Lit()) == beginMarker
}

// plainWords returns the words of a simple command, or nil if any needs expanding.
func plainWords(statement *syntax.Stmt) []string {
	if call, ok := statement.Cmd.(*syntax.CallExpr); ok && !statement.Negated {
		if words, plain := script.Words(call); plain {
			return words
		}
	}
	return nil
}
