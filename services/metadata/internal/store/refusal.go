package store

import (
	"fmt"

	"google.golang.org/grpc/codes"
)

// A RefusalError is a change that the records do not allow. Its message is meant for the caller.
type RefusalError struct {
	Code    codes.Code
	Message string
}

func (e *RefusalError) Error() string { return e.Message }

func refuse(code codes.Code, format string, args ...any) error {
	return &RefusalError{Code: code, Message: fmt.Sprintf(format, args...)}
}
