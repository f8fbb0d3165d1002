package script

import (
	"path"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

const (
	// maxQuoting bounds how often a script can be a string within a script.
	maxQuoting = 8
	// maxWrapperWords bounds how far behind a wrapper its command is looked for.
	maxWrapperWords = 32
)

var (
	// wrappers run a command that follows their own options.
	wrappers = []string{"sudo", "doas", "env", "command", "builtin", "exec", "nohup", "nice", "setsid", "stdbuf", "time", "timeout", "xargs"}
	shells   = []string{"sh", "bash", "zsh", "dash", "ksh"}
)

// A Command is a program and its arguments.
type Command []Word

// Program returns the program's name, without its folder.
func (c Command) Program() string { return path.Base(c[0].Text) }

// Texts returns the text of each word.
func (c Command) Texts() []string {
	texts := make([]string, len(c))
	for i, word := range c {
		texts[i] = word.Text
	}
	return texts
}

// Commands returns all that a script may run: in any branch, loop or substitution, behind a wrapper such
// as env, and in a script that it gives to a shell. It cannot see into files, nor into other programs.
func Commands(script string) ([]Command, error) {
	f := finder{budget: maxQuoting * maxBytes}
	f.inScript(script, maxQuoting)
	return f.found, f.err
}

type finder struct {
	found []Command
	// budget is how many more bytes may be parsed.
	budget int
	err    error
}

func (f *finder) inScript(script string, quoting int) {
	if f.budget -= len(script); f.err == nil && (quoting < 0 || f.budget < 0) {
		f.err = errTooDeep
	}
	var file *syntax.File
	if f.err == nil {
		file, f.err = Parse(script)
	}
	if f.err != nil {
		return
	}
	syntax.Walk(file, func(node syntax.Node) bool {
		if statement, ok := node.(*syntax.Stmt); ok {
			f.inStatement(statement, quoting)
		}
		return f.err == nil
	})
}

func (f *finder) inStatement(statement *syntax.Stmt, quoting int) {
	call, _ := statement.Cmd.(*syntax.CallExpr)
	if call == nil || len(call.Args) == 0 {
		return
	}
	whole := make(Command, len(call.Args))
	for i, arg := range call.Args {
		whole[i] = wordOf(arg)
	}
	for _, command := range unwrap(whole) {
		f.found = append(f.found, command)
		for _, inner := range scriptsOf(command, statement.Redirs) {
			f.inScript(inner, quoting-1)
		}
	}
}

// unwrap returns a command and those that it may run. A wrapper's options are not known, so its command could start at any word.
func unwrap(whole Command) []Command {
	commands, program := []Command{whole}, whole.Program()
	onlyLooksUp := program == "command" && len(whole) > 1 && strings.EqualFold(whole[1].Text, "-v")
	if program == "xargs" { // It adds words that it reads.
		whole = append(whole, Word{Text: unknown})
	}
	wraps := slices.Contains(wrappers, program) && !onlyLooksUp
	for i, tried := 1, 0; i < len(whole) && tried < maxWrapperWords; i++ {
		isSetting := strings.HasPrefix(whole[i].Text, "-") || strings.Contains(whole[i].Text, "=")
		if wraps && !isSetting || program == "find" && slices.Contains([]string{"-exec", "-execdir", "-ok", "-okdir"}, whole[i-1].Text) {
			commands, tried = append(commands, whole[i:]), tried+1
		}
	}
	return commands
}

// scriptsOf returns those that a command would have a shell run.
func scriptsOf(command Command, redirections []*syntax.Redirect) (scripts []string) {
	program := command.Program()
	if program != "eval" && program != "trap" && program != "env" && !slices.Contains(shells, program) {
		return nil
	}
	args := command[1:].Texts()
	operand := func(args []string) []string {
		at := slices.IndexFunc(args, func(arg string) bool { return !strings.HasPrefix(arg, "-") })
		return args[max(at, 0) : at+1]
	}
	switch flag := slices.IndexFunc(args, func(arg string) bool { return hasShortFlag(arg, "c") }); {
	case program == "eval":
		return []string{strings.Join(args, " ")}
	case program == "env":
		if split := slices.Index(args, "-S"); split >= 0 {
			return []string{strings.Join(args[split+1:], " ")}
		}
		return nil
	case program == "trap":
		return operand(args)
	case flag >= 0:
		return operand(args[flag:])
	}
	for _, redirection := range redirections {
		if redirection.Hdoc != nil {
			scripts = append(scripts, wordOf(&syntax.Word{Parts: []syntax.WordPart{&syntax.DblQuoted{Parts: redirection.Hdoc.Parts}}}).Text)
		} else if redirection.Op == syntax.WordHdoc {
			scripts = append(scripts, wordOf(redirection.Word).Text)
		}
	}
	return scripts
}

func hasShortFlag(arg, letter string) bool {
	return strings.HasPrefix(arg, "-") && !strings.HasPrefix(arg, "--") && strings.Contains(arg, letter)
}

// ForcesRemoval reports whether a script runs rm with -f, or mentions rm and
// cannot be read. It guards against accidents: the sandbox is what stops intent.
func ForcesRemoval(script string) bool {
	if !strings.Contains(script, "rm ") {
		return false
	}
	commands, err := Commands(script)
	return err != nil || slices.ContainsFunc(commands, func(command Command) bool {
		return command.Program() == "rm" && hasForce(command[1:])
	})
}

func hasForce(args []Word) bool {
	for _, arg := range args {
		switch {
		case arg.Text == "--":
			return false
		case arg.Text == "--force", hasShortFlag(arg.Text, "f"):
			return true
		}
	}
	return false
}
