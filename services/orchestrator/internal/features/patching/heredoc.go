package patching

import (
	"errors"
	"path"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// maxWrapperBytes bounds the shell text around a patch, and so the depth of its parser.
const maxWrapperBytes = 8 << 10

// InCommand returns the patch of a script that does nothing but hand one to
// apply_patch in a heredoc, perhaps after "cd DIR &&", and nil for any other script.
//
// The patch is taken as written, even from an unquoted heredoc: no model wants
// the $variables in its code expanded. So only what stands around it is parsed.
func InCommand(script, workdir string) (*Patch, error) {
	start, end := strings.Index(script, beginMarker), strings.LastIndex(script, endMarker)
	if start >= 0 && strings.TrimSpace(script[:start]) == "" {
		return nil, errors.New("this is a patch, not a command, and it was not applied: send it with the apply_patch tool")
	}
	if start < 0 || end < start || len(script)-(end-start) > maxWrapperBytes {
		return nil, nil
	}
	end += len(endMarker)
	statement := soleStatement(script[:start] + beginMarker + script[end:])
	if statement == nil {
		return nil, nil
	}
	if both, ok := statement.Cmd.(*syntax.BinaryCmd); ok && both.Op == syntax.AndStmt {
		cd := plainWords(both.X)
		if len(cd) != 2 || cd[0] != "cd" || len(both.X.Redirs) > 0 {
			return nil, nil
		}
		if statement = both.Y; path.IsAbs(cd[1]) {
			workdir = cd[1]
		} else {
			workdir = path.Join(workdir, cd[1])
		}
	}
	if !appliesHeredoc(statement) {
		return nil, nil
	}
	return &Patch{Text: script[start:end], Workdir: workdir}, nil
}

func soleStatement(script string) *syntax.Stmt {
	file, err := syntax.NewParser().Parse(strings.NewReader(script), "")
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
func plainWords(statement *syntax.Stmt) (words []string) {
	call, ok := statement.Cmd.(*syntax.CallExpr)
	if !ok || len(call.Assigns) > 0 || statement.Negated {
		return nil
	}
	for _, word := range call.Args {
		var literal strings.Builder
		if !writeLiteral(&literal, word.Parts) {
			return nil
		}
		words = append(words, literal.String())
	}
	return words
}

func writeLiteral(out *strings.Builder, parts []syntax.WordPart) (plain bool) {
	for _, part := range parts {
		switch part := part.(type) {
		case *syntax.Lit:
			out.WriteString(part.Value)
			plain = !strings.Contains(part.Value, `\`) && !strings.HasPrefix(part.Value, "~")
		case *syntax.SglQuoted:
			out.WriteString(part.Value)
			plain = !part.Dollar
		case *syntax.DblQuoted:
			plain = writeLiteral(out, part.Parts)
		default:
			plain = false
		}
		if !plain {
			return false
		}
	}
	return true
}
