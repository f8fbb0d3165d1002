package api

import (
	"context"
	"fmt"
	"net/http"
	"strings"

	middleware "github.com/grpc-ecosystem/go-grpc-middleware/v2"
	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/auth"
	"github.com/spindle/spindle/services/orchestrator/internal/fault"
)

// An operation is something that a caller can ask for. The zero one is refused to everybody.
type operation struct {
	name string
	role spindlev1.AccessRole
	// change is set if its request takes an idempotency key, as that of every change does.
	change bool
}

// These have no method in the protos.
var (
	readMetrics = operation{name: "ReadMetrics", role: spindlev1.AccessRole_ACCESS_ROLE_OPERATOR}
	readSchema  = operation{name: "ReadSchema", role: spindlev1.AccessRole_ACCESS_ROLE_VIEWER}
)

// declaredOperations reads, by full method name, what the protos declare of a server's methods.
func declaredOperations(server *grpc.Server) map[string]operation {
	operations := map[string]operation{}
	for service, info := range server.GetServiceInfo() {
		for _, served := range info.Methods {
			fullName := fmt.Sprintf("/%s/%s", service, served.Name)
			found, _ := protoregistry.GlobalFiles.FindDescriptorByName(protoreflect.FullName(service + "." + served.Name))
			if strings.HasPrefix(service, "grpc.reflection.") {
				operations[fullName] = readSchema
			} else if method, ok := found.(protoreflect.MethodDescriptor); ok {
				role, _ := proto.GetExtension(method.Options(), spindlev1.E_Role).(spindlev1.AccessRole)
				operations[fullName] = operation{name: served.Name, role: role, change: method.Input().Fields().ByName("idempotency_key") != nil}
			}
		}
	}
	return operations
}

// gate is the one way to a handler. It runs it as the caller, if that has the role. A change that has
// begun is finished, and anything else is cut short when the caller's key or token ends.
func (s *server) gate(ctx context.Context, op operation, authorization string, handle func(context.Context) error) error {
	principal, err := s.Directory.Authenticate(ctx, authorization)
	if err == nil {
		err = principal.Require(op.role)
	}
	if err == nil {
		err = s.Tenants.Meet(ctx, principal.Tenant)
	}
	if err != nil {
		return err
	}
	principal.Allowance = s.Tenants.Allowance(principal.Tenant)
	if ctx = auth.NewContext(ctx, principal); op.change {
		return handle(ctx)
	}
	ctx, stop := s.Directory.Watch(ctx, principal)
	defer stop()
	if err = handle(ctx); err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

// needsNoKey is true of health checks, and of the cluster's methods, which are on its own port behind the service token.
func needsNoKey(method string) bool {
	return strings.HasPrefix(method, healthPrefix) || strings.HasPrefix(method, clusterPrefix)
}

func authorization(ctx context.Context) string {
	return strings.Join(metadata.ValueFromIncomingContext(ctx, "authorization"), ",")
}

func (s *server) unaryGate(ctx context.Context, request any, call *grpc.UnaryServerInfo, next grpc.UnaryHandler) (response any, _ error) {
	if needsNoKey(call.FullMethod) {
		return next(ctx, request)
	}
	err := s.gate(ctx, s.operations[call.FullMethod], authorization(ctx), func(ctx context.Context) (err error) {
		response, err = next(ctx, request)
		return err
	})
	return response, err
}

func (s *server) streamGate(service any, stream grpc.ServerStream, call *grpc.StreamServerInfo, next grpc.StreamHandler) error {
	if needsNoKey(call.FullMethod) {
		return next(service, stream)
	}
	return s.gate(stream.Context(), s.operations[call.FullMethod], authorization(stream.Context()), func(ctx context.Context) error {
		return next(service, gatedStream{&middleware.WrappedServerStream{ServerStream: stream, WrappedContext: ctx}})
	})
}

// A gatedStream sends nothing once its caller has lost its role, however much a handler has at hand.
type gatedStream struct{ grpc.ServerStream }

func (g gatedStream) SendMsg(message any) error {
	if err := context.Cause(g.Context()); err != nil {
		return err
	}
	return g.ServerStream.SendMsg(message)
}

// gated serves a plain HTTP route. Its handler returns an error only if it has written nothing.
func (s *server) gated(op operation, handle func(http.ResponseWriter, *http.Request) error) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		err := s.gate(r.Context(), op, r.Header.Get("Authorization"), func(ctx context.Context) error { return handle(w, r.WithContext(ctx)) })
		if err != nil {
			s.refuse(err).ServeHTTP(w, r)
		}
	})
}

// authenticated turns strangers away before a request's body is read. The gate comes later.
func (s *server) authenticated(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, err := s.Directory.Authenticate(r.Context(), r.Header.Get("Authorization")); err != nil {
			s.refuse(err).ServeHTTP(w, r)
			return
		}
		next.ServeHTTP(w, r)
	})
}

// watched ends a front end's connection with its caller's key. The front end answers strangers itself.
func (s *server) watched(frontend http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		principal, err := s.Directory.Authenticate(r.Context(), r.Header.Get("Authorization"))
		if fault.Is(err, fault.KindUnavailable) {
			s.refuse(err).ServeHTTP(w, r)
			return
		}
		if err == nil {
			ctx, stop := s.Directory.Watch(r.Context(), principal)
			defer stop()
			r = r.WithContext(ctx)
		}
		frontend.ServeHTTP(w, r)
	})
}
