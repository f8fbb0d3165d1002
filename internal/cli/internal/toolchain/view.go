package toolchain

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// maxMounts leaves room for the user's own among the 64 that an environment may have.
const maxMounts = 56

var (
	// systemFolders are in every sandbox.
	systemFolders = []string{"/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64"}
	// sandboxFolders are the sandbox's own, so nothing in them is mounted.
	sandboxFolders = []string{"/etc", "/proc", "/sys", "/dev"}
	// sharedFolders hold many programs' data. Only things inside them are mounted.
	sharedFolders       = []string{"/opt", "/root", "/run/user", "/tmp", "/var/lib", "/var/tmp", "/srv", "/mnt", "/media", "/nix"}
	sharedFoldersInHome = []string{".cache", ".config", ".local/share", ".local/state", "Desktop", "Documents", "Downloads"}

	// credentialNames are never mounted, alone or within a folder that is.
	credentialNames = []string{
		".aws", ".azure", ".condarc", ".docker", ".env", ".envrc", ".gemrc", ".git", ".git-credentials", ".gitconfig",
		".gnupg", ".kube", ".mambarc", ".netrc", ".npmrc", ".pypirc", ".ssh", ".yarnrc", ".yarnrc.yml",
		"auth.json", "condarc", "condarc.d", "credentials", "credentials.json", "credentials.toml", "gemrc",
		"gradle.properties", "npmrc", "pip.conf", "settings.xml", "uv.toml",
	}
)

func isCredential(name string) bool {
	return slices.Contains(credentialNames, name) || strings.HasPrefix(name, ".env.")
}

func isSystem(path string) bool { return withinAny(path, systemFolders) }

// A view is what the sandbox will see of the host. All mounts are made through it.
type view struct {
	home, workspace string
	// unmountable paths may not be mounted, and neither may any folder above them.
	unmountable []string
	mounts      []string
}

func newView(home, workspace, sandboxHome string) view {
	// No workspace is one in which nothing can be found, and never the current folder.
	v := view{home: realPath(home), workspace: filepath.Clean(cmp.Or(workspace, os.DevNull))}
	v.unmountable = append([]string{v.workspace, sandboxHome, v.home}, sharedFolders...)
	for _, dir := range sharedFoldersInHome {
		v.unmountable = append(v.unmountable, v.inHome(dir), realPath(v.inHome(dir)))
	}
	return v
}

// inHome returns nothing if the caller has no home.
func (v *view) inHome(path string) string {
	if v.home == "" {
		return ""
	}
	return filepath.Join(v.home, path)
}

func (v *view) visible(path string) bool {
	return isSystem(path) || within(path, v.workspace) || withinAny(path, v.mounts)
}

// mayMount judges a real path.
func (v *view) mayMount(path string) bool {
	return path != "" && path != "/home" && filepath.Dir(path) != "/home" && !withinAny(path, sandboxFolders) &&
		!slices.ContainsFunc(v.unmountable, func(kept string) bool { return within(kept, path) }) &&
		!slices.ContainsFunc(strings.Split(path, "/"), isCredential)
}

// mount makes a file or a folder visible at path, less its credentials. These are looked for
// in the folder and its settings, and as far down as depth, where a manager keeps its installs.
func (v *view) mount(path string, depth int) {
	resolved := realPath(path)
	if within(path, v.workspace) || within(resolved, v.workspace) || !v.mayMount(resolved) {
		return
	}
	if resolved == path && v.visible(path) {
		return
	}
	parts := safeParts(resolved, depth)
	for _, name := range spellings(path) {
		for _, part := range parts {
			v.add(name + part[len(resolved):])
		}
	}
}

func (v *view) add(path string) {
	if v.visible(path) || withinAny(path, sandboxFolders) || within(v.workspace, path) {
		return
	}
	v.mounts = slices.DeleteFunc(v.mounts, func(inner string) bool { return within(inner, path) })
	if len(v.mounts) < maxMounts {
		v.mounts = append(v.mounts, path)
	}
}

// spellings returns path, and what it becomes as each link in it is followed. Scripts and
// links may use any of them.
func spellings(path string) []string {
	const maxLinks = 40
	names := []string{path}
	for end := 1; end <= len(path) && len(names) < maxLinks; end++ {
		if end < len(path) && path[end] != '/' {
			continue
		}
		if target := linkTarget(path[:end]); target != "" {
			path, end = filepath.Join(target, path[end:]), 0
			names = append(names, path)
		}
	}
	return names
}

// safeParts returns path if it holds no credentials, and otherwise the rest of what it holds.
func safeParts(path string, depth int) []string {
	entries, _ := os.ReadDir(path)
	var parts, links []string
	whole := true
	for _, e := range entries {
		child := filepath.Join(path, e.Name())
		below := depthBelow(e.Name(), depth)
		switch {
		case isCredential(e.Name()):
			whole = false
		case e.Type()&os.ModeSymlink != 0:
			links = append(links, child)
		case e.IsDir() && below >= 0:
			inner := safeParts(child, below)
			whole = whole && slices.Equal(inner, []string{child})
			parts = append(parts, inner...)
		case e.IsDir() || e.Type().IsRegular() && !isReadingMatter(e.Name()):
			parts = append(parts, child)
		}
	}
	if whole {
		return []string{path}
	}
	// A link that is mounted brings its target, so it must lead to what is safe anyway.
	return append(parts, slices.DeleteFunc(links, func(link string) bool { return !withinAny(realPath(link), parts) })...)
}

func depthBelow(name string, depth int) int {
	switch name {
	case "etc", "conf":
		return 0
	case "envs":
		return 1
	}
	return depth - 1
}

// isReadingMatter knows files that are not worth a mount of their own.
func isReadingMatter(name string) bool {
	return strings.HasSuffix(name, ".md") || strings.HasPrefix(name, "LICENSE") || strings.HasPrefix(name, "README")
}
