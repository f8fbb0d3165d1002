package api

import (
	"context"
	"net/http"

	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/proto"

	"github.com/spindle/spindle/services/orchestrator/internal/audit"
)

func visitOf(r *http.Request, method audit.Method) visit {
	return visit{method: method, authorization: r.Header.Get("Authorization"), address: hostOf(r.RemoteAddr)}
}

// gated serves a plain HTTP route. Its handler returns an error only if it has written nothing.
func (s *server) gated(method audit.Method, handle func(http.ResponseWriter, *http.Request) error) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		err := s.gate(r.Context(), visitOf(r, method), func(ctx context.Context) (proto.Message, error) { return nil, handle(w, r.WithContext(ctx)) })
		if err != nil {
			s.refuse(err).ServeHTTP(w, r)
		}
	})
}

// authenticated turns strangers away before a request's body is read. The gate comes after that.
func (s *server) authenticated(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		v := visitOf(r, s.methods[r.URL.Path])
		principal, err := s.Directory.Authenticate(r.Context(), v.authorization)
		if err == nil {
			var done func()
			r, done, err = s.intake.receive(principal.Tenant, w, r)
			defer done()
		}
		if err == nil {
			next.ServeHTTP(w, r)
			return
		}
		refusal := toStatus(r.Context(), s.Logger, err)
		s.beginCall(v, principal).End(refusal.Code(), nil)
		writeStatus(w, r, refusal)
	})
}

// namingCallers gives the audit log the address of a front end's caller, in place of the pipe's.
func namingCallers(frontend http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		frontend.ServeHTTP(w, r.WithContext(metadata.AppendToOutgoingContext(r.Context(), callerHeader, hostOf(r.RemoteAddr))))
	})
}

// gatedFrontend ends a front end's connection with its caller's key. The front end tells those who bring
// none how to connect, and can do no more for them: each call that it makes passes the gate too.
func (s *server) gatedFrontend(frontend http.Handler) http.Handler {
	gated := s.gated(connect, func(w http.ResponseWriter, r *http.Request) error {
		frontend.ServeHTTP(w, r)
		return nil
	})
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") == "" {
			frontend.ServeHTTP(w, r)
		} else {
			gated.ServeHTTP(w, r)
		}
	})
}
