package toolname_test

import (
	"testing"

	"pgregory.net/rapid"

	"github.com/spindle/spindle/internal/toolname"
)

func TestOrdinaryNamesStayReadable(t *testing.T) {
	for want, got := range map[string]string{
		"exec_command":         toolname.Flat("", "exec_command"),
		"mcp__docs__read_page": toolname.Flat("mcp__docs", "read_page"),
	} {
		if got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestFlatNamesAreShortAndDistinct(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		whole, seen := rapid.StringMatching(`(a{30})?[a_]{2,10}(a{30})?`).Draw(t, "whole"), map[string]int{}
		for split := 1; split < len(whole); split++ {
			flat := toolname.Flat(whole[:split], whole[split:])
			if len(flat) > toolname.MaxBytes || seen[flat] != 0 {
				t.Fatalf("splitting at %d gives %q, as at %d", split, flat, seen[flat])
			}
			seen[flat] = split
		}
	})
}
