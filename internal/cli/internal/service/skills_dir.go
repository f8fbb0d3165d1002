//go:build linux

package service

import (
	"context"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/spindle/spindle/internal/cli/internal/exit"
	"github.com/spindle/spindle/internal/cluster"
)

// A skillsFlag is the folders given with --skills-dir.
type skillsFlag []string

func (f *skillsFlag) register(command *cobra.Command, more string) {
	command.Flags().StringArrayVar((*[]string)(f), "skills-dir", nil, "offer every thread the skills below `DIR`"+more+" (repeatable)")
}

// registerLocal is for a command that the user runs for themselves.
func (f *skillsFlag) registerLocal(command *cobra.Command) {
	f.register(command, ", besides those in ~/.agents/skills")
}

func (f skillsFlag) parse() (dirs []string, _ error) {
	for _, given := range f {
		dir, err := filepath.Abs(given)
		if info, statErr := os.Stat(given); err != nil || statErr != nil || !info.IsDir() {
			return nil, exit.Usage.Errorf("--skills-dir: %q is not a folder", given)
		}
		dirs = append(dirs, dir)
	}
	return dirs, nil
}

// parseLocal adds the user's own folder, which need not exist.
func (f skillsFlag) parseLocal() ([]string, error) {
	dirs, err := f.parse()
	if home, _ := os.UserHomeDir(); filepath.IsAbs(home) {
		dirs = append(dirs, filepath.Join(home, ".agents", "skills"))
	}
	return dirs, err
}

func withSkills(command *cobra.Command, s *cluster.Settings) func(context.Context) error {
	var dirs skillsFlag
	dirs.register(command, "")
	return func(context.Context) (err error) {
		s.SkillsDirs, err = dirs.parse()
		return err
	}
}
