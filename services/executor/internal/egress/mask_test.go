package egress

import (
	"bytes"
	"crypto/rand"
	"encoding/base64"
	"net/http/httptest"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"unsafe"

	"pgregory.net/rapid"

	"github.com/spindle/spindle/internal/secret"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

func maskerOf(values ...string) *masker {
	var secrets secret.Set
	for _, value := range values {
		secrets = append(secrets, secret.New(&spindlev1.Secret{}, value))
	}
	return new(masks).of(secrets)
}

func throughScrubber(t *rapid.T, m *masker, data []byte) []byte {
	out := httptest.NewRecorder()
	s := &scrubber{ResponseWriter: out, masker: m}
	for len(data) > 0 {
		n := rapid.IntRange(1, len(data)).Draw(t, "piece")
		must(s.Write(data[:n]))
		data = data[n:]
	}
	s.finish()
	return out.Body.Bytes()
}

func TestValuesThatOverlapAreBothMasked(t *testing.T) {
	t.Parallel()
	m := maskerOf("AAAAAAAAg", "ghp_0123456789", "ghp_0123456789abcdef")
	rapid.Check(t, func(t *rapid.T) {
		if got := string(throughScrubber(t, m, []byte("<AAAAAAAAghp_0123456789abcdef>"))); got != "<"+strings.Repeat("*", 28)+">" {
			t.Fatalf("got %s", got)
		}
	})
}

func TestEverySpellingIsMaskedWhereverAStreamIsCut(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		values := rapid.SliceOfN(rapid.StringMatching(`[a-zA-Z0-9/+"<é -]{8,200}`), 1, 3).Draw(t, "values")
		var data []byte
		var places [][2]int
		for range rapid.IntRange(0, 4).Draw(t, "echoes") {
			data = append(data, rapid.StringMatching(`[~|\n]{1,90}`).Draw(t, "filler")...)
			echo := rapid.SampledFrom(spellings(rapid.SampledFrom(values).Draw(t, "value"))).Draw(t, "spelling")
			places, data = append(places, [2]int{len(data), len(data) + len(echo)}), append(data, echo...)
		}
		got := throughScrubber(t, maskerOf(values...), data)
		for _, place := range places {
			if !bytes.Contains(got[place[0]:place[1]], []byte("********")) {
				t.Fatalf("%q came through as %q", data[place[0]:place[1]], got[place[0]:place[1]])
			}
			copy(data[place[0]:], got[place[0]:place[1]])
		}
		for _, value := range values {
			for _, spelling := range spellings(value) {
				if bytes.Contains(got, []byte(spelling)) {
					t.Fatalf("%q is in %q", spelling, got)
				}
			}
		}
		if !bytes.Equal(got, data) {
			t.Fatalf("what is no echo was changed: %q", got)
		}
	})
}

func TestBase64IsMaskedWhateverSurroundsTheValue(t *testing.T) {
	t.Parallel()
	m := maskerOf(value)
	rapid.Check(t, func(t *rapid.T) {
		around := rapid.StringN(0, 7, -1)
		encoded := base64.StdEncoding.EncodeToString([]byte(around.Draw(t, "before") + value + around.Draw(t, "after")))
		if got := m.maskString(encoded); strings.Count(got, "*") < len(value)*8/6-1 {
			t.Fatalf("got %s", got)
		}
	})
}

func TestWhatIsHeldBackDoesNotDependOnTheValue(t *testing.T) {
	t.Parallel()
	m := maskerOf(value)
	for _, start := range []string{"\n", strings.Repeat("x", 500)} {
		if right, wrong := m.settled([]byte(start+value[:20])), m.settled([]byte(start+strings.Repeat("y", 20))); right != wrong {
			t.Errorf("a right guess settles %d bytes, and a wrong one %d", right, wrong)
		}
	}
}

func TestAThreadsSecretCannotTestAGuessAtTheTenants(t *testing.T) {
	t.Parallel()
	for _, guess := range []string{"AAAAAAAAg", "AAAAAAAAx"} {
		out := httptest.NewRecorder()
		s := new(masks).scrubber(out, secret.Set{secret.New(&spindlev1.Secret{ThreadId: "t"}, guess), secret.New(&spindlev1.Secret{}, "ghp_012345")})
		must(s.Write([]byte("AAAAAAAAghp_012345")))
		if s.finish(); out.Body.String() != "AAAAAAAA**********" {
			t.Errorf("%s gives %s", guess, out.Body)
		}
	}
}

func TestRequestsShareWhatMaskingNeedsWhileTheyLast(t *testing.T) {
	t.Parallel()
	var shared masks
	first, second := secret.New(&spindlev1.Secret{}, value), secret.New(&spindlev1.Secret{}, "another value")
	both, one := shared.of(secret.Set{first, second}), shared.of(secret.Set{first})
	runtime.GC()
	if shared.of(secret.Set{first, second}) != both || one == both {
		t.Error("want one masker for each set of secrets")
	}
	if again := shared.of(secret.Set{second, first}); unsafe.StringData(again.spellings[0]) != unsafe.StringData(one.spellings[0]) { //nolint:gosec // It only compares.
		t.Error("a secret was spelt twice")
	}
	for left := 1; left > 0; runtime.GC() {
		shared.spellings.mu.Lock()
		left = len(shared.spellings.held)
		shared.spellings.mu.Unlock()
	}
}

// BenchmarkMask searches data that has no value, for one secret and for the most that a host can have.
func BenchmarkMask(b *testing.B) {
	data := make([]byte, 16<<10)
	must(rand.Read(data))
	for _, count := range []int{1, 256} {
		values := make([]string, count)
		for i := range values {
			values[i] = "tok_" + rand.Text()
		}
		b.Run(strconv.Itoa(count), func(b *testing.B) {
			m := maskerOf(values...)
			for b.SetBytes(int64(len(data))); b.Loop(); {
				m.mask(data)
			}
		})
	}
}
