package egress

import (
	"cmp"
	"crypto/x509"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"path/filepath"

	"golang.org/x/sync/semaphore"

	"github.com/spindle/spindle/internal/outbound"
)

// Dir is where every sandbox finds the files that its programs need for the network.
const Dir = "/.spindle/network"

// Config is what all of an executor's proxies have in common.
type Config struct {
	// Guarded is the route that every tenant has.
	Guarded *outbound.Route
	// Mirrors are each KIND=URL.
	Mirrors []string
	// Dir is an empty folder, for files that last as long as the Exit.
	Dir    string
	Logger *slog.Logger
}

// An Exit makes sandboxes' proxies, and has what their programs need in order to use them.
type Exit struct {
	// Env has variables for every sandbox, and Mounts the host paths that it must be able to read, by where it sees them.
	Env, Mounts map[string]string

	config    Config
	authority *authority
	mirrors   outbound.Hosts
	toMirrors *outbound.Route
	masks     masks
	rings     *semaphore.Weighted
}

// NewExit makes an authority whose key never leaves this process's memory.
func NewExit(config Config) (*Exit, error) {
	mirrors, err := parseMirrors(config.Mirrors)
	if err != nil {
		return nil, err
	}
	e := &Exit{config: config, Env: mirrors.env, Mounts: map[string]string{Dir: config.Dir}, rings: semaphore.NewWeighted(maxRings)}
	if e.mirrors, err = outbound.ParseHosts(mirrors.hosts); err != nil {
		return nil, err
	}
	if e.toMirrors, err = config.Guarded.Guarded(mirrors.hosts); err != nil {
		return nil, err
	}
	if e.authority, err = newAuthority(); err != nil {
		return nil, fmt.Errorf("make the proxy's authority: %w", err)
	}
	extra := config.Guarded.ExtraCAs()
	if len(extra) > 0 {
		maps.Copy(e.Env, trustVariables)
	}
	if _, has := mirrors.files[cargoFile]; has {
		e.Mounts[cargoPath] = filepath.Join(config.Dir, cargoFile)
	}
	files, err := trustFiles(append([]*x509.Certificate{e.authority.root}, extra...))
	if err != nil {
		return nil, err
	}
	maps.Copy(files, mirrors.files)
	return e, publish(config.Dir, files)
}

// publish makes files that any sandbox's user can read, whatever the executor's umask.
func publish(dir string, files map[string][]byte) error {
	for name, content := range files {
		path := filepath.Join(dir, name)
		if err := os.WriteFile(path, content, 0o644); err != nil {
			return err
		}
		if err := os.Chmod(path, 0o644); err != nil {
			return err
		}
	}
	return os.Chmod(dir, 0o755)
}

// Proxy returns the proxy of one sandbox. A host that is denied is refused even if it is allowed, or a mirror.
func (e *Exit) Proxy(client Client, allowedHosts []string, deniedHosts ...string) (*Proxy, error) {
	if client.Tenant == nil {
		client.Tenant = nobody{e.config.Guarded}
	}
	allow, allowErr := outbound.ParseHosts(allowedHosts)
	deny, denyErr := outbound.ParseHosts(deniedHosts)
	opensAny := len(allowedHosts) > 0 || client.Mirrors && len(e.config.Mirrors) > 0
	return &Proxy{exit: e, client: client, allow: allow, deny: deny, opensAny: opensAny}, cmp.Or(allowErr, denyErr)
}
