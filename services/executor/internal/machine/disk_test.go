package machine

import "testing"

func TestRoomGoesByWhatIsFree(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		free, total uint64
		want        Room
	}{
		"a large disk, 99% full": {10 << 30, 1 << 40, Ample},
		"its last gigabyte":      {600 << 20, 1 << 40, Tight},
		"its last megabytes":     {100 << 20, 1 << 40, NearlyFull},
		"a small disk, empty":    {64 << 20, 64 << 20, Ample},
		"a small disk, full":     {1 << 20, 64 << 20, NearlyFull},
		"no limit":               {0, 0, Ample},
	} {
		if got := room(c.free, c.total, reserveBytes); got != c.want {
			t.Errorf("%s: got %d, want %d", name, got, c.want)
		}
	}
}
