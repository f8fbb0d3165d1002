//go:build linux

package service

import (
	"github.com/spf13/cobra"

	"github.com/spindle/spindle/internal/cli/internal/exit"
	"github.com/spindle/spindle/internal/config/recordfile"
	"github.com/spindle/spindle/services/orchestrator"
)

// auditLimitFlags bound a server's audit log.
type auditLimitFlags struct {
	retention string
	entries   int32
}

func (f *auditLimitFlags) register(command *cobra.Command) {
	command.Flags().StringVar(&f.retention, "audit-retention", "", "keep audit entries for `DURATION` (default 400d)")
	command.Flags().Int32Var(&f.entries, "audit-entries", 0, "keep a tenant's newest `N` reads, refusals, and changes of each role (default 1000000)")
}

func (f *auditLimitFlags) parse() (limits orchestrator.AuditLimits, err error) {
	if limits.MaxEntries = int(f.entries); f.entries < 0 {
		return limits, exit.Usage.Errorf("--audit-entries cannot be negative")
	}
	if f.retention == "" {
		return limits, nil
	}
	if limits.Retention, err = recordfile.ParseDuration(f.retention); err != nil || limits.Retention == 0 {
		return limits, exit.Usage.Errorf("--audit-retention is %q: use a duration above zero, such as 90d", f.retention)
	}
	return limits, nil
}
