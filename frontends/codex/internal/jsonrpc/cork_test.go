package jsonrpc

import (
	"errors"
	"net"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/spindle/spindle/internal/captest"
)

func TestAWriteToAClientThatReadsNothingFailsAfterAMinute(t *testing.T) {
	captest.Cap(t)
	synctest.Test(t, func(t *testing.T) {
		near, _ := net.Pipe()
		began := time.Now()
		if _, err := (&cork{conn: near}).Write([]byte("x")); !errors.Is(err, os.ErrDeadlineExceeded) || time.Since(began) != time.Minute {
			t.Errorf("after %v: %v", time.Since(began), err)
		}
	})
}
