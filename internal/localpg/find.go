package localpg

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// installPatterns match the places where distributions keep the server, off the PATH.
var installPatterns = []string{
	"/usr/lib/postgresql/*/bin/postgres", // Debian, Ubuntu
	"/usr/pgsql-*/bin/postgres",          // Red Hat, from the Postgres project
	"/usr/lib/postgresql*/bin/postgres",  // SUSE
	"/usr/libexec/postgresql*/postgres",  // Alpine
	"/usr/bin/postgres",                  // Fedora, Arch
}

// ErrNotInstalled reports that no Postgres server was found.
var ErrNotInstalled = errors.New("no Postgres server is installed: run `sudo apt-get install postgresql` (Fedora: `sudo dnf install postgresql-server`)")

// An Installation is a folder that holds postgres and initdb.
type Installation struct {
	BinDir string
	Major  int
}

// Find returns the installation of one major version, or the newest if major is zero.
func Find(major int) (Installation, error) {
	found := installations()
	if len(found) == 0 {
		return Installation{}, ErrNotInstalled
	}
	if major == 0 {
		return slices.MaxFunc(found, func(a, b Installation) int { return cmp.Compare(a.Major, b.Major) }), nil
	}
	for _, candidate := range found {
		if candidate.Major == major {
			return candidate, nil
		}
	}
	return Installation{}, fmt.Errorf("the data was written by Postgres %d, which is not installed: install postgresql-%[1]d, or use another data folder", major)
}

func installations() []Installation {
	var servers []string
	for _, pattern := range installPatterns {
		matches, _ := filepath.Glob(pattern) // The patterns are well-formed.
		servers = append(servers, matches...)
	}
	if onPath, err := exec.LookPath("postgres"); err == nil {
		if resolved, err := filepath.EvalSymlinks(onPath); err == nil {
			servers = append(servers, resolved)
		}
	}
	slices.Sort(servers)
	var found []Installation
	for _, server := range slices.Compact(servers) {
		if major, ok := majorVersion(server); ok {
			found = append(found, Installation{BinDir: filepath.Dir(server), Major: major})
		}
	}
	return found
}

func majorVersion(server string) (int, bool) {
	banner, err := exec.Command(server, "--version").Output()
	if err != nil {
		return 0, false
	}
	major, err := strconv.Atoi(string(regexp.MustCompile(`\d+`).Find(banner)))
	return major, err == nil
}

// dataVersion returns the major version that wrote a data folder, or zero if there is none yet.
func dataVersion(dataDir string) (int, error) {
	version, err := os.ReadFile(filepath.Join(dataDir, "PG_VERSION"))
	if errors.Is(err, os.ErrNotExist) {
		return 0, nil
	}
	if err != nil {
		return 0, err
	}
	return strconv.Atoi(strings.TrimSpace(string(version)))
}
