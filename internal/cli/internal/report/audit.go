package report

import (
	"cmp"
	"context"
	"math"
	"os"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/spindle/spindle/client"
	"github.com/spindle/spindle/frontends/terminal"
	"github.com/spindle/spindle/internal/cli/internal/cmdline"
	"github.com/spindle/spindle/internal/cli/internal/output"
	"github.com/spindle/spindle/internal/cli/internal/remote"
	"github.com/spindle/spindle/internal/enum"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

const auditPageSize = 1000

type auditFlags struct {
	request            spindlev1.ListAuditEntriesRequest
	kind, since, until string
	limit              uint
	json               bool
}

func auditCommand() *cobra.Command {
	f := &auditFlags{}
	command := remote.Command("audit", "List who changed, approved or read what, newest first", cobra.NoArgs, f.run)
	command.Example = `  spindle audit --kind approval --since 7d
  spindle audit --subject THREAD_ID
  spindle audit --everyone --since 1h --limit 0 --json`
	flags := command.Flags()
	flags.SortFlags = false
	flags.StringVar(&f.kind, "kind", "", "list only one `KIND`: change, approval, read or refusal")
	flags.StringVar(&f.request.Actor, "actor", "", "list only what the key or person with this `NAME` or id did")
	flags.StringVar(&f.request.Method, "method", "", "list only calls of `METHOD`, such as CreateKey")
	flags.StringVar(&f.request.Subject, "subject", "", "list only what concerns the thread, key or other record with this `ID` or name")
	flags.StringVar(&f.since, "since", "", "begin at `TIME`: 2026-01-31, an RFC 3339 time, or a duration ago such as 2h or 7d")
	flags.StringVar(&f.until, "until", "", "end before `TIME`")
	flags.StringVar(&f.request.Tenant, "tenant", "", "as an operator, read the log of the tenant `NAME`")
	flags.BoolVar(&f.request.Everyone, "everyone", false, "as an operator, read all tenants' logs, and strangers' attempts")
	flags.UintVar(&f.limit, "limit", 50, "stop after `N` entries, or with 0 at the end")
	flags.BoolVar(&f.json, "json", false, "print each entry as a line of JSON")
	return command
}

func (f *auditFlags) run(ctx context.Context, api *client.Client, _ []string) error {
	var badKind, badSince, badUntil error
	f.request.Kind, badKind = cmdline.Enum[spindlev1.AuditKind]("--kind", f.kind)
	f.request.Since, badSince = cmdline.Time("--since", f.since)
	f.request.Until, badUntil = cmdline.Time("--until", f.until)
	if err := cmp.Or(badKind, badSince, badUntil); err != nil {
		return err
	}
	for left := cmp.Or(f.limit, math.MaxUint); left > 0; {
		f.request.PageSize = int32(min(left, auditPageSize))
		page, err := api.Audit.ListAuditEntries(ctx, &f.request)
		if err == nil {
			err = f.print(page.GetEntries())
		}
		if f.request.PageToken = page.GetNextPageToken(); err != nil || f.request.GetPageToken() == "" {
			return err
		}
		left -= uint(len(page.GetEntries()))
	}
	return nil
}

func (f *auditFlags) print(entries []*spindlev1.AuditEntry) error {
	if f.json {
		return printAuditJSON(entries)
	}
	table := output.NewTable("TIME", "TENANT", "ACTOR", "FROM", "KIND", "METHOD", "OUTCOME", "COUNT", "SUBJECT")
	for _, e := range entries {
		table.Row(output.Time(e.GetTime()), e.GetTenant(), e.GetActor().GetName(), e.GetAddress(), enum.Name(e.GetKind()), e.GetMethod(),
			cmp.Or(e.GetOutcome(), "unknown"), strconv.FormatInt(e.GetCount(), 10), output.Labels(e.GetSubject()))
	}
	return table.Flush()
}

func printAuditJSON(entries []*spindlev1.AuditEntry) error {
	for _, entry := range entries {
		if err := (terminal.JSONLines{Out: os.Stdout}).Write(entry); err != nil {
			return err
		}
	}
	return nil
}
