package audit

import (
	"strings"

	"google.golang.org/genproto/googleapis/api/annotations"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

const maxValueBytes = 256

// A Method is something that a caller can ask for.
type Method struct {
	Name string
	// Role is the least that it needs.
	Role spindlev1.AccessRole
	Kind spindlev1.AuditKind
	// route is its path over REST, whose variables name what it acts on.
	route string
}

// MethodOf reads what the protos declare. A method counts as a change unless it is a GET, only streams, or says that it has no side effects.
func MethodOf(declared protoreflect.MethodDescriptor) Method {
	options, _ := declared.Options().(*descriptorpb.MethodOptions)
	role, _ := proto.GetExtension(options, spindlev1.E_Role).(spindlev1.AccessRole)
	rule, _ := proto.GetExtension(options, annotations.E_Http).(*annotations.HttpRule)
	method := Method{
		Name: string(declared.Name()), Role: role, Kind: spindlev1.AuditKind_AUDIT_KIND_CHANGE,
		route: rule.GetGet() + rule.GetPut() + rule.GetPost() + rule.GetPatch() + rule.GetDelete(),
	}
	if declared.Input().Fields().ByName("answer") != nil {
		method.Kind = spindlev1.AuditKind_AUDIT_KIND_APPROVAL
	} else if rule.GetGet() != "" || declared.IsStreamingServer() || options.GetIdempotencyLevel() == descriptorpb.MethodOptions_NO_SIDE_EFFECTS {
		method.Kind = spindlev1.AuditKind_AUDIT_KIND_READ
	}
	return method
}

// Changes reports whether it is more than a read.
func (m Method) Changes() bool {
	return m.Kind == spindlev1.AuditKind_AUDIT_KIND_CHANGE || m.Kind == spindlev1.AuditKind_AUDIT_KIND_APPROVAL
}

// A subject takes only fields that are known to name something, so no new field can leak a value or a message.
type subject map[string]string

func (s subject) add(name, value string) {
	if value != "" && s[name] == "" {
		s[name] = strings.ToValidUTF8(value[:min(len(value), maxValueBytes)], "")
	}
}

// addFields takes ids, enums and versions, and the strings that `named` accepts.
func (s subject) addFields(message protoreflect.Message, named func(string) bool) {
	message.Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		switch name := string(field.Name()); {
		case field.IsList() || field.IsMap() || name == "tenant_id": // Nothing outside a tenant may keep its id.
		case field.Enum() != nil:
			if choice := field.Enum().Values().ByNumber(value.Enum()); choice != nil {
				s.add(name, string(choice.Name()))
			}
		case name == "version", field.Kind() == protoreflect.StringKind && (strings.HasSuffix(name, "_id") || named(name)):
			s.add(name, value.String())
		}
		return true
	})
}

func (s subject) addRequest(method Method, request proto.Message) {
	s.addFields(request.ProtoReflect(), func(name string) bool { return name == "tenant" || strings.Contains(method.route, "{"+name+"}") })
	switch request := request.(type) {
	case *spindlev1.AnswerQuestionRequest:
		s.add("decision", request.GetAnswer().GetDecision().String())
	case *spindlev1.CreateTenantRequest:
		s.add("tenant", request.GetName())
	case *spindlev1.CreateKeyRequest:
		s.add("name", request.GetName())
	case *spindlev1.DownloadRequest:
		s.add("path", request.GetPath())
	}
}

// addResponse takes what a change has made.
func (s subject) addResponse(response proto.Message) {
	switch response := response.(type) {
	case *spindlev1.CreateThreadResponse:
		s.add("thread_id", response.GetThread().GetId())
		s.add("turn_id", response.GetRouting().GetTurnId())
	case *spindlev1.Thread:
		if response.GetFork() != nil && !strings.EqualFold(s["thread_id"], response.GetId()) {
			s.add("fork_id", response.GetId())
		}
	case *spindlev1.Environment:
		s.add("environment_id", response.GetId())
	case *spindlev1.CreateKeyResponse:
		s.add("key_id", response.GetKey().GetId())
	case *spindlev1.Plugin:
		s.add("plugin_id", response.GetId())
		s.add("sha256", response.GetSha256())
	default:
		s.addFields(response.ProtoReflect(), func(string) bool { return false })
	}
}
