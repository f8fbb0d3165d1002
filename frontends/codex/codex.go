// Package codex lets Codex's own clients drive Spindle. It speaks their
// app-server protocol over a WebSocket, and is itself only a client of the
// public API: it has no agent logic, and no state that outlives a connection.
package codex

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/spindle/spindle/client"
	"github.com/spindle/spindle/frontends/codex/internal/jsonrpc"
	"github.com/spindle/spindle/frontends/codex/internal/session"
	"github.com/spindle/spindle/frontends/codex/internal/translate"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

const (
	greetTimeout = 30 * time.Second

	howToConnect = "Put your key in SPINDLE_TOKEN and run:\n\n  codex --remote %s://%s --remote-auth-token-env SPINDLE_TOKEN\n"
)

type handler struct {
	api    grpc.ClientConnInterface
	logger *slog.Logger
}

// NewHandler returns the gateway. It calls the public API on api, which must
// have no key of its own, with the key of each client. A connection lasts until
// its request's context ends.
func NewHandler(api grpc.ClientConnInterface, logger *slog.Logger) http.Handler {
	return &handler{api: api, logger: logger}
}

// Methods names the protocol's methods that the gateway answers, but for initialize.
func Methods() []string { return session.Methods() }

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Header.Get("Upgrade") == "" {
		explain(w, r, http.StatusOK, "This is Spindle. Its API is under /v1/, and Codex's clients connect here.")
		return
	}
	api, catalog, err := h.greet(r)
	if code := status.Code(err); code == codes.Unauthenticated || code == codes.PermissionDenied {
		w.Header().Set("WWW-Authenticate", "Bearer")
		explain(w, r, http.StatusUnauthorized, "The key is missing or was refused.")
		return
	} else if err != nil {
		http.Error(w, status.Convert(err).Message(), http.StatusServiceUnavailable)
		return
	}
	conn, err := jsonrpc.Accept(w, r)
	if err == nil {
		err = session.Serve(r.Context(), conn, api, catalog, h.logger)
	}
	h.logger.Debug("a Codex client left", "address", r.RemoteAddr, "cause", err)
}

// greet checks the client's key with a call whose answer the session needs anyway.
func (h *handler) greet(r *http.Request) (*client.Client, *translate.Catalog, error) {
	scheme, key, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	api, err := client.Over(h.api, strings.TrimSpace(key))
	if err != nil || !strings.EqualFold(scheme, "Bearer") {
		return nil, nil, status.Error(codes.Unauthenticated, "there is no bearer key")
	}
	ctx, cancel := context.WithTimeout(r.Context(), greetTimeout)
	defer cancel()
	models, err := api.Models.ListModels(ctx, &spindlev1.ListModelsRequest{})
	return api, translate.NewCatalog(models), err
}

func explain(w http.ResponseWriter, r *http.Request, code int, state string) {
	scheme := "ws"
	if r.TLS != nil {
		scheme = "wss"
	}
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(code)
	_, _ = fmt.Fprintf(w, "%s\n"+howToConnect, state, scheme, r.Host) //nolint:gosec // It is plain text, and says so.
}
