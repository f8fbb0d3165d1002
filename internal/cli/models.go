package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/spindle/spindle/internal/config"
)

// A configFlag is the path given with --config.
type configFlag string

func (f *configFlag) register(command *cobra.Command) {
	command.Flags().StringVar((*string)(f), "config", "", "read models and providers from `FILE` (default $SPINDLE_CONFIG, else ~/.config/spindle/config.toml)")
}

// path returns the file to read, or nothing for the built-in defaults.
func (f configFlag) path() string {
	if path := cmp.Or(string(f), os.Getenv("SPINDLE_CONFIG")); path != "" {
		return path
	}
	dir, err := os.UserConfigDir()
	if err != nil {
		return ""
	}
	path := filepath.Join(dir, "spindle", "config.toml")
	if _, err := os.Stat(path); err != nil {
		return ""
	}
	return path
}

func (f configFlag) read() (file config.File, warnings []string, err error) {
	file, warnings, err = config.Load(f.path())
	if errors.Is(err, fs.ErrNotExist) {
		err = fmt.Errorf("%s does not exist: give --config or SPINDLE_CONFIG the path of a config.toml", f.path())
	}
	return file, warnings, err
}

// load reads the configuration and prints its warnings.
func (f configFlag) load() (config.File, error) {
	file, warnings, err := f.read()
	for _, warning := range warnings {
		warn(warning)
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
		warn(err.Error())
	}
	return file, nil
}

// withoutKey adds to a missing key's error what can be done meanwhile.
func withoutKey(err error) error { return fmt.Errorf("%w (`spindle demo` needs none)", err) }
