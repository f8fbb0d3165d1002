// Package toolchain finds the caller's own compilers and interpreters, so that a sandbox can use them.
//
// A sandbox sees /usr, the workspace and an empty home. Detect adds, read-only, the installs
// behind the caller's PATH. Tools keep their caches under the sandbox's home, as they do
// by default. Detect reads a few files and starts no program.
//
// A model may have written the workspace, so nothing in it can lead to a mount, except by
// choosing among the toolchains that are installed.
package toolchain

import (
	"path/filepath"
	"slices"
	"strings"
)

// A Setup is what a sandbox needs in order to run the caller's tools.
type Setup struct {
	// Mounts are files and folders to bind read-only, each at the path given, even if on the
	// host that path leads through a link. None lies inside another.
	Mounts []string
	// Env always has PATH.
	Env map[string]string
	// Skipped has the PATH entries that exist but were left out, as unsafe or as too many.
	Skipped []string
}

// standardPath is appended to the caller's PATH.
var standardPath = []string{"/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin"}

type detector struct {
	view
	caller map[string]string
	env    map[string]string
	// path is the sandbox's PATH so far.
	path    []string
	skipped []string
	// seen has the installs and programs that have been dealt with.
	seen map[string]bool
}

// Detect returns the setup for a caller with the variables in environ. The workspace is at its
// real path, or empty if there is none, and sandboxHome is where the sandbox has its own home.
func Detect(environ []string, workspace, sandboxHome string) Setup {
	d := &detector{caller: map[string]string{}, env: map[string]string{}, seen: map[string]bool{}}
	for _, pair := range environ {
		name, value, _ := strings.Cut(pair, "=")
		d.caller[name] = value
	}
	d.view = newView(d.caller["HOME"], workspace, sandboxHome)
	for _, entry := range filepath.SplitList(d.caller["PATH"]) {
		if filepath.IsAbs(entry) {
			d.pathEntry(filepath.Clean(entry))
		}
	}
	for _, dir := range standardPath {
		if isDir(dir) {
			d.appendPath(dir)
		}
	}
	d.variables()
	d.python()
	d.golang()
	d.rust()
	d.env["PATH"] = strings.Join(d.path, ":")
	slices.Sort(d.mounts)
	return Setup{Mounts: d.mounts, Env: d.env, Skipped: d.skipped}
}

func (d *detector) pathEntry(entry string) {
	if within(entry, d.workspace) {
		d.appendPath(entry)
		return
	}
	dir := realPath(entry)
	if !isDir(dir) || isForeign(dir) || d.replaceShims(dir) {
		return
	}
	if isSystem(dir) && isSystem(entry) {
		d.appendPath(entry)
		d.localLinks(dir)
		return
	}
	d.manager(dir)
	d.programFolder(dir)
	if d.visible(dir) {
		d.appendPath(dir)
	} else {
		d.skipped = append(d.skipped, entry)
	}
}

// isForeign knows folders whose programs cannot start in a sandbox: snaps, and Windows' under WSL.
func isForeign(dir string) bool {
	windows, _ := filepath.Match("/mnt/[a-z]/", dir[:min(len(dir), len("/mnt/c/"))])
	return dir == "/snap/bin" || windows && isDir("/mnt/wsl")
}

func (d *detector) appendPath(dir string) {
	if !slices.Contains(d.path, dir) && !strings.Contains(dir, ":") {
		d.path = append(d.path, dir)
	}
}

// lookPath returns the real path of the program that the sandbox's PATH gives, or nothing.
func (d *detector) lookPath(name string) string {
	for _, dir := range d.path {
		if path := filepath.Join(dir, name); isProgram(path) {
			return realPath(path)
		}
	}
	return ""
}

// folder returns the real path of the folder that a variable names, or else of one in the home.
func (d *detector) folder(variable, inHome string) string {
	if dir := d.caller[variable]; filepath.IsAbs(dir) {
		return realPath(dir)
	}
	return realPath(d.inHome(inHome))
}
