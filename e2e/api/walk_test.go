package api_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"

	"buf.build/go/protovalidate"
	"google.golang.org/genproto/googleapis/api/annotations"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/spindle/spindle/internal/scripted"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// classified is in the content of each of the owner's records. Those that go by a name are named "private".
const classified = "classified"

// examples has, by a field's name, a valid value that names nobody's record.
var examples = map[string]string{
	"input": `{text: "x"}`, "answer": `{decision: DECISION_ACCEPT}`, "command": `"true"`, "until_idle": "true", "role": "ACCESS_ROLE_VIEWER",
	"value": `"some-value"`, "objective": `"x"`, "SetGoalRequest.status": "GOAL_STATUS_PAUSED", "use": `{hosts {hosts: "example.com"}}`,
	"PutWebhookRequest.spec": `{url: "http://refused-for-its-user@127.0.0.1"}`,
	"PutIssuerRequest.spec":  `{url: "http://127.0.0.1:1" audiences: "a"}`, "DownloadRequest.kind": "DOWNLOAD_KIND_ARCHIVE",
}

// plainRoutes has the HTTP routes of the methods that stream.
var plainRoutes = map[string][]string{
	"FollowEvents": {"/v1/threads/{thread_id}/events?until_idle=true"},
	"Download": {
		"/v1/environments/{environment_id}/files/dir/file", "/v1/environments/{environment_id}/archive",
		"/v1/environments/{environment_id}/archive/dir", "/v1/environments/{environment_id}/patch",
	},
}

// ownRecords gives a tenant one record of each kind, and returns what names them, by the name of a request's field.
func ownRecords(owner team) map[string]string {
	t := owner.tb
	thread := owner.threadWith("dir/file", classified)
	turn := thread.ask(classified)
	owner.fact(turn.GetId())
	events := thread.follow(0, func(e *spindlev1.Event) bool { return e.GetStepStarted() != nil })
	must(owner.putAgent("private", briefed(classified)))(t)
	owner.putSkill("private", classified)
	owner.install(false, manifestPath, `{"name": "private", "description": "`+classified+`"}`)
	use := &spindlev1.SecretUse{Kind: &spindlev1.SecretUse_Hosts{Hosts: &spindlev1.HostCredential{Hosts: []string{classified + ".test"}}}}
	secrets := spindlev1.NewSecretServiceClient(owner.conn)
	must(secrets.PutSecret(t.Context(), &spindlev1.PutSecretRequest{Name: "private", Value: classified, Use: use}))(t)
	must(secrets.PutThreadSecret(t.Context(), &spindlev1.PutThreadSecretRequest{ThreadId: thread.id, Name: "private", Value: classified, Use: use}))(t)
	owner.unreachableWebhook("private", "/"+classified)
	key := must(owner.keys().CreateKey(t.Context(), &spindlev1.CreateKeyRequest{Name: classified, Role: viewer}))(t)
	memory := thread.id // Any id will do.
	owner.cluster.sql("INSERT INTO orchestrator.memories (tenant_id, id, agent, kind, title, body) VALUES ($1, $2, '', 1, $3, $3) RETURNING 1", owner.id, memory, []byte(classified))
	return map[string]string{
		"tenant": owner.name, "memory_id": memory, "name": "private", "plugin_id": "private@local", "key_id": key.GetKey().GetId(),
		"thread_id": thread.id, "turn_id": turn.GetId(), "last_turn_id": turn.GetId(), "question_id": thread.id, "member_id": thread.id,
		"environment_id": thread.get().GetEnvironments()[0].GetId(), "sha256": events[len(events)-1].GetStepStarted().GetSetupSha256(),
	}
}

// A probe is one way to call one method, about the owner's records.
type probe struct {
	method protoreflect.MethodDescriptor
	// route is empty for gRPC.
	verb, route string
	request     *dynamicpb.Message
}

func (p probe) String() string {
	return strings.TrimSpace(fmt.Sprint(p.method.Name(), " ", p.verb, " ", p.route))
}

func (p probe) role() spindlev1.AccessRole {
	return proto.GetExtension(p.method.Options(), spindlev1.E_Role).(spindlev1.AccessRole)
}

func routeOf(method protoreflect.MethodDescriptor) (verb, route string) {
	rule := proto.GetExtension(method.Options(), annotations.E_Http).(*annotations.HttpRule)
	for verb, route := range map[string]string{"GET": rule.GetGet(), "PUT": rule.GetPut(), "POST": rule.GetPost(), "PATCH": rule.GetPatch(), "DELETE": rule.GetDelete()} {
		if route != "" {
			return verb, route
		}
	}
	return "GET", ""
}

func (p probe) reads() bool {
	verb, _ := routeOf(p.method)
	return verb == "GET"
}

