package api

import (
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"

	"github.com/prometheus/client_golang/prometheus/promhttp"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"

	"github.com/spindle/spindle/proto/openapi"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/fault"
)

var errNoSuchPath = fault.New(fault.KindNotFound, "there is no such path: the API is under /v1/")

const (
	maxHealthRequestBytes = 4 << 10
	// unreadableMessage is how gRPC begins to blame the server for a request that is malformed or too deep. No interceptor sees one.
	unreadableMessage = "grpc: failed to unmarshal the received message: "
)

// routes checks the key before any body is read. Only the health checks, the OpenAPI document need none, and the front end, which can do nothing without one.
func (s *server) routes(local grpc.ClientConnInterface) (http.Handler, error) {
	transcoder, err := s.transcoder()
	if err != nil {
		return nil, fmt.Errorf("map REST onto gRPC: %w", err)
	}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET /openapi.json", serveOpenAPI)
	mux.Handle(healthPrefix, http.MaxBytesHandler(s.grpc, maxHealthRequestBytes))
	mux.Handle("GET /metrics", s.gated(readMetrics, s.serveMetrics))
	mux.Handle("GET /v1/threads/{thread_id}/events", s.gated(s.methods[spindlev1.ThreadService_FollowEvents_FullMethodName], s.serveEvents))
	for route, kind := range downloadRoutes {
		mux.Handle(route, s.gated(s.methods[spindlev1.EnvironmentService_Download_FullMethodName], s.serveDownload(kind)))
	}
	mux.Handle("/v1/", s.authenticated(transcoder))
	mux.Handle("/", s.authenticated(http.HandlerFunc(s.serveGRPC)))
	if s.Frontend != nil {
		frontend := namingCallers(s.Frontend(local)) // It hands its callers' keys to the API.
		mux.Handle("GET /{$}", s.gatedFrontend(frontend))
		mux.Handle("/console/", frontend)
	}
	return mux, nil
}

func (s *server) refuse(err error) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { writeStatus(w, r, toStatus(r.Context(), s.Logger, err)) })
}

func serveOpenAPI(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	_, _ = io.WriteString(w, openapi.Document)
}

func (s *server) serveMetrics(w http.ResponseWriter, r *http.Request) error {
	promhttp.HandlerFor(s.Metrics, promhttp.HandlerOpts{}).ServeHTTP(w, r)
	return nil
}

func (s *server) serveGRPC(w http.ResponseWriter, r *http.Request) {
	if !strings.HasPrefix(r.Header.Get("Content-Type"), "application/grpc") {
		s.refuse(errNoSuchPath).ServeHTTP(w, r)
		return
	}
	s.grpc.ServeHTTP(w, r)
	// Once a request is ended, as by a shutdown, gRPC sends no status, which clients take for INTERNAL.
	// Or it cancels the handler before the cause has reached it. Clients would try again after neither.
	sent := w.Header().Get("Grpc-Status")
	if err := r.Context().Err(); err != nil && (sent == "" || sent == strconv.Itoa(int(codes.Canceled))) {
		s.refuse(err).ServeHTTP(w, r)
	} else if cause, is := strings.CutPrefix(w.Header().Get("Grpc-Message"), unreadableMessage); is && sent == strconv.Itoa(int(codes.Internal)) {
		w.Header().Set("Grpc-Status", strconv.Itoa(int(codes.InvalidArgument)))
		w.Header().Set("Grpc-Message", "the request cannot be read: "+cause)
	}
}
