package taskflags

import (
	"os"
	"regexp"
	"strings"

	"github.com/spf13/cobra"

	"github.com/spindle/spindle/internal/cli/internal/cmdline"
	"github.com/spindle/spindle/internal/cli/internal/exit"
)

var variableName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)

// Share has the flags that say what commands get besides their workspace.
type Share struct{ mounts, env []string }

// Register adds the flags to a command.
func (f *Share) Register(command *cobra.Command) {
	flags := command.Flags()
	flags.StringArrayVar(&f.mounts, "mount", nil, "let commands read `PATH` (repeatable)")
	flags.StringArrayVar(&f.env, "env", nil, "give commands the variable `NAME[=VALUE]`, by default with its value here (repeatable)")
}

// Parse returns absolute paths that are there, and each variable with its value.
func (f *Share) Parse() (mounts []string, env map[string]string, err error) {
	if mounts, err = cmdline.ExistingPaths("--mount", f.mounts); err != nil {
		return nil, nil, err
	}
	env, err = parseVariables(f.env)
	return mounts, env, err
}

// ParseForServer is Parse for paths of a server's, which this machine need not have.
func (f *Share) ParseForServer() (mounts []string, env map[string]string, err error) {
	if mounts, err = cmdline.AbsolutePaths(f.mounts); err != nil {
		return nil, nil, err
	}
	env, err = parseVariables(f.env)
	return mounts, env, err
}

func parseVariables(settings []string) (map[string]string, error) {
	env := map[string]string{}
	for _, setting := range settings {
		name, value, has := strings.Cut(setting, "=")
		if !variableName.MatchString(name) {
			return nil, exit.Usage.Errorf("--env: %q is not a variable's name: use NAME or NAME=VALUE", name)
		}
		if !has {
			if value, has = os.LookupEnv(name); !has {
				return nil, exit.Usage.Errorf("--env: %s is not set: export it, or use --env %[1]s=VALUE", name)
			}
		}
		env[name] = value
	}
	return env, nil
}
