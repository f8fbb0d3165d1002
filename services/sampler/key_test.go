package sampler_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/spindle/spindle/internal/config"
	"github.com/spindle/spindle/internal/scripted"
)

func TestARotatedKeyTakesEffectAtOnce(t *testing.T) {
	inEveryFormat(t, func(t *testing.T, format scripted.Format) {
		file := filepath.Join(t.TempDir(), "key")
		for _, source := range []func(*config.Provider){
			func(p *config.Provider) { p.KeyFile = file },
			func(p *config.Provider) { p.KeyCommand = []string{"cat", file} },
		} {
			model, recorder := recorded(always())
			h := startIn(t, format, model, source)
			for _, key := range []string{"first", "second"} {
				save(t, file, key)
				h.ask()
				header := lastOf(recorder).Header
				if got := header.Get("X-Api-Key") + strings.TrimPrefix(header.Get("Authorization"), "Bearer "); got != key {
					t.Errorf("got %q, want %q", got, key)
				}
			}
		}
	})
}

func save(t *testing.T, path, content string) {
	t.Helper()
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
}

func TestAKeptKeyIsDroppedWhenItIsRefused(t *testing.T) {
	file := filepath.Join(t.TempDir(), "key")
	model, recorder := recorded(&scripted.Server{Respond: scripted.Sequence(nil, scripted.Reply{scripted.Fail(401, "", "")}, nil)})
	h := start(t, model, func(p *config.Provider) {
		p.KeyCommand, p.KeyCommandTTL, p.KeyHeader = []string{"cat", file}, time.Hour, "api-key"
	})
	var got string
	for _, key := range []string{"1", "2", "3"} {
		save(t, file, key)
		h.ask()
		got += lastOf(recorder).Header.Get("Api-Key") + lastOf(recorder).Header.Get("Authorization")
	}
	if got != "113" {
		t.Errorf("the keys were %s", got)
	}
}
