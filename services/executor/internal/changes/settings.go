package changes

import (
	"encoding/hex"
	pathpkg "path"
	"slices"
	"strings"
)

// maxSymbolicRefs is how many git itself follows.
const maxSymbolicRefs = 5

// unusualKeys are the starts of the settings with which git's answers depend on more than Inspect reads.
var unusualKeys = []string{
	"include", "url.", "extensions.refstorage", "extensions.worktreeconfig", "attr.",
	"core.worktree", "core.excludesfile", "core.attributesfile",
}

// usualVariables are those of git's that have no bearing on a survey, as their starts.
var usualVariables = []string{
	"GIT_AUTHOR_", "GIT_COMMITTER_", "GIT_EDITOR=", "GIT_PAGER=", "GIT_TERMINAL_PROMPT=", "GIT_SSL_", "GIT_SSH", "GIT_ASKPASS=",
	"GIT_CONFIG_SYSTEM=/etc/gitconfig",
}

// settings are what matters here of git's configuration.
type settings struct {
	// text is all that was read.
	text    string
	remotes map[string]string
	// unusual means that only git can say what they amount to.
	unusual bool
}

// userSettings reads what an environment and its home add to every repository's.
func userSettings(env []string) (s settings) {
	for _, variable := range env {
		if home, ok := strings.CutPrefix(variable, "HOME="); ok {
			s.read(home + "/.gitconfig")
			s.unusual = s.unusual || statPath(home+"/.config/git") != stamp{}
		} else if hasAnyPrefix(variable, "GIT_", "XDG_CONFIG_HOME=") && !hasAnyPrefix(variable, usualVariables...) {
			s.unusual = true
		}
	}
	return s
}

func hasAnyPrefix(text string, prefixes ...string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(text, prefix) })
}

// read takes in a file of the plain form that git writes. Any other form is unusual.
func (s *settings) read(path string) {
	text, section := readSetting(path), ""
	s.text += text + "\x00"
	for line := range strings.Lines(strings.TrimPrefix(text, "\uFEFF")) {
		switch line = strings.TrimSpace(line); {
		case line == "" || line[0] == '#' || line[0] == ';':
		case line[0] == '[':
			name, subsection, _ := strings.Cut(strings.TrimSuffix(line[1:], "]"), " ")
			section = strings.ToLower(name) + "."
			if subsection != "" {
				section += strings.Trim(subsection, `" `) + "."
			}
			s.unusual = s.unusual || strings.IndexByte(line, ']') != len(line)-1 || strings.Contains(line, `\`)
		default:
			name, value, _ := strings.Cut(line, "=")
			s.set(section+strings.ToLower(strings.TrimSpace(name)), strings.TrimSpace(value))
		}
	}
}

func (s *settings) set(key, value string) {
	remote, isRemote := strings.CutPrefix(key, "remote.")
	remote, isURL := strings.CutSuffix(remote, ".url")
	switch {
	case hasAnyPrefix(key, unusualKeys...), strings.HasSuffix(value, `\`),
		hasAnyPrefix(key, "core.bare", "core.ignorecase", "core.sparsecheckout") && value != "false",
		isRemote && isURL && (value == "" || strings.ContainsAny(value, `"\#;`)):
		s.unusual = true
	case isRemote && isURL && s.remotes[remote] == "": // Git fetches from the first.
		if s.remotes == nil {
			s.remotes = map[string]string{}
		}
		s.remotes[remote] = value
	}
}

// head returns the commit that HEAD names, or nothing on a branch that has none.
func (r *repository) head() string {
	value := readSetting(pathpkg.Join(r.gitDir, "HEAD"))
	for range maxSymbolicRefs {
		name, symbolic := strings.CutPrefix(value, "ref: ")
		if !symbolic {
			break
		}
		if value = readSetting(pathpkg.Join(r.commonDir, name)); value == "" {
			value = r.packedRef(name)
		}
	}
	if id, err := hex.DecodeString(value); err != nil || len(id) != r.idBytes {
		return ""
	}
	return value
}

func (r *repository) packedRef(name string) string {
	refs, _, _ := readText(pathpkg.Join(r.commonDir, "packed-refs"))
	if before, _, found := strings.Cut(refs, " "+name+"\n"); found {
		return before[strings.LastIndexByte(before, '\n')+1:]
	}
	return ""
}
