package cli

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/pprof"
	"os"
	"time"
)

// newLogger returns the services' logger, at SPINDLE_LOG's level if that is set.
func newLogger(level slog.Level) (*slog.Logger, error) {
	if name := os.Getenv("SPINDLE_LOG"); name != "" && level.UnmarshalText([]byte(name)) != nil {
		return nil, exitUsage.errorf("SPINDLE_LOG is %q: use debug, info, warn or error", name)
	}
	return slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: level})), nil
}

// startProfiler serves Go's profiles at SPINDLE_PPROF, if that is set.
func startProfiler(ctx context.Context) (stop func(), err error) {
	address := os.Getenv("SPINDLE_PPROF")
	if address == "" {
		return func() {}, nil
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return nil, fmt.Errorf("SPINDLE_PPROF: %w", err)
	}
	mux := http.NewServeMux()
	mux.HandleFunc("/debug/pprof/", pprof.Index)
	mux.HandleFunc("/debug/pprof/profile", pprof.Profile)
	mux.HandleFunc("/debug/pprof/trace", pprof.Trace)
	server := &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second}
	go func() { _ = server.Serve(listener) }() // It ends with Close.
	return func() { server.Close() }, nil
}
