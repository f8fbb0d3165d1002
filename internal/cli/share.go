package cli

import (
	"os"
	"regexp"
	"strings"

	"github.com/spf13/cobra"
)

var variableName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)

// shareFlags say what commands get besides their workspace.
type shareFlags struct{ mounts, env []string }

func (f *shareFlags) register(command *cobra.Command) {
	flags := command.Flags()
	flags.StringArrayVar(&f.mounts, "mount", nil, "let commands read `PATH` (repeatable)")
	flags.StringArrayVar(&f.env, "env", nil, "give commands the variable `NAME[=VALUE]`, by default with its value here (repeatable)")
}

func (f *shareFlags) parse() (mounts []string, env map[string]string, err error) {
	if mounts, err = existingPaths("--mount", f.mounts); err != nil {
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
			return nil, exitUsage.errorf("--env: %q is not a variable's name: use NAME or NAME=VALUE", name)
		}
		if !has {
			if value, has = os.LookupEnv(name); !has {
				return nil, exitUsage.errorf("--env: %s is not set: export it, or use --env %[1]s=VALUE", name)
			}
		}
		env[name] = value
	}
	return env, nil
}