var variable = regexp.MustCompile(`\{(\w+)\}`)

// pointsAtTheOwner reports whether a request could mean no record but the owner's.
func (p probe) pointsAtTheOwner() bool {
	_, route := routeOf(p.method)
	return strings.Contains(route, "_id}") || p.method.IsStreamingServer() || p.method.Input().Fields().ByName("tenant") != nil
}

// probes has every method of the public API, by gRPC and by each of its routes.
func probes(t *testing.T, records map[string]string) (all []probe) {
	t.Helper()
	protoregistry.GlobalFiles.RangeFilesByPackage("spindle.v1", func(file protoreflect.FileDescriptor) bool {
		for i := range file.Services().Len() {
			for j := range file.Services().Get(i).Methods().Len() {
				all = append(all, probesOf(t, file.Services().Get(i).Methods().Get(j), records)...)
			}
		}
		return true
	})
	slices.SortFunc(all, func(a, b probe) int { return cmp.Compare(a.String(), b.String()) })
	return all
}

func probesOf(t *testing.T, method protoreflect.MethodDescriptor, records map[string]string) []probe {
	t.Helper()
	all := []probe{{method: method, request: fill(t, method.Input(), records)}}
	if all[0].role() == spindlev1.AccessRole_ACCESS_ROLE_UNSPECIFIED {
		t.Fatalf("%s has no role: give it `option (spindle.v1.role)`", method.FullName())
	}
	verb, route := routeOf(method)
	routes := plainRoutes[string(method.Name())]
	if route != "" {
		routes = []string{route}
	} else if routes == nil {
		t.Fatalf("%s has no route: give it `option (google.api.http)`, or add it to plainRoutes", method.FullName())
	}
	for _, route := range routes {
		for _, named := range variable.FindAllStringSubmatch(route, -1) {
			if records[named[1]] == "" {
				t.Fatalf("%s takes a %s: have ownRecords make such a record", method.FullName(), named[1])
			}
		}
		all = append(all, probe{method, verb, route, all[0].request})
	}
	return all
}

func fill(t *testing.T, of protoreflect.MessageDescriptor, records map[string]string) *dynamicpb.Message {
	t.Helper()
	var text strings.Builder
	for i := range of.Fields().Len() {
		name := string(of.Fields().Get(i).Name())
		if value := cmp.Or(examples[string(of.Name())+"."+name], examples[name]); value != "" {
			fmt.Fprintf(&text, "%s: %s\n", name, value)
		} else if records[name] != "" {
			fmt.Fprintf(&text, "%s: %q\n", name, records[name])
		}
	}
	request := dynamicpb.NewMessage(of)
	if err := cmp.Or(prototext.Unmarshal([]byte(text.String()), request), protovalidate.Validate(request)); err != nil {
		t.Fatalf(`no valid %s can be made: add "%[1]s.FIELD" to examples, or a record to ownRecords (%v)`, of.Name(), err)
	}
	return request
}

var statusCodes = map[int]codes.Code{
	http.StatusOK: codes.OK, http.StatusUnauthorized: codes.Unauthenticated, http.StatusForbidden: codes.PermissionDenied,
	http.StatusNotFound: codes.NotFound, http.StatusNotImplemented: codes.Unimplemented,
}

// try returns how a call ended, and all that the caller was told.
func (c caller) try(p probe) (codes.Code, string) {
	if p.route == "" {
		return c.tryGRPC(p)
	}
	body, query := proto.CloneOf(p.request), url.Values{}
	fields := p.method.Input().Fields()
	path := variable.ReplaceAllStringFunc(p.route, func(named string) string {
		field := fields.ByName(protoreflect.Name(strings.Trim(named, "{}")))
		body.Clear(field)
		return p.request.Get(field).String()
	})
	content := string(must(protojson.Marshal(body))(c.tb))
	if p.verb == "GET" || p.verb == "DELETE" {
		for field, value := range body.Range {
			query.Set(string(field.Name()), value.String())
		}
		if content = ""; !p.method.IsStreamingServer() {
			path += "?" + query.Encode()
		}
	}
	code, told := c.rest(p.verb, path, content)
	if known, ok := statusCodes[code]; ok {
		return known, told
	}
	return codes.Unknown, told
}

func (c caller) tryGRPC(p probe) (_ codes.Code, told string) {
	ctx, cancel := context.WithTimeout(c.tb.Context(), patience)
	defer cancel()
	stream := must(c.conn.NewStream(ctx, &grpc.StreamDesc{ServerStreams: true}, fmt.Sprintf("/%s/%s", p.method.Parent().FullName(), p.method.Name())))(c.tb)
	_, _ = stream.SendMsg(p.request), stream.CloseSend() // Receiving gives the reason.
	for {
		response := dynamicpb.NewMessage(p.method.Output())
		if err := stream.RecvMsg(response); errors.Is(err, io.EOF) {
			return codes.OK, told
		} else if err != nil {
			return status.Code(err), told + err.Error()
		}
		told += prototext.Format(response)
	}
}

