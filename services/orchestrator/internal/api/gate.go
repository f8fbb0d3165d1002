package api

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"strings"
	"time"

	"github.com/google/uuid"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/admission"
	"github.com/spindle/spindle/services/orchestrator/internal/audit"
	"github.com/spindle/spindle/services/orchestrator/internal/auth"
)

// longRead is when a read that is still going on enters the audit log, as one that was allowed.
const longRead = time.Second

// These have no method in the protos.
var (
	readMetrics = audit.Method{Name: "ReadMetrics", Role: spindlev1.AccessRole_ACCESS_ROLE_OPERATOR, Kind: spindlev1.AuditKind_AUDIT_KIND_READ}
	readSchema  = audit.Method{Name: "ReadSchema", Role: spindlev1.AccessRole_ACCESS_ROLE_VIEWER, Kind: spindlev1.AuditKind_AUDIT_KIND_READ}
	connect     = audit.Method{Name: "Connect", Role: spindlev1.AccessRole_ACCESS_ROLE_VIEWER, Kind: spindlev1.AuditKind_AUDIT_KIND_READ}
)

// witnessed has the changes whose handlers commit the audit entry with the thread's events, which spares a
// turn's path a commit. The entry of any other change is committed before its handler runs.
var witnessed = map[string]bool{
	"CreateThread": true, "ForkThread": true, "UpdateThread": true, "SubmitInput": true, "InterruptTurn": true, "AnswerQuestion": true,
}

// declaredMethods reads, by full name, what the protos declare of a server's methods. One that it lacks has no role.
func declaredMethods(server *grpc.Server) map[string]audit.Method {
	methods := map[string]audit.Method{}
	for service, info := range server.GetServiceInfo() {
		for _, served := range info.Methods {
			fullName := fmt.Sprintf("/%s/%s", service, served.Name)
			found, _ := protoregistry.GlobalFiles.FindDescriptorByName(protoreflect.FullName(service + "." + served.Name))
			if strings.HasPrefix(service, "grpc.reflection.") {
				methods[fullName] = readSchema
			} else if declared, ok := found.(protoreflect.MethodDescriptor); ok {
				methods[fullName] = audit.MethodOf(declared)
			}
		}
	}
	return methods
}

// A visit is one request, by whichever protocol it came.
type visit struct {
	method                 audit.Method
	authorization, address string
	// request is nil if the handler reads it, and then calls accept.
	request proto.Message
	// forwarded, if not zero, is its id on the node that took it, and that keeps its account.
	forwarded uuid.UUID
}

type handler func(context.Context) (response proto.Message, err error)

// gate is the one way to a handler. It runs it as the caller, if that has the role, and keeps the audit log.
func (s *server) gate(ctx context.Context, v visit, handle handler) error {
	principal, err := s.Directory.Authenticate(ctx, v.authorization)
	call := s.beginCall(v, principal)
	var response proto.Message
	if err == nil {
		response, err = s.admit(audit.NewContext(ctx, call), v, principal, handle)
	}
	outcome := toStatus(ctx, s.Logger, err)
	if v.forwarded == uuid.Nil {
		call.End(outcome.Code(), response)
	}
	return outcome.Err()
}

func (s *server) beginCall(v visit, principal auth.Principal) *audit.Call {
	id := v.forwarded
	if id == uuid.Nil {
		id = audit.NewID()
	}
	return s.Audit.Begin(id, v.method, audit.Caller{
		Address: v.address, Tenant: principal.Tenant, TenantName: principal.TenantName, Actor: principal.Actor, Role: principal.Role,
	})
}

func (s *server) admit(ctx context.Context, v visit, principal auth.Principal, handle handler) (_ proto.Message, err error) {
	if v.request != nil {
		err = accept(ctx, v.request)
	}
	if err := cmp.Or(principal.Require(v.method.Role), err); err != nil {
		return nil, err
	}
	if err := s.Tenants.Meet(ctx, principal.Tenant); err != nil {
		return nil, err
	}
	principal.Allowance = s.Tenants.Allowance(principal.Tenant)
	if v.forwarded == uuid.Nil {
		if err := s.countRequest(v, principal); err != nil {
			return nil, err
		}
	}
	if ctx = auth.NewContext(ctx, principal); !v.method.Changes() {
		return s.read(ctx, v, handle)
	}
	if !witnessed[v.method.Name] && v.forwarded == uuid.Nil {
		if err := audit.From(ctx).Announce(ctx); err != nil {
			return nil, err
		}
	}
	return handle(ctx)
}

// countRequest spares what only operators can do, so that no quota keeps them from changing it.
func (s *server) countRequest(v visit, principal auth.Principal) error {
	if v.method.Role == spindlev1.AccessRole_ACCESS_ROLE_OPERATOR {
		return nil
	}
	lane := admission.LaneUsual
	switch v.request.(type) {
	case *spindlev1.InterruptTurnRequest, *spindlev1.AnswerQuestionRequest:
		lane = admission.LaneUrgent
	case *spindlev1.ListKeysRequest, *spindlev1.RevokeKeyRequest:
		lane = admission.LaneKeys
	}
	return s.Admission.CountRequest(principal.Tenant, principal.Allowance.GetQuotas(), lane)
}

// read cuts a handler short when its caller's key or token ends. A change, once begun, is finished.
func (s *server) read(ctx context.Context, v visit, handle handler) (proto.Message, error) {
	ctx, stop := s.Directory.Watch(ctx, auth.From(ctx))
	defer stop()
	if v.forwarded == uuid.Nil {
		defer time.AfterFunc(longRead, func() { audit.From(ctx).End(codes.OK, nil) }).Stop()
	}
	response, err := handle(ctx)
	if err != nil && ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	return response, err
}

// accept refuses an invalid request, and tells the audit log what a valid one is about.
func accept(ctx context.Context, request proto.Message) error {
	err := validate(request)
	if err == nil {
		audit.From(ctx).About(request)
	}
	return err
}

// hostOf leaves out a connection's port. Only the front end's pipe has none.
func hostOf(address string) string {
	host, _, err := net.SplitHostPort(address)
	if err != nil {
		return "gateway"
	}
	return host
}
