package taskflags

import (
	"slices"

	"buf.build/go/protovalidate"
	"github.com/spf13/pflag"

	"github.com/spindle/spindle/internal/cli/internal/exit"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// checkFlags say what a turn's work must pass.
type checkFlags struct{ shown, hidden []string }

func (f *checkFlags) register(flags *pflag.FlagSet) {
	flags.StringArrayVar(&f.shown, "check", nil, "succeed only if `COMMAND` passes once the model is done, and hand its failures back (repeatable)")
	flags.StringArrayVar(&f.hidden, "hidden-check", nil, "succeed only if `COMMAND` passes too, and tell the model nothing of it (repeatable)")
}

func (f *checkFlags) parse() (checks []*spindlev1.Check, _ error) {
	for i, command := range slices.Concat(f.shown, f.hidden) {
		checks = append(checks, &spindlev1.Check{Command: command, Hidden: i >= len(f.shown)})
	}
	if protovalidate.Validate(&spindlev1.Settings{Checks: checks}) != nil {
		return nil, exit.Usage.Errorf("--check and --hidden-check each need a command, such as 'make test', and there may be 16 in all")
	}
	return checks, nil
}
