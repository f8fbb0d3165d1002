package toolchain

import (
	"path/filepath"
	"slices"
	"strings"
)

var (
	// installVariables name an install, which is mounted.
	installVariables = []string{"CONDA_PREFIX", "GOROOT", "GRADLE_HOME", "HOMEBREW_PREFIX", "JAVA_HOME", "M2_HOME", "MAVEN_HOME", "VIRTUAL_ENV"}
	// folderVariables are passed on if their folder is there anyway.
	folderVariables = []string{"DOTNET_ROOT", "NVM_BIN"}
	// choiceVariables choose among versions and modes. No variable outside these lists is passed on.
	choiceVariables = []string{"CGO_ENABLED", "CONDA_DEFAULT_ENV", "NODENV_VERSION", "PYENV_VERSION", "RBENV_VERSION", "RUSTUP_TOOLCHAIN"}
)

func (d *detector) variables() {
	for _, name := range slices.Concat(installVariables, folderVariables) {
		dir := filepath.Clean(d.caller[name])
		if !within(dir, d.workspace) {
			dir = realPath(dir)
		}
		if slices.Contains(installVariables, name) && dir != "" && !d.visible(dir) {
			d.install(dir)
		}
		if d.visible(dir) || d.visible(filepath.Join(dir, "bin")) {
			d.env[name] = dir
		}
	}
	for _, name := range choiceVariables {
		d.pass(name, d.caller[name])
	}
}

// pass sets a variable, unless its value is empty or looks as if it held a secret.
func (d *detector) pass(name, value string) {
	if value != "" && !mayHoldSecret(value) {
		d.env[name] = value
	}
}

// mayHoldSecret knows a URL with a user or a query, and a setting such as -X main.apiKey=1.
func mayHoldSecret(value string) bool {
	if strings.Contains(value, "@") || strings.Contains(value, "://") && strings.Contains(value, "?") {
		return true
	}
	value = strings.ToLower(value)
	return strings.Contains(value, "=") && slices.ContainsFunc([]string{"auth", "key", "pass", "secret", "token"},
		func(word string) bool { return strings.Contains(value, word) })
}
