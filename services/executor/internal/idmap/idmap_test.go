package idmap_test

import (
	"testing"

	"pgregory.net/rapid"

	"github.com/spindle/spindle/services/executor/internal/idmap"
)

func TestShowingSwapsTwoIDsAndLosesNone(t *testing.T) {
	own := idmap.Map{{Size: 10}, {ContainerID: 20, HostID: 20, Size: 5}}
	rapid.Check(t, func(t *rapid.T) {
		id, as := rapid.SampledFrom([]int{0, 1, 9, 20, 24}).Draw(t, "id"), rapid.IntRange(0, 30).Draw(t, "as")
		shown, taken := map[int]int{}, map[int]bool{}
		for _, span := range own.Showing(id, as) {
			for i := range span.Size {
				if _, twice := shown[span.HostID+i]; twice || taken[span.ContainerID+i] {
					t.Fatalf("the spans overlap:\n%s", own.Showing(id, as))
				}
				shown[span.HostID+i], taken[span.ContainerID+i] = span.ContainerID+i, true
			}
		}
		for host, inside := range shown {
			want, swapped := map[int]int{id: as, as: id}[host]
			if len(shown) != 15 || swapped && inside != want || !swapped && inside != host {
				t.Fatalf("%d of %d ids is shown as %d", host, len(shown), inside)
			}
		}
	})
}
