package toolchain

import (
	"cmp"
	"go/version"
	"net/url"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
)

// golang offers the caller's downloaded modules as the first proxy. The go command unpacks
// them into the sandbox's own cache, checks them against go.sum, and asks the next proxy for
// the rest. The checksum database stays on, and is needed only for what go.sum lacks.
func (d *detector) golang() {
	program := d.lookPath("go")
	if program == "" {
		return
	}
	saved := settings(cmp.Or(d.caller["GOENV"], filepath.Join(d.folder("XDG_CONFIG_HOME", ".config"), "go/env")), "=")
	setting := func(name string) string { return cmp.Or(d.caller[name], saved[name]) }
	for _, name := range []string{"GOEXPERIMENT", "GOFLAGS", "GOSUMDB", "GOTOOLCHAIN"} {
		d.pass(name, setting(name))
	}
	// GOPRIVATE itself would send the go command past the downloaded modules.
	d.pass("GONOSUMDB", cmp.Or(setting("GONOSUMDB"), setting("GOPRIVATE")))

	gopath, _, _ := strings.Cut(setting("GOPATH"), ":")
	cache := realPath(cmp.Or(setting("GOMODCACHE"), filepath.Join(cmp.Or(gopath, d.inHome("go")), "pkg/mod")))
	proxies := safeProxies(cmp.Or(setting("GOPROXY"), defaultGoProxy))
	if downloads := filepath.Join(cache, "cache/download"); cache != "" && isDir(downloads) {
		if d.mount(downloads, 0); d.visible(downloads) {
			address := url.URL{Scheme: "file", Path: downloads}
			proxies = strings.ReplaceAll(address.String(), ",", "%2C") + "," + proxies
		}
		d.goToolchain(program, cache, setting("GOTOOLCHAIN"))
	}
	d.env["GOPROXY"] = proxies
}

// safeProxies drops the proxies that need a secret, and those on the host's disk.
func safeProxies(list string) string {
	proxies := strings.FieldsFunc(list, func(r rune) bool { return r == ',' || r == '|' })
	kept := slices.DeleteFunc(slices.Clone(proxies), func(proxy string) bool {
		return mayHoldSecret(proxy) || strings.HasPrefix(proxy, "file:")
	})
	if len(kept) == len(proxies) {
		return list
	}
	return cmp.Or(strings.Join(kept, ","), "off")
}

// goToolchain puts first on the PATH the newer toolchain that the go command has downloaded for
// this workspace. To unpack it again, the command would need the checksum database.
func (d *detector) goToolchain(program, cache, mode string) {
	mode, _, _ = strings.Cut(mode, "+")
	module := settings(filepath.Join(d.workspace, "go.mod"), " ")
	wanted := cmp.Or(firstWord(module["toolchain"]), "go"+firstWord(module["go"]))
	if version.IsValid(mode) {
		wanted = mode
	}
	if wanted == version.Lang(wanted) {
		wanted += ".0"
	}
	installed := firstWord(head(filepath.Join(program, "../../VERSION"), maxShebangBytes))
	if mode == "local" || !version.IsValid(wanted) || strings.Contains(wanted, "/") || version.Compare(wanted, installed) <= 0 {
		return
	}
	root := filepath.Join(cache, "golang.org", "toolchain@v0.0.1-"+wanted+".linux-"+runtime.GOARCH)
	if isProgram(root+"/bin/go") && d.install(root) && d.visible(root) {
		d.path = slices.Insert(d.path, 0, root+"/bin")
		delete(d.env, "GOROOT")
	}
}
