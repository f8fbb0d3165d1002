package toolchain

const (
	goProxyHost = "proxy.golang.org"
	// defaultGoProxy is what the go command uses when GOPROXY is not set.
	defaultGoProxy = "https://" + goProxyHost + ",direct"
)

// RegistryHosts returns the hosts of the public package registries of Go, npm, PyPI,
// crates.io, Maven and RubyGems, as patterns for an allow-list.
func RegistryHosts() []string {
	return []string{
		goProxyHost, "sum.golang.org",
		"registry.npmjs.org", "registry.yarnpkg.com", "repo.yarnpkg.com",
		"pypi.org", "files.pythonhosted.org",
		"crates.io", "index.crates.io", "static.crates.io",
		"repo.maven.apache.org", "repo1.maven.org", "plugins.gradle.org", "plugins-artifacts.gradle.org",
		"rubygems.org", "index.rubygems.org",
	}
}
