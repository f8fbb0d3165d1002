package sandbox

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/spindle/spindle/services/executor/internal/idmap"
)

// systemDirs hold the host's programs. Most hosts make all but /usr links.
var systemDirs = []string{"/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32"}

// mountedEtc are the parts of the host's /etc that are too large to copy.
var mountedEtc = []string{"alternatives", "ssl/certs", "pki/ca-trust/extracted", "ca-certificates/extracted"}

// copiedEtc are the other parts that programs need. None is a place for
// credentials, as the settings of git, npm, pip and Maven are.
var copiedEtc = []string{
	"ld.so.cache", "ld.so.conf", "ld.so.conf.d", "ld-musl-*.path", "os-release", "debian_version", "locale.alias",
	"localtime", "timezone", "services", "protocols", "mime.types", "magic", "inputrc", "terminfo", "shells", "fonts",
	"ssl/openssl.cnf", "ssl/cert.pem", "pki/tls/openssl.cnf", "pki/tls/cert.pem", "pki/tls/certs/ca-bundle*", "pki/java",
	"crypto-policies", "python3*", "java*", "maven/m2.conf", "maven/logging", "groff",
}

// InImage reports whether a path is among the host's programs, which every sandbox sees.
func InImage(path string) bool {
	return slices.ContainsFunc(systemDirs, func(dir string) bool { return Within(path, dir) })
}

// An image is the system that a sandbox sees: the host's programs, and an /etc of our own.
type image struct {
	dir    string
	mounts layout
	// links are the system folders that are links.
	links []link

	mu sync.Mutex
	// etc has a folder for each user, since that user must be in its passwd.
	etc map[idmap.User]string
}

func newImage(dir string) *image {
	img := &image{dir: dir, etc: map[idmap.User]string{}}
	paths := slices.Clone(systemDirs)
	for _, name := range mountedEtc {
		paths = append(paths, "/etc/"+name)
	}
	for _, path := range paths {
		if target, err := os.Readlink(path); err == nil && InImage(path) {
			img.links = append(img.links, link{path: path, to: target})
		} else if _, err := os.Stat(path); err == nil {
			img.mounts = append(img.mounts, Mount{Source: path, Target: path})
		}
	}
	return img
}

func (img *image) layout(user idmap.User) (layout, error) {
	img.mu.Lock()
	defer img.mu.Unlock()
	if img.etc[user] == "" {
		dir, err := os.MkdirTemp(img.dir, "etc")
		if err == nil {
			err = writeEtc(dir, user)
		}
		if err != nil {
			return nil, fmt.Errorf("write the sandbox's /etc: %w", err)
		}
		img.etc[user] = dir
	}
	return append(layout{{Source: img.etc[user], Target: "/etc", private: true}}, img.mounts...), nil
}

func writeEtc(dir string, user idmap.User) error {
	for name, content := range generatedEtc(user) {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o644); err != nil {
			return err
		}
	}
	for _, pattern := range copiedEtc {
		paths, _ := filepath.Glob("/etc/" + pattern) // The patterns are well formed.
		for _, path := range paths {
			if err := copyPublic(path, filepath.Join(dir, path[len("/etc"):])); err != nil {
				return err
			}
		}
	}
	if err := os.Symlink("/proc/mounts", filepath.Join(dir, "mtab")); err != nil {
		return err
	}
	// As their owner, the user can read the files whatever the executor's umask.
	return filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
		return errors.Join(err, os.Lchown(path, user.UID, user.GID)) //nolint:gosec // No sandbox has this folder yet.
	})
}

// copyPublic copies those parts of a tree that every user of the host may read.
func copyPublic(from, to string) error {
	info, err := os.Lstat(from)
	if err != nil || info.Mode()&0o004 == 0 {
		return nil //nolint:nilerr // What cannot be seen is left out.
	}
	if err := os.MkdirAll(filepath.Dir(to), 0o755); err != nil {
		return err
	}
	switch info.Mode().Type() {
	case fs.ModeSymlink:
		target, err := os.Readlink(from)
		return errors.Join(err, os.Symlink(target, to))
	case fs.ModeDir:
		entries, err := os.ReadDir(from)
		for _, entry := range entries {
			err = errors.Join(err, copyPublic(filepath.Join(from, entry.Name()), filepath.Join(to, entry.Name())))
		}
		return err
	case 0:
		data, err := os.ReadFile(from)
		return errors.Join(err, os.WriteFile(to, data, 0o644))
	}
	return nil
}

func generatedEtc(user idmap.User) map[string]string {
	accounts := fmt.Sprintf("%s:x:%d:%d::%s:/bin/bash\n", userName(user), user.UID, user.GID, Home)
	if user.UID != 0 {
		accounts += "root:x:0:0::/root:/bin/sh\n"
	}
	return map[string]string{
		"passwd":        accounts + "nobody:x:65534:65534::/nonexistent:/bin/false\n",
		"group":         fmt.Sprintf("root:x:0:\nagent:x:%d:\nnogroup:x:65534:\n", user.GID),
		"hostname":      hostname + "\n",
		"hosts":         "127.0.0.1 localhost " + hostname + "\n::1 localhost ip6-localhost\n",
		"resolv.conf":   "",
		"nsswitch.conf": "passwd: files\ngroup: files\nhosts: files\nservices: files\nprotocols: files\n",
		// A distribution's profile would replace PATH in a login shell.
		"profile": "",
		"gitconfig": "[user]\n\tname = Spindle\n\temail = agent@spindle.invalid\n" +
			"[safe]\n\tdirectory = *\n[init]\n\tdefaultBranch = main\n",
	}
}

// userName is what the host's programs call a sandbox's user.
func userName(user idmap.User) string {
	if user.UID == 0 {
		return "root"
	}
	return "agent"
}
