package filetree

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/spindle/spindle/services/executor/internal/fault"
	"github.com/spindle/spindle/services/executor/internal/machine"
)

// roomInterval is how many bytes are written between two looks at the disk.
const roomInterval = 8 << 20

// A Budget bounds what the executor writes for a tenant outside any sandbox, where no other limit holds.
// It is for one goroutine.
type Budget struct {
	// What names that which is written, in the refusal.
	What        string
	Limit, Used Size
	// CheckRoom is asked before the first entry and then now and again, within files too.
	CheckRoom func() error

	// credit is how many bytes may be written before the next look at the disk.
	credit int64
}

// NewBudget returns one for what is written to a folder.
func NewBudget(what string, limit Size, dir string) *Budget {
	return &Budget{What: what, Limit: limit, CheckRoom: func() error { return machine.CheckRoom(dir) }}
}

// Admit counts an entry of this many bytes, before it is written.
func (b *Budget) Admit(bytes int64) error {
	b.Used.Add(min(bytes, b.Limit.Bytes+1))
	if err := b.Check(); err != nil {
		return err
	}
	return b.spend(max(bytes, blockBytes))
}

// Check fails if more is used than the limit.
func (b *Budget) Check() error {
	if b.Used.Bytes > b.Limit.Bytes || b.Used.Entries > b.Limit.Entries {
		return fault.Invalid.Errorf("%s has more than %d MiB or %d entries", b.What, b.Limit.Bytes>>20, b.Limit.Entries)
	}
	return nil
}

// Transfer copies so many bytes of an entry that has been admitted, unless the context or the disk's room ends first.
func (b *Budget) Transfer(ctx context.Context, to io.Writer, from io.Reader, bytes int64) error {
	for ; bytes > 0 && ctx.Err() == nil; bytes -= roomInterval {
		part := min(bytes, roomInterval)
		if err := b.spend(part); err != nil {
			return err
		}
		if _, err := io.CopyN(to, from, part); errors.Is(err, io.EOF) {
			return fmt.Errorf("its content is cut short: %w", io.ErrUnexpectedEOF)
		} else if err != nil {
			return err
		}
	}
	return context.Cause(ctx)
}

func (b *Budget) spend(bytes int64) error {
	if b.credit -= bytes; b.credit >= 0 {
		return nil
	}
	b.credit = roomInterval - bytes
	return b.CheckRoom()
}
