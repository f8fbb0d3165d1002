//go:build linux

package service

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/spindle/spindle/internal/cli/internal/output"
	"github.com/spindle/spindle/internal/config"
	"github.com/spindle/spindle/internal/config/settingsfile"
)

// A configFlag is the path given with --config.
type configFlag string

func (f *configFlag) register(command *cobra.Command) {
	command.Flags().StringVar((*string)(f), "config", "", "read settings and providers from `FILE` (default $SPINDLE_CONFIG, else ~/.config/spindle/config.toml)")
}

// place returns where the file is, or would be.
func (f configFlag) place() (path string, named bool) {
	if path := cmp.Or(string(f), os.Getenv("SPINDLE_CONFIG")); path != "" {
		return path, true
	}
	if dir, err := os.UserConfigDir(); err == nil {
		path = filepath.Join(dir, "spindle", "config.toml")
	}
	return path, false
}

// path returns the file to read, or nothing for the built-in defaults.
func (f configFlag) path() string {
	path, named := f.place()
	if _, err := os.Stat(path); err != nil && !named {
		return ""
	}
	return path
}

// addOwnInstructions puts the AGENTS.md beside the config file before the file's user_instructions.
func (f configFlag) addOwnInstructions(file config.File) {
	path, _ := f.place()
	if path == "" {
		return
	}
	settings, own := file.Policy.GetSettings(), filepath.Join(filepath.Dir(path), "AGENTS.md")
	switch instructions, err := settingsfile.ReadInstructions(own); {
	case err == nil:
		settings.UserInstructions = strings.TrimSpace(instructions + "\n\n" + settings.GetUserInstructions())
	case !errors.Is(err, fs.ErrNotExist):
		output.Warn("your own instructions are left out: " + err.Error())
	}
}

func (f configFlag) read() (file config.File, warnings []string, err error) {
	path, _ := f.place()
	if f.path() == "" {
		return config.LoadAbsent(path)
	}
	file, warnings, err = config.Load(path)
	if errors.Is(err, fs.ErrNotExist) {
		err = fmt.Errorf("%s does not exist: give --config or SPINDLE_CONFIG the path of a config.toml", path)
	}
	return file, warnings, err
}

// load reads the configuration and prints its warnings.
func (f configFlag) load() (config.File, error) {
	file, warnings, err := f.read()
	for _, warning := range warnings {
		output.Warn(warning)
	}
	return file, err
}

// loadForServer is load for a server, which is of use without the default provider's key.
func (f configFlag) loadForServer() (config.File, error) {
	file, err := f.load()
	if err != nil {
		return file, err
	}
	if err := file.CheckKey(os.Getenv); err != nil {
		output.Warn(err.Error())
	}
	return file, nil
}

// withoutKey adds to a missing key's error what can be done meanwhile.
func withoutKey(err error) error { return fmt.Errorf("%w (`spindle demo` needs none)", err) }
