// Package contexts keeps the servers that a user has named, with the key of each.
package contexts

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"

	"github.com/pelletier/go-toml/v2"

	"github.com/spindle/spindle/internal/config/tomlfile"
	"github.com/spindle/spindle/internal/keyfile"
)

// Every address has a colon, so no name can be taken for one.
var namePattern = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.-]{0,63}$`)

// IsName reports whether a context could have this name.
func IsName(name string) bool { return namePattern.MatchString(name) }

// A Context is how to reach one server.
type Context struct {
	Address string `toml:"address"`
	Key     string `toml:"key,omitempty"`
	// KeyFile is read at each use, so it suits a token that something else renews.
	KeyFile string `toml:"key_file,omitempty"`
	// CAFile has the authorities of the server's certificate, in place of the system's.
	CAFile string `toml:"ca_file,omitempty"`
}

// A File is all of a user's contexts.
type File struct {
	// Current names the one for commands that are given no server.
	Current  string             `toml:"current,omitempty"`
	Contexts map[string]Context `toml:"contexts"`
}

// filePath is empty for a user with no home.
func filePath() string {
	dir, err := os.UserConfigDir()
	if err != nil {
		return ""
	}
	return filepath.Join(dir, "spindle", "contexts.toml")
}

// Load returns the user's contexts, which are none if they have no such file.
func Load() (File, error) {
	file := File{Contexts: map[string]Context{}}
	doc, err := tomlfile.Open(filePath())
	if errors.Is(err, fs.ErrNotExist) {
		return file, nil
	} else if err != nil {
		return file, err
	}
	all := doc.Table.Table("contexts")
	for _, name := range all.Keys() {
		one := all.Table(name)
		file.Contexts[name] = Context{Address: one.Text("address"), Key: one.Text("key"), KeyFile: one.Text("key_file"), CAFile: one.Text("ca_file")}
		refuseUnread(one)
	}
	if file.Current = doc.Text("current"); file.Current != "" && !all.Has(file.Current) {
		doc.Fail("current", "names no context")
	}
	refuseUnread(doc.Table)
	return file, doc.Err()
}

func refuseUnread(table tomlfile.Table) {
	for _, key := range table.Unread() {
		table.Fail(key, "is not known")
	}
}

// Edit changes the user's contexts, unless `edit` fails. Only they can read the file.
func Edit(edit func(*File) error) error {
	if filePath() == "" {
		return errors.New("contexts need a folder: set HOME or XDG_CONFIG_HOME")
	}
	file, err := Load()
	if err != nil {
		return err
	}
	if err := edit(&file); err != nil {
		return err
	}
	encoded, err := toml.Marshal(file)
	if err != nil {
		return err
	}
	return keyfile.Write(filePath(), string(encoded))
}
