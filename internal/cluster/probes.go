package cluster

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/health/grpc_health_v1"

	"github.com/spindle/spindle/internal/rpc"
)

const probeTimeout = 2 * time.Second

// serveProbes answers in plain HTTP, since Kubernetes cannot show a certificate. A service is
// ready while it answers on its own port and ctx has not ended. It is healthy through its drain too.
func serveProbes(ctx context.Context, listener net.Listener, mesh rpc.Mesh, servicePort net.Listener) (stop func(), err error) {
	self, err := mesh.Dial(Address(servicePort))
	if err != nil {
		return nil, err
	}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		check, cancel := context.WithTimeout(ctx, probeTimeout)
		defer cancel()
		if _, err := grpc_health_v1.NewHealthClient(self).Check(check, nil, grpc.WaitForReady(true)); err != nil {
			http.Error(w, "starting or stopping", http.StatusServiceUnavailable)
			return
		}
		_, _ = fmt.Fprintln(w, "ok")
	})
	server := &http.Server{Handler: mux, ReadHeaderTimeout: probeTimeout, IdleTimeout: time.Minute}
	var serving sync.WaitGroup
	serving.Go(func() { _ = server.Serve(listener) }) // A probe that gets no answer says so.
	return func() {
		_ = server.Close() // A probe that is cut off has its answer.
		serving.Wait()
		self.Close()
	}, nil
}
