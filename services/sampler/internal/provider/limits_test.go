package provider

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/spindle/spindle/internal/captest"
	"github.com/spindle/spindle/internal/config"
	"github.com/spindle/spindle/internal/outbound"
	"github.com/spindle/spindle/services/sampler/internal/prompt"
)

func TestAnIdleSocketIsClosedAfterFiveMinutes(t *testing.T) {
	captest.Cap(t)
	synctest.Test(t, func(t *testing.T) {
		pool, idle, began := newSocketPool(), (&Provider{life: context.Background()}).newSocket(), time.Now()
		pool.put(prompt.Key{}, idle)
		if <-idle.alive.Done(); time.Since(began) != 5*time.Minute || pool.take(t.Context(), prompt.Key{}) != nil {
			t.Errorf("it was closed after %v", time.Since(began))
		}
	})
}

func TestAnEndlessListOfModelsIsNotUsed(t *testing.T) {
	captest.Cap(t)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, err := fmt.Fprint(w, `{"data":[{"id":"listed","max_model_len":5000}]}`)
		for padding := []byte(strings.Repeat(" ", 1<<20)); err == nil; {
			_, err = w.Write(padding)
		}
	}))
	defer server.Close()
	p, err := Open(Config{ID: "p", Settings: config.Provider{BaseURL: server.URL}, Getenv: os.Getenv, Route: outbound.Direct(), Logger: slog.Default()})
	if err != nil {
		t.Fatal(err)
	}
	defer p.Close()
	if err := p.refresh(); err == nil || !strings.Contains(err.Error(), "32 MiB") || p.catalog.Model("listed").GetKnown() {
		t.Errorf("got %v", err)
	}
}
