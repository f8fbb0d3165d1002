package codemode

import (
	"strings"
	"testing"

	"github.com/spindle/spindle/internal/captest"
)

func TestAScriptsSourceIsBounded(t *testing.T) {
	captest.Cap(t)
	largest := strings.Repeat(";", 1<<20)
	if _, err := readPragma(largest); err != nil {
		t.Errorf("1 MiB gives %v", err)
	}
	if _, err := readPragma(largest + ";"); err == nil || !strings.Contains(err.Error(), "at most 1024 KiB") {
		t.Errorf("a byte more gives %v", err)
	}
}
