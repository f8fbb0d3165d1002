package api

import (
	"bytes"
	"fmt"
	"net/http"
	"strings"

	"connectrpc.com/vanguard"
	"connectrpc.com/vanguard/vanguardgrpc"
	spb "google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"

	"github.com/spindle/spindle/services/orchestrator/internal/auth"
	"github.com/spindle/spindle/services/orchestrator/internal/fault"
)

// jsonOutput keeps the protos' field names, and shows a zero rather than leave it out.
var jsonOutput = protojson.MarshalOptions{UseProtoNames: true, EmitDefaultValues: true}

// routes checks the key before any body is read. Only the health checks need none.
func (s *server) routes(local grpc.ClientConnInterface) (http.Handler, error) {
	transcoder, err := vanguardgrpc.NewTranscoder(s.grpc,
		vanguard.WithCodec(func(vanguard.TypeResolver) vanguard.Codec { return &vanguard.JSONCodec{MarshalOptions: jsonOutput} }),
		vanguard.WithDefaultServiceOptions(vanguard.WithMaxMessageBufferBytes(maxRequestBytes)),
		vanguard.WithUnknownHandler(s.refuse(fault.New(fault.KindNotFound, "there is no such path: the API is under /v1/"))),
	)
	if err != nil {
		return nil, fmt.Errorf("map REST onto gRPC: %w", err)
	}
	rpc := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.ProtoMajor == 2 && strings.HasPrefix(r.Header.Get("Content-Type"), "application/grpc") {
			s.grpc.ServeHTTP(w, r)
		} else {
			transcoder.ServeHTTP(w, r)
		}
	})
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprintln(w, "ok") })
	mux.Handle(healthPrefix, http.MaxBytesHandler(rpc, 4<<10))
	mux.Handle("GET /metrics", s.authenticated(http.HandlerFunc(s.serveMetrics)))
	mux.Handle("GET /v1/threads/{thread_id}/events", s.authenticated(http.HandlerFunc(s.serveEvents)))
	mux.Handle("/v1/", s.authenticated(rest(transcoder)))
	mux.Handle("/", s.authenticated(rpc))
	if s.Frontend != nil {
		mux.Handle("GET /{$}", s.Frontend(local)) // It hands its callers' keys to the API.
	}
	return mux, nil
}

func (s *server) authenticated(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		principal, err := s.keys.Authenticate(r.Context(), r.Header.Get("Authorization"))
		if err != nil {
			s.refuse(err).ServeHTTP(w, r)
			return
		}
		next.ServeHTTP(w, r.WithContext(auth.NewContext(r.Context(), principal)))
	})
}

func (s *server) refuse(err error) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { writeStatus(w, r, toStatus(r.Context(), s.Logger, err)) })
}

func (s *server) serveMetrics(w http.ResponseWriter, r *http.Request) {
	if !auth.From(r.Context()).Operator {
		s.refuse(fault.New(fault.KindForbidden, "metrics need an operator's key")).ServeHTTP(w, r)
		return
	}
	s.Metrics.ServeHTTP(w, r)
}

// rest makes up for two habits of the transcoder's. It needs to be told that a body is
// JSON, which curl -d calls a form. And it reports a request that it cannot read as
// UNKNOWN, a code that no handler uses, with status 500.
func rest(transcoder http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		r.Header.Set("Content-Type", "application/json")
		held := &serverErrorHolder{ResponseWriter: w}
		transcoder.ServeHTTP(held, r)
		if held.body == nil {
			return
		}
		failure := &spb.Status{Code: int32(codes.Internal), Message: "internal error"}
		if protojson.Unmarshal(held.body.Bytes(), failure) == nil && failure.GetCode() == int32(codes.Unknown) {
			failure.Code = int32(codes.InvalidArgument)
		}
		w.Header().Del("Content-Length")
		writeStatus(w, r, status.FromProto(failure))
	})
}

// A serverErrorHolder passes every response on, except one with status 500.
type serverErrorHolder struct {
	http.ResponseWriter
	body *bytes.Buffer
}

func (h *serverErrorHolder) WriteHeader(code int) {
	if code == http.StatusInternalServerError {
		h.body = &bytes.Buffer{}
	} else {
		h.ResponseWriter.WriteHeader(code)
	}
}

func (h *serverErrorHolder) Write(data []byte) (int, error) {
	if h.body != nil {
		return h.body.Write(data)
	}
	return h.ResponseWriter.Write(data)
}

// Flush has nothing to do: every answer over REST is a single message.
func (*serverErrorHolder) Flush() {}
