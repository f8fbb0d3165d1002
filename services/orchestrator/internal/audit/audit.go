// Package audit records who changed, approved or read what, and who was refused.
//
// No change takes effect without its entry: that is either committed with it, or before it begins.
// Reads, refusals and the outcomes of changes are written a moment later, off every request's path.
package audit

import (
	"context"
	"encoding/binary"
	"strings"
	"time"

	"github.com/google/uuid"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// A Shelf is the entries of one tenant that push each other out when they are too many.
// Changes are shelved by the role that they need, so nobody can bury what they could not have done.
type Shelf struct {
	// Tenant is zero for strangers.
	Tenant uuid.UUID
	Number int16
}

// The shelves that are not those of a role.
const (
	readShelf    = 0
	refusalShelf = -1
)

// A Record is an entry as it is stored.
type Record struct {
	Shelf Shelf
	// Final means that no later record with its id replaces it.
	Final bool
	Entry *spindlev1.AuditEntry
}

// A Table keeps records.
type Table interface {
	PutAudit(context.Context, ...Record) error
	// ExpireAudit removes the entries whose ids are lower.
	ExpireAudit(ctx context.Context, before uuid.UUID) error
	// TrimAudit removes all but a shelf's newest entries.
	TrimAudit(ctx context.Context, shelf Shelf, kept int) error
}

// FirstIDAt returns the lowest id that an entry of a given millisecond can have.
func FirstIDAt(at time.Time) (id uuid.UUID) {
	const timeBits = 48
	binary.BigEndian.PutUint64(id[:], uint64(min(max(at.UnixMilli(), 0), 1<<timeBits-1))<<(64-timeBits))
	return id
}

// Terms returns all that a filter can find an entry by.
func Terms(entry *spindlev1.AuditEntry) []string {
	found := terms{}.with("kind", entry.GetKind().String()).with("method", entry.GetMethod()).
		with("actor", entry.GetActor().GetId()).with("actor", entry.GetActor().GetName())
	for _, value := range entry.GetSubject() {
		found = found.with("subject", value)
	}
	return found
}

// Wanted returns the terms that an entry must have in order to pass a request's filters.
func Wanted(filter *spindlev1.ListAuditEntriesRequest) []string {
	wanted := terms{}.with("method", filter.GetMethod()).with("actor", filter.GetActor()).with("subject", filter.GetSubject())
	if filter.GetKind() != spindlev1.AuditKind_AUDIT_KIND_UNSPECIFIED {
		wanted = wanted.with("kind", filter.GetKind().String())
	}
	return wanted
}

type terms []string

// with folds case, as ids are taken in either. Postgres's text cannot hold U+0000.
func (t terms) with(name, value string) terms {
	if value == "" {
		return t
	}
	return append(t, name+"="+strings.ToLower(strings.ReplaceAll(value, "\x00", "\uFFFD")))
}
