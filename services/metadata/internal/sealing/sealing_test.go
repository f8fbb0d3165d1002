package sealing

import (
	"errors"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

const oldKey, newKey = "0123456789abcdef0123456789abcdef", "fedcba9876543210fedcba9876543210"

func TestAValueOpensOnlyUnalteredAndUnderItsKey(t *testing.T) {
	t.Parallel()
	old, err1 := Parse(oldKey)
	both, err2 := Parse(" " + newKey + " ,\r\n" + oldKey + "," + newKey)
	fresh, err3 := Parse(newKey)
	if err := errors.Join(err1, err2, err3); err != nil || len(both.IDs()) != 2 {
		t.Fatal(err, both.IDs())
	}
	rapid.Check(t, func(t *rapid.T) {
		value, label := rapid.String().Draw(t, "value"), rapid.SliceOfN(rapid.Byte(), 1, 64).Draw(t, "label")
		id, sealed, _ := old.Seal(value, label)
		if opened, err := both.Open(id, sealed, label); opened != value || err != nil {
			t.Fatalf("got %q, %v", opened, err)
		}
		if _, err := fresh.Open(id, sealed, label); !errors.Is(err, ErrUnreadable) {
			t.Fatalf("without its key: %v", err)
		}
		altered := rapid.SampledFrom([][]byte{sealed, label}).Draw(t, "part")
		altered[rapid.IntRange(0, len(altered)-1).Draw(t, "place")] ^= rapid.ByteMin(1).Draw(t, "change")
		if _, err := both.Open(id, sealed, label); !errors.Is(err, ErrUnreadable) {
			t.Fatalf("altered: %v", err)
		}
	})
}

func TestAShortKeyIsRefusedAndNotQuoted(t *testing.T) {
	t.Parallel()
	if _, err := Parse(newKey + "," + oldKey[1:]); err == nil || !strings.Contains(err.Error(), "key 2 ") || strings.Contains(err.Error(), "abcdef") {
		t.Errorf("got %v", err)
	}
}
