package cli

import (
	"cmp"
	"context"
	"maps"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/spindle/spindle/client"
	"github.com/spindle/spindle/frontends/terminal"
	"github.com/spindle/spindle/internal/config/recordfile"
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
	command := serverCommand(serverAction{"audit", "List who changed, approved or read what, newest first", cobra.NoArgs, f.run})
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

func parseTime(flag, given string) (*timestamppb.Timestamp, error) {
	if given == "" {
		return nil, nil
	}
	if ago, err := recordfile.ParseDuration(given); err == nil {
		return timestamppb.New(time.Now().Add(-ago)), nil
	}
	for _, layout := range []string{time.RFC3339, time.DateOnly} {
		if at, err := time.Parse(layout, given); err == nil {
			return timestamppb.New(at), nil
		}
	}
	return nil, exitUsage.errorf("%s is %q: use a date, an RFC 3339 time, or a duration such as 2h or 7d", flag, given)
}

func (f *auditFlags) run(ctx context.Context, api *client.Client, _ []string) error {
	var badKind, badSince, badUntil error
	f.request.Kind, badKind = parseEnum[spindlev1.AuditKind]("--kind", f.kind)
	f.request.Since, badSince = parseTime("--since", f.since)
	f.request.Until, badUntil = parseTime("--until", f.until)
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
	table := newListing("TIME", "TENANT", "ACTOR", "FROM", "KIND", "METHOD", "OUTCOME", "COUNT", "SUBJECT")
	for _, e := range entries {
		var subject []string
		for _, name := range slices.Sorted(maps.Keys(e.GetSubject())) {
			subject = append(subject, name+"="+e.GetSubject()[name])
		}
		table.row(timeText(e.GetTime()), e.GetTenant(), e.GetActor().GetName(), e.GetAddress(), enum.Name(e.GetKind()), e.GetMethod(),
			cmp.Or(e.GetOutcome(), "unknown"), strconv.FormatInt(e.GetCount(), 10), strings.Join(subject, " "))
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
