package api

import (
	"bytes"
	"io"
	"net/http"
	"strings"

	"connectrpc.com/vanguard"
	spb "google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
)

// jsonOutput keeps the protos' field names, and shows a zero rather than leave it out.
var jsonOutput = protojson.MarshalOptions{UseProtoNames: true, EmitDefaultValues: true}

// transcoder serves REST/JSON by the routes that the protos declare.
func (s *server) transcoder() (http.Handler, error) {
	var services []*vanguard.Service
	for name := range s.grpc.GetServiceInfo() {
		if strings.HasPrefix(name, "spindle.v1.") {
			services = append(services, vanguard.NewService(name, http.HandlerFunc(s.serveTranscoded)))
		}
	}
	transcoder, err := vanguard.NewTranscoder(services,
		vanguard.WithCodec(func(vanguard.TypeResolver) vanguard.Codec { return &vanguard.JSONCodec{MarshalOptions: jsonOutput} }),
		vanguard.WithDefaultServiceOptions(
			vanguard.WithTargetProtocols(vanguard.ProtocolGRPC),
			vanguard.WithTargetCodecs(vanguard.CodecProto),
			vanguard.WithNoTargetCompression(),
			vanguard.WithMaxMessageBufferBytes(maxRequestBytes),
		),
		vanguard.WithUnknownHandler(s.refuse(errNoSuchPath)),
	)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		rewritten := r.Clone(r.Context())
		rewritten.Header.Set("Content-Type", "application/json") // It is all that REST takes, and curl -d calls it a form.
		held := &serverErrorHolder{ResponseWriter: w}
		transcoder.ServeHTTP(held, rewritten)
		if held.body != nil {
			w.Header().Del("Content-Length")
			writeStatus(w, r, held.status())
		}
	}), err
}

// serveTranscoded reads the request before gRPC does. Reading is when the
// transcoder parses it and answers a bad one, which is safe only on this goroutine.
func (s *server) serveTranscoded(w http.ResponseWriter, r *http.Request) {
	if request, err := io.ReadAll(r.Body); err == nil {
		r.Body = io.NopCloser(bytes.NewReader(request))
		s.serveGRPC(w, r)
	}
}

// A serverErrorHolder passes every response on, except one that blames the server, or that needs a header to say when to come back.
type serverErrorHolder struct {
	http.ResponseWriter
	body *bytes.Buffer
}

func (h *serverErrorHolder) WriteHeader(code int) {
	if code == http.StatusInternalServerError || code == http.StatusBadGateway || code == http.StatusTooManyRequests {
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

// status corrects the transcoder, which reports a request that it cannot read as UNKNOWN. No handler uses that code.
func (h *serverErrorHolder) status() *status.Status {
	failure := &spb.Status{Code: int32(codes.Internal), Message: "internal error"}
	if protojson.Unmarshal(h.body.Bytes(), failure) == nil && failure.GetCode() == int32(codes.Unknown) {
		failure.Code = int32(codes.InvalidArgument)
	}
	return status.FromProto(failure)
}
