package egress

import (
	"errors"
	"fmt"
	"html"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/spindle/spindle/internal/outbound"
)

const (
	// Cargo takes a mirror only from a file, which it looks for in each folder above its own.
	cargoFile = "cargo.toml"
	cargoPath = "/.cargo/config.toml"
	mavenFile = "maven.xml"
	// otherKind sets nothing, and may be given many times. It is for a host to which a mirror redirects.
	otherKind = "other"
)

// mirrors are the operator's package mirrors, as a sandbox sees them.
type mirrors struct {
	hosts []string
	env   map[string]string
	files map[string][]byte
}

// mirrorKinds point each kind's programs at an address, which has no slash at its end.
var mirrorKinds = map[string]func(m *mirrors, address *url.URL){
	"go": func(m *mirrors, address *url.URL) { m.set(address.String(), "GOPROXY") },
	"npm": func(m *mirrors, address *url.URL) {
		m.set(address.String()+"/", "npm_config_registry")
		m.set(address.String(), "YARN_REGISTRY", "YARN_NPM_REGISTRY_SERVER", "COREPACK_NPM_REGISTRY")
	},
	"pip": func(m *mirrors, address *url.URL) {
		m.set(address.String(), "PIP_INDEX_URL", "UV_DEFAULT_INDEX")
		if address.Scheme == "http" {
			m.set(address.Host, "PIP_TRUSTED_HOST")
		}
	},
	"cargo": func(m *mirrors, address *url.URL) {
		m.files[cargoFile] = fmt.Appendf(nil, "[source.crates-io]\nreplace-with = \"mirror\"\n\n[source.mirror]\nregistry = %q\n", "sparse+"+address.String()+"/")
	},
	"maven": func(m *mirrors, address *url.URL) {
		m.set("--global-settings "+Dir+"/"+mavenFile, "MAVEN_ARGS")
		m.files[mavenFile] = fmt.Appendf(nil, `<settings>
  <mirrors><mirror><id>mirror</id><mirrorOf>central</mirrorOf><url>%s</url></mirror></mirrors>
  <proxies><proxy><id>sandbox</id><protocol>%s</protocol><host>127.0.0.1</host><port>%d</port></proxy></proxies>
</settings>
`, html.EscapeString(address.String()), address.Scheme, Port)
	},
	"bundler": func(m *mirrors, address *url.URL) { m.set(address.String(), "BUNDLE_MIRROR__ALL") },
	"conda": func(m *mirrors, address *url.URL) {
		m.set(address.String(), "CONDA_CHANNEL_ALIAS", "MAMBA_CHANNEL_ALIAS")
	},
	otherKind: func(*mirrors, *url.URL) {},
}

func (m *mirrors) set(value string, names ...string) {
	for _, name := range names {
		m.env[name] = value
	}
}

// CheckMirrors says what is wrong with a list that is meant for Config.
func CheckMirrors(entries []string) error {
	_, err := parseMirrors(entries)
	return err
}

func parseMirrors(entries []string) (*mirrors, error) {
	m, seen := &mirrors{env: map[string]string{}, files: map[string][]byte{}}, map[string]bool{}
	for i, entry := range entries {
		kind, raw, _ := strings.Cut(entry, "=")
		configure := mirrorKinds[kind]
		if configure == nil { // The entry is not quoted, since it may have a password.
			return nil, fmt.Errorf("mirror %d must be KIND=URL, where KIND is one of %s", i+1, strings.Join(slices.Sorted(maps.Keys(mirrorKinds)), ", "))
		}
		if seen[kind] && kind != otherKind {
			return nil, fmt.Errorf("there are two mirrors for %s", kind)
		}
		address, t, err := parseMirror(raw)
		if err != nil {
			return nil, fmt.Errorf("the mirror for %s: %w", kind, err)
		}
		seen[kind], m.hosts = true, append(m.hosts, t.String())
		configure(m, address)
	}
	return m, nil
}

func parseMirror(raw string) (*url.URL, outbound.Target, error) {
	address, err := url.Parse(strings.TrimRight(raw, "/"))
	if err != nil || address.User != nil || address.RawQuery != "" || address.Fragment != "" {
		return nil, outbound.Target{}, errors.New("give a URL with no password or query, since every sandbox can read it")
	}
	t, err := outbound.TargetOf(address)
	if err == nil && slices.Contains([]string{"localhost", "127.0.0.1", "::1"}, t.Host) {
		err = fmt.Errorf("in a sandbox, %s is the sandbox itself: use this machine's name", t.Host)
	}
	return address, t, err
}
