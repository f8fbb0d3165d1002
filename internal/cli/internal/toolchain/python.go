package toolchain

import "path/filepath"

// python sees to virtual environments in the workspace, active or not, and to what pip
// installed for the user.
func (d *detector) python() {
	for _, venv := range []string{d.env["VIRTUAL_ENV"], filepath.Join(d.workspace, ".venv"), filepath.Join(d.workspace, "venv")} {
		if within(venv, d.workspace) {
			d.baseInterpreter(venv)
		}
	}
	base := d.folder("PYTHONUSERBASE", ".local")
	lib := filepath.Join(base, "lib")
	if base != "" && d.visible(filepath.Join(base, "bin")) && hasPrefixed(lib, "python", "site-packages") {
		if d.mount(lib, 0); d.visible(lib) {
			d.env["PYTHONUSERBASE"] = base
		}
	}
}

// baseInterpreter mounts the Python from which a virtual environment was made, if venv is one.
func (d *detector) baseInterpreter(venv string) {
	home := settings(filepath.Join(venv, "pyvenv.cfg"), "=")["home"]
	if home == "" {
		return
	}
	for _, name := range []string{"python", "python3"} {
		for _, path := range []string{linkTarget(filepath.Join(venv, "bin", name)), filepath.Join(home, name)} {
			if isPython(path) {
				d.program(path)
			}
		}
	}
	if versioned := linkTarget(filepath.Join(venv, "bin", "python")); within(versioned, venv) {
		if path := linkTarget(versioned); isPython(path) {
			d.program(path)
		}
	}
}

// isPython reports whether path leads to a program that has a standard library beside it.
func isPython(path string) bool {
	prefix := prefixOf(filepath.Dir(realPath(path)))
	return prefix != "" && (hasPrefixed(prefix+"/lib", "py", "os.py") || hasPrefixed(prefix+"/lib64", "py", "os.py"))
}
