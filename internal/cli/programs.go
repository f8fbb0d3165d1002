package cli

import (
	"errors"
	"os/exec"

	"mvdan.cc/sh/v3/syntax"
)

func findGit() (string, error) {
	for _, name := range []string{"git", "/usr/bin/git"} {
		if path, err := exec.LookPath(name); err == nil {
			return path, nil
		}
	}
	return "", errors.New("git is not installed: run `sudo apt-get install git` (Fedora: `sudo dnf install git`)")
}

// shellWord quotes text for a command that the user may paste.
func shellWord(text string) string {
	quoted, _ := syntax.Quote(text, syntax.LangBash) // It refuses only NUL, which no path or argument has.
	return quoted
}
