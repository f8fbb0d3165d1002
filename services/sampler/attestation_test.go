package sampler_test

import (
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/spindle/spindle/internal/captest"
	"github.com/spindle/spindle/internal/config"
	"github.com/spindle/spindle/internal/scripted"
)

func TestEachRequestCarriesAnAttestationOrWhyItHasNone(t *testing.T) {
	t.Parallel()
	captest.Cap(t)
	file := filepath.Join(t.TempDir(), "token")
	attesting := func(timeout time.Duration, command ...string) func(*config.Provider) {
		return func(p *config.Provider) { p.AttestationCommand, p.AttestationTimeout = command, timeout }
	}
	sent := func(h *harness, recorder *scripted.Recorder) string {
		h.ask()
		return lastOf(recorder).Header.Get("X-Oai-Attestation")
	}
	for _, format := range []scripted.Format{scripted.Responses, scripted.ResponsesSocket} {
		model, recorder := recorded(always())
		save(t, file, "a\"b\n")
		if got := sent(startIn(t, format, model, attesting(time.Minute, "cat", file)), recorder); got != `{"v":1,"s":0,"t":"a\"b"}` {
			t.Errorf("%s: got %s", format, got)
		}
	}

	model, recorder := recorded(always())
	h := start(t, model, attesting(time.Minute, "cat", file))
	for _, c := range [][2]string{
		{"next", `{"v":1,"s":0,"t":"next"}`}, {"two\nlines", `{"v":1,"s":4}`}, {"", `{"v":1,"s":4}`}, {strings.Repeat("x", 64<<10+1), `{"v":1,"s":2}`},
	} {
		if save(t, file, c[0]); sent(h, recorder) != c[1] {
			t.Errorf("for %.20q, got %.80s", c[0], lastOf(recorder).Header.Get("X-Oai-Attestation"))
		}
	}
	for want, option := range map[string]func(*config.Provider){
		`{"v":1,"s":1}`: attesting(time.Millisecond, "sleep", "60"), `{"v":1,"s":2}`: attesting(time.Minute, "false"), "": attesting(0),
	} {
		if got := sent(start(t, model, option), recorder); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