func (c caller) expect(p probe, who string, allowed ...codes.Code) string {
	c.tb.Helper()
	code, told := c.try(p)
	if !slices.Contains(allowed, code) {
		c.tb.Errorf("%s answers %s with %v, want %v: %.300s", p, who, code, allowed, told)
	}
	return told
}

func TestEveryMethodNeedsAKeyARoleAndItsOwnTenant(t *testing.T) {
	t.Parallel()
	c := newCluster(t, func(r *scripted.Request) reply { return reply{scripted.Text(r.UserText())} })
	owner, neighbour := c.team(nil), c.team(nil)
	records := ownRecords(owner)
	all, roles := probes(t, records), map[spindlev1.AccessRole]caller{operator: c.caller}
	for role := viewer; role < operator; role++ {
		roles[role] = owner.as(role)
	}
	revoked := owner.as(admin)
	must(owner.keys().RevokeKey(t.Context(), &spindlev1.RevokeKeyRequest{KeyId: revoked.identity().GetActor().GetId()}))(t)
	strangers := map[string]caller{"no key": newCaller(t, c.address, ""), "a revoked key": revoked}

	// What the owner can read shows that the requests name real records, and afterwards that those are unharmed.
	readAll := func() (found []string) {
		for _, p := range all {
			if p.reads() && p.role() < operator && strings.Contains(roles[p.role()].expect(p, "its owner", codes.OK), classified) && p.method.Name() != "ListAuditEntries" {
				found = append(found, p.String())
			}
		}
		return found
	}
	thread := chat{owner.caller, records["thread_id"]}
	before, lastSeq := readAll(), thread.get().GetLastSeq()
	contains(t, strings.Join(before, "\n"), "FollowEvents GET", "GetAgent", "GetTurn", "ListKeys", "Download GET")

	for _, p := range all {
		for who, stranger := range strangers {
			stranger.expect(p, who, codes.Unauthenticated)
		}
		for role := viewer; role < p.role(); role++ {
			contains(t, roles[role].expect(p, role.String(), codes.PermissionDenied), "needs the role")
		}
		code, told := neighbour.try(p)
		if want := map[bool]codes.Code{false: codes.NotFound, true: codes.PermissionDenied}[p.role() == operator]; code != want && (p.pointsAtTheOwner() || p.role() == operator) {
			t.Errorf("%s answers another tenant with %v, want %v: %.300s", p, code, want, told)
		}
		if strings.Contains(told, classified) || strings.Contains(told, owner.id) {
			t.Errorf("%s tells another tenant: %.300s", p, told)
		}
	}
	equal(t, "what the owner can read", readAll(), before)
	equal(t, "the end of the owner's thread", thread.get().GetLastSeq(), lastSeq)

	// The declared role is enough, and each call is on record. The tenant itself goes last.
	all = slices.DeleteFunc(all, func(p probe) bool { return p.route != "" })
	last := slices.IndexFunc(all, func(p probe) bool { return p.method.Name() == "DeleteTenant" })
	for _, p := range append(slices.Delete(slices.Clone(all), last, last+1), all[last]) {
		who := roles[p.role()]
		if code, told := who.try(p); slices.Contains([]codes.Code{codes.Unauthenticated, codes.PermissionDenied, codes.Unimplemented, codes.Internal}, code) {
			t.Errorf("%s refuses its own role: %s", p, told)
		}
		recorded := c.audit(&spindlev1.ListAuditEntriesRequest{Everyone: true, Method: string(p.method.Name()), Actor: who.identity().GetActor().GetId()})
		if len(recorded) == 0 || (recorded[0].GetKind() == spindlev1.AuditKind_AUDIT_KIND_READ) != (p.reads() || p.method.Name() == "InspectWorkspace") {
			t.Errorf("%s is in the audit log as %v", p, recorded)
		}
	}
}

func TestTheRoutesOutsideTheProtosAreGuardedToo(t *testing.T) {
	t.Parallel()
	c := newCluster(t, scripted.Echo)
	stranger, neighbour := newCaller(t, c.address, "wrong"), c.tenant()
	for path, want := range map[string][3]int{
		"/healthz": {200, 200, 200}, "/metrics": {401, 403, 200}, "/v1/threads": {401, 200, 200}, "/v1/nothing": {401, 404, 404}, "/nothing": {401, 404, 404},
	} {
		for i, who := range []caller{stranger, neighbour, c.caller} {
			code, _ := who.rest("GET", path, "")
			equal(t, fmt.Sprint(path, " for caller ", i), code, want[i])
		}
	}
}
