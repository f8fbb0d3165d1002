// Package exit gives errors the codes with which the binary exits, and words them for its user.
package exit

import (
	"errors"
	"fmt"
	"io/fs"
)

// A Code is a promise to scripts: see docs/commands.md.
type Code int

// The codes of failure.
const (
	Failed      Code = 1
	Usage       Code = 2
	Unavailable Code = 3
	CheckFailed Code = 4
	Interrupted Code = 130
)

// A codedError is an error with its exit code.
type codedError struct {
	error
	code Code
}

func (e codedError) Unwrap() error { return e.error }

// CodeOf returns an error's, if it has one.
func CodeOf(err error) (_ Code, has bool) {
	coded, has := errors.AsType[codedError](err)
	return coded.code, has
}

// Wrap gives an error this code, unless it has one or is nil.
func (c Code) Wrap(err error) error {
	if _, has := CodeOf(err); has || err == nil {
		return err
	}
	return codedError{err, c}
}

// Errorf returns an error that has this code.
func (c Code) Errorf(format string, args ...any) error {
	return codedError{fmt.Errorf(format, args...), c}
}

// BadPath words a file's error for the user who named it, without the system call.
func BadPath(flag string, err error) error {
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		return Usage.Errorf("%s %q: %w", flag, failure.Path, failure.Err)
	}
	return Usage.Errorf("%s: %w", flag, err)
}
