// Package fault names the outcomes that the executor's callers act on.
package fault

import (
	"errors"
	"fmt"
	"syscall"
)

// A Kind says what a failure means for the request.
type Kind int

// The kinds of failure.
const (
	// Internal is every error that has no other kind.
	Internal Kind = iota
	// Invalid means that the request cannot work, and nothing changed.
	Invalid
	// Denied means that a host path is not allowed.
	Denied
	// Unready means that no sandbox can be made, and nothing ran.
	Unready
	// Fenced means that the thread has a newer owner.
	Fenced
	// Lost means that a call may or may not have had its effect.
	Lost
	// Cancelled means that the owner ended the call.
	Cancelled
	// Departed means that the workspace's generation has left this executor, and nothing was done.
	Departed
	// Unavailable means that nothing was done, and that the request may work later.
	Unavailable
	// Missing means that a file which was asked for is not there.
	Missing
)

type kindError struct {
	error
	kind Kind
}

func (e kindError) Unwrap() error { return e.error }

// Errorf returns an error of this kind, formatted as by fmt.Errorf.
func (k Kind) Errorf(format string, args ...any) error {
	return kindError{fmt.Errorf(format, args...), k}
}

// IsDiskFull reports whether the executor itself found no room for a file.
func IsDiskFull(err error) bool {
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)
}

// KindOf returns the outermost kind that an error was given. A full disk is Unavailable:
// the executor writes nothing for a request once that has had an effect.
func KindOf(err error) Kind {
	if IsDiskFull(err) {
		return Unavailable
	}
	found, _ := errors.AsType[kindError](err)
	return found.kind
}
