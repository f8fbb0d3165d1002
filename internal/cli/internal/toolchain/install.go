package toolchain

import (
	"os"
	"path/filepath"
	"strings"
)

const (
	nixStore = "/nix/store"
	// maxPrograms is how many programs of one folder are followed to what they need.
	maxPrograms = 1024
	// maxShebangBytes is how much of a script Linux reads for its interpreter.
	maxShebangBytes = 256
)

// standardParts are what is mounted of a prefix that also holds other things: a checkout, or Homebrew.
var standardParts = []string{
	"bin", "sbin", "lib", "lib64", "libexec", "include", "share",
	"Cellar", "opt", "etc/ca-certificates", "etc/openssl@3",
}

// programFolder mounts a folder of the PATH with all that its programs need.
func (d *detector) programFolder(dir string) {
	if prefix := prefixOf(dir); prefix != "" && d.install(prefix) {
		return
	}
	if d.mount(dir, 0); d.visible(dir) && !within(dir, d.workspace) {
		d.followPrograms(dir, func(os.DirEntry) bool { return true })
	}
}

// localLinks follows the links by which an administrator puts tools from elsewhere on the PATH.
func (d *detector) localLinks(dir string) {
	if dir == "/usr/local/bin" {
		d.followPrograms(dir, func(e os.DirEntry) bool { return e.Type()&os.ModeSymlink != 0 })
	}
}

func (d *detector) followPrograms(dir string, wanted func(os.DirEntry) bool) {
	entries, _ := os.ReadDir(dir)
	for _, e := range entries[:min(len(entries), maxPrograms)] {
		if wanted(e) {
			d.program(filepath.Join(dir, e.Name()))
		}
	}
}

// prefixOf returns the folder above a bin folder, or nothing.
func prefixOf(dir string) string {
	if name := filepath.Base(dir); name != "bin" && name != "sbin" {
		return ""
	}
	return filepath.Dir(dir)
}

// install mounts prefix if a tool is installed there, and reports whether one is.
func (d *detector) install(prefix string) bool {
	if installed, seen := d.seen[prefix]; seen {
		return installed
	}
	resolved := realPath(prefix)
	installed := within(resolved, nixStore) || d.mayMount(resolved) && has(prefix, "lib", "lib64", "libexec", "pyvenv.cfg", "conda-meta", "pkg/tool")
	d.seen[prefix] = installed
	switch {
	case !installed:
	case within(resolved, nixStore): // Its packages name one another, and it is public by design.
		d.add(nixStore)
	case has(prefix, ".git", "Cellar"):
		for _, part := range standardParts {
			d.mount(filepath.Join(prefix, part), 0)
		}
	default:
		d.mount(prefix, 0)
		d.baseInterpreter(prefix)
	}
	return installed
}

// program makes a program runnable at path: each link on the way, its install and its interpreter.
func (d *detector) program(path string) {
	if _, seen := d.seen[path]; seen || within(path, d.workspace) || !isProgram(path) {
		return
	}
	d.seen[path] = false
	target := linkTarget(path)
	if !isSystem(path) || !isSystem(realPath(filepath.Dir(path))) {
		d.surroundings(path)
	}
	if target != "" {
		d.program(target)
	} else if line, ok := strings.CutPrefix(head(path, maxShebangBytes), "#!"); ok {
		d.program(interpreter(line))
	}
}

// interpreter reads a script's first line, or the second where a Python installer has put a
// path that was too long for the first.
func interpreter(script string) string {
	if _, rest, ok := strings.Cut(script, "\n'''exec' "); ok {
		script = rest
	}
	if path := strings.Trim(firstWord(script), `"'`); filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return ""
}

// surroundings mounts the least that is likely to hold all of a program.
func (d *detector) surroundings(path string) {
	if before, _, ok := strings.Cut(path, "/node_modules/"); ok {
		d.mount(before+"/node_modules", 0)
	} else if prefix := prefixOf(filepath.Dir(path)); prefix != "" {
		d.install(prefix)
	}
	if within(realPath(path), nixStore) {
		d.add(nixStore)
	}
	if !d.visible(path) {
		d.mount(path, 0)
	}
}
