package toolchain

import "path/filepath"

// rust mounts rustup's toolchains, and the crates that cargo has downloaded.
//
// Cargo has one cache and cannot layer another over it. A workspace with a lock file gets the
// caller's, with which it builds offline but cannot fetch. Any other gets a private one.
func (d *detector) rust() {
	if d.lookPath("cargo") == "" {
		return
	}
	if rustup := d.folder("RUSTUP_HOME", ".rustup"); has(rustup, "toolchains") {
		d.mountParts(rustup, "toolchains", "settings.toml", "update-hashes", "downloads", "tmp") // It makes any that it misses.
		if d.visible(filepath.Join(rustup, "toolchains")) {
			d.env["RUSTUP_HOME"] = rustup
		}
	}
	if cargo := d.folder("CARGO_HOME", ".cargo"); has(cargo, "registry/src") && has(d.workspace, "Cargo.lock") {
		d.mountParts(cargo, "registry")
		if d.visible(filepath.Join(cargo, "registry")) {
			d.env["CARGO_HOME"] = cargo
		}
	}
}
