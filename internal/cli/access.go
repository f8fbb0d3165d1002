package cli

import (
	"fmt"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/spindle/spindle/client"
	"github.com/spindle/spindle/internal/bootstrap"
	"github.com/spindle/spindle/internal/cluster"
	"github.com/spindle/spindle/internal/outbound"
	"github.com/spindle/spindle/internal/toolchain"
	"github.com/spindle/spindle/services/executor"
)

// keyVariable holds the API's key, for the server and its clients alike.
const keyVariable = "SPINDLE_TOKEN"

var variableName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)

// accessFlags say what sandboxes may have of this machine.
type accessFlags struct {
	allowDirs, allowPrivate, mirrors, mounts, env []string
}

func (f *accessFlags) register(command *cobra.Command) {
	flags := command.Flags()
	flags.StringArrayVar(&f.mounts, "mount", nil, "let commands read `PATH` (repeatable)")
	flags.StringArrayVar(&f.env, "env", nil, "give commands the variable `NAME[=VALUE]`, by default with its value here (repeatable)")
	registerAllowPrivate(command, &f.allowPrivate)
	flags.StringArrayVar(&f.mirrors, "mirror", nil, "have commands get packages from `KIND=URL`: go, npm, pip, cargo, maven, bundler, conda or other (repeatable)")
}

func registerAllowPrivate(command *cobra.Command, list *[]string) {
	command.Flags().StringArrayVar(list, "allow-private", nil, "open this private `HOST`, address or CIDR range to every tenant (repeatable)")
}

func (f *accessFlags) registerForServer(command *cobra.Command) {
	command.Flags().StringArrayVar(&f.allowDirs, "allow-dir", nil, "let threads work in `DIR` and below (repeatable)")
	f.register(command)
}

func (f *accessFlags) parse() (cluster.Access, error) {
	access := cluster.Access{AllowPrivate: f.allowPrivate, Mirrors: f.mirrors}
	if err := outbound.CheckPrivate(f.allowPrivate); err != nil {
		return access, exitUsage.errorf("--allow-private: %w", err)
	}
	if err := executor.CheckMirrors(f.mirrors); err != nil {
		return access, exitUsage.errorf("--mirror: %w", err)
	}
	var err error
	if access.AllowDirs, err = existingPaths("--allow-dir", f.allowDirs); err != nil {
		return access, err
	}
	if access.Mounts, err = existingPaths("--mount", f.mounts); err != nil {
		return access, err
	}
	access.Env, err = parseVariables(f.env)
	return access, err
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

// withToolchains adds the caller's own compilers and interpreters. What the flags say wins.
func withToolchains(access cluster.Access, workspace string, logger *slog.Logger) cluster.Access {
	setup := toolchain.Detect(environOutside(access.AllowDirs), workspace, executor.Home)
	if len(setup.Skipped) > 0 {
		logger.Info("sandboxes do not get these folders of PATH: to add one, use --mount and --env PATH=...", "folders", setup.Skipped)
	}
	maps.Copy(setup.Env, access.Env)
	access.Env, access.Mounts = setup.Env, append(setup.Mounts, access.Mounts...)
	return access
}

// environOutside returns the caller's variables, less their paths into folders that a server's
// threads may write: what a model left there must not choose the next start's mounts.
// Where the whole home is allowed, there is nothing more to reveal.
func environOutside(allowDirs []string) []string {
	allowDirs = slices.DeleteFunc(slices.Clone(allowDirs), holdsHome)
	environ := os.Environ()
	for i, variable := range environ {
		name, value, _ := strings.Cut(variable, "=")
		kept := slices.DeleteFunc(filepath.SplitList(value), func(path string) bool {
			return filepath.IsAbs(path) && slices.ContainsFunc(allowDirs, func(dir string) bool { return holds(dir, path) })
		})
		environ[i] = name + "=" + strings.Join(kept, ":")
	}
	return environ
}

// secret returns a variable that is sent in a header, or nothing if it is unset.
func secret(name string) (string, error) {
	value, err := variableOrFile(name)
	if err := client.CheckKey(value); value != "" && err != nil {
		return "", exitUsage.errorf("%s: %w", name, err)
	}
	return value, err
}

// variableOrFile returns a variable or, if that is unset, the content of the file that NAME_FILE names.
func variableOrFile(name string) (string, error) {
	value, path := strings.TrimSpace(os.Getenv(name)), os.Getenv(name+"_FILE")
	if value != "" || path == "" {
		return value, nil
	}
	value, err := bootstrap.ReadKeyFile(path)
	if err == nil && value == "" {
		err = fmt.Errorf("%s is empty", path)
	}
	if err != nil {
		return "", exitUsage.errorf("%s_FILE: %w", name, err)
	}
	return value, nil
}
