package api_test

import (
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/google/uuid"
	"github.com/tidwall/gjson"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/reflection/grpc_reflection_v1"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/spindle/spindle/internal/scripted"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

func TestRESTAndServerSentEvents(t *testing.T) {
	t.Parallel()
	c := newCluster(t, func(r *scripted.Request) reply { return reply{scripted.Text(r.UserText())} })
	// This is the content type of curl -d.
	code, created := c.rest("POST", "/v1/threads", `{"labels":{"a":"b"},"input":{"text":"two\nlines"}}`, "Content-Type", "application/x-www-form-urlencoded")
	equal(t, "status", code, http.StatusOK)
	path := "/v1/threads/" + gjson.Get(created, "thread.id").String()
	_, turn := c.rest("GET", path+"/turns/"+gjson.Get(created, "routing.turn_id").String()+"?wait=30s", "")
	equal(t, "answer", gjson.Get(turn, "answer").String(), "two\nlines")
	equal(t, "an empty bucket", gjson.Get(turn, "profile.compaction_ms").String(), "0")
	_, thread := c.rest("GET", path, "")
	equal(t, "state", gjson.Get(thread, "state").String(), "THREAD_STATE_IDLE")
	_, listed := c.rest("GET", "/v1/threads?label=a%3Db&state=THREAD_STATE_IDLE&page_size=5", "")
	equal(t, "threads", gjson.Get(listed, "threads.#").Int(), 1)

	_, stream := c.rest("GET", path+"/events?after=1&until_idle=true", "", "Last-Event-ID", "2")
	frames := regexp.MustCompile(`id: (\d+)\nevent: (\w+)\ndata: (.*)\n\n`).FindAllStringSubmatch(stream, -1)
	equal(t, "frames", int64(len(frames)), gjson.Get(thread, "last_seq").Int()-2)
	equal(t, "the first frame", frames[0][1]+" "+frames[0][2], "3 turn_started")
	equal(t, "the last frame", gjson.Get(frames[len(frames)-1][3], "turn_ended.answer").String(), "two\nlines")
}

func TestAMalformedRequestNamesItsField(t *testing.T) {
	t.Parallel()
	c := newCluster(t, scripted.Echo)
	path := "/v1/threads/" + c.newThread().id
	for _, bad := range []struct{ method, path, body, field string }{
		{"GET", "/v1/threads/42", "", "thread_id"},
		{"GET", "/v1/threads?page_size=-1", "", "page_size"},
		{"GET", "/v1/threads?page_size=many", "", "page_size"},
		{"GET", "/v1/threads?page_token=x", "", "page_token"},
		{"GET", "/v1/threads?label=bare", "", "label"},
		{"GET", "/v1/threads?state=ASLEEP", "", "state"},
		{"GET", "/v1/threads?colour=red", "", "colour"},
		{"GET", "/v1/facts?page_token=x", "", "page_token"},
		{"GET", path + "/items?page_token=x", "", "page_token"},
		{"GET", path + "/events?after=99", "", "after"},
		{"GET", path + "/events?after=x", "", "after"},
		{"GET", path + "/turns/" + uuid.NewString() + "?wait=-1s", "", "wait"},
		{"POST", "/v1/threads", `{"title":"typo"}`, "title"},
		{"POST", "/v1/threads", `{"name":5}`, "name"},
		{"POST", "/v1/threads", `{"name":`, "unexpected EOF"},
		{"POST", "/v1/threads", `{"labels":{"a=b":"c"}}`, "labels"},
		{"POST", "/v1/threads", `{"settings":{"model_provider":"nobody"}}`, "settings.model_provider"},
		{"POST", "/v1/threads", `{"settings":{"reasoning_effort":"heroic"}}`, "settings.reasoning_effort"},
		{"POST", "/v1/threads", `{"settings":{"permissions":{"allowed_hosts":["https://a.test/"]}}}`, "settings.permissions.allowed_hosts[0]"},
		{"POST", "/v1/threads", `{"environments":[{}]}`, "environments[0]"},
		{"POST", "/v1/threads", `{"environments":[{"id":"a"}],"no_environment":true}`, "no_environment"},
		{"POST", "/v1/threads", `{"environments":[{"create":{"bound":{"cwd":"relative"}}}]}`, "environments[0].create.bound.cwd"},
		{"POST", "/v1/threads", `{"environments":[{"create":{"git":{"url":"file:///etc"}}}]}`, "environments[0].create.git.url"},
		{"POST", "/v1/threads", `{"environments":[{"create":{"upload":{"archive":"bm90IGEgdGFy"}}}]}`, "environments[0].create"},
		{"POST", path + "/inputs", `{}`, "input"},
		{"POST", path + "/inputs", `{"input":{"text":" \n"}}`, "input"},
		{"POST", path + "/inputs", `{"input":{"text":"` + strings.Repeat("x", 1<<20+1) + `"}}`, "input.text"},
		{"POST", path + "/inputs", `{"input":{"text":"x"},"if_busy":"SHOUT"}`, "SHOUT"},
	} {
		code, body := c.rest(bad.method, bad.path, bad.body)
		if code != http.StatusBadRequest || gjson.Get(body, "code").Int() != int64(codes.InvalidArgument) || !strings.Contains(gjson.Get(body, "message").String(), bad.field) {
			t.Errorf("%s %s %.80s: %d %s", bad.method, bad.path, bad.body, code, body)
		}
	}
	equal(t, "threads", c.sql("SELECT count(*) FROM orchestrator.threads"), 1)
	equal(t, "leftovers", c.sql("SELECT count(*) FROM orchestrator.leftovers"), 0)
	code, _ := c.rest("GET", "/v2/threads", "")
	equal(t, "an unknown path", code, http.StatusNotFound)
}

// invoke calls a method with the given values in those of its string fields that it has.
func (c caller) invoke(method protoreflect.MethodDescriptor, values map[string]string) error {
	request := dynamicpb.NewMessage(method.Input())
	for name, value := range values {
		if field := method.Input().Fields().ByName(protoreflect.Name(name)); field != nil {
			request.Set(field, protoreflect.ValueOfString(value))
		}
	}
	if field := method.Input().Fields().ByName("input"); field != nil {
		request.Set(field, protoreflect.ValueOfMessage(say("x").ProtoReflect()))
	}
	if field := method.Input().Fields().ByName("answer"); field != nil {
		request.Set(field, protoreflect.ValueOfMessage((&spindlev1.Answer{Decision: accept}).ProtoReflect()))
	}
	if field := method.Input().Fields().ByName("kind"); field != nil {
		request.Set(field, protoreflect.ValueOfEnum(1))
	}
	stream, err := c.conn.NewStream(c.tb.Context(), &grpc.StreamDesc{ServerStreams: true}, fmt.Sprintf("/%s/%s", method.Parent().FullName(), method.Name()))
	if err != nil {
		return err
	}
	_ = stream.SendMsg(request)
	_ = stream.CloseSend()
	return stream.RecvMsg(dynamicpb.NewMessage(method.Output()))
}

func TestEveryMethodNeedsAKeyAndSeesOneTenant(t *testing.T) {
	t.Parallel()
	c := newCluster(t, scripted.Echo)
	thread := c.newThread()
	turn := thread.ask("private")
	c.fact(turn.GetId())
	events := thread.follow(0, func(e *spindlev1.Event) bool { return e.GetStepStarted() != nil })
	ours := map[string]string{
		"thread_id": thread.id, "turn_id": turn.GetId(), "environment_id": thread.get().GetEnvironments()[0].GetId(),
		"question_id": thread.id, "last_turn_id": turn.GetId(), "command": "true",
		"sha256": events[len(events)-1].GetStepStarted().GetSetupSha256(),
	}
	stranger, neighbour := newCaller(t, c.address, "wrong"), c.tenant()
	ours["name"] = must(c.putAgent("private", briefed("private")))(t).GetName()
	c.putSkill(ours["name"], "")
	var services []protoreflect.ServiceDescriptor
	for _, file := range []protoreflect.FileDescriptor{spindlev1.File_spindle_v1_agent_proto, spindlev1.File_spindle_v1_api_proto, spindlev1.File_spindle_v1_skill_proto} {
		for i := range file.Services().Len() {
			services = append(services, file.Services().Get(i))
		}
	}
	for _, service := range services {
		for j := range service.Methods().Len() {
			method := service.Methods().Get(j)
			wantCode(t, stranger.invoke(method, ours), codes.Unauthenticated)
			switch name := string(method.Name()); name {
			case "CreateThread", "CreateEnvironment", "ListThreads", "ListEnvironments", "ListFacts", "ListModels", "PutAgent", "ListAgents", "GetConfiguration", "PutConfiguration",
				"PutSkill", "ListSkills":
			default:
				if err := neighbour.invoke(method, ours); !strings.Contains(fmt.Sprint(err), "NotFound") {
					t.Errorf("%s with another tenant's ids: %v", name, err)
				}
			}
		}
	}
	equal(t, "the neighbour's agents", len(must(neighbour.agents().ListAgents(t.Context(), &spindlev1.ListAgentsRequest{}))(t).GetAgents()), 0)
	equal(t, "the neighbour's skills", len(must(neighbour.skills.ListSkills(t.Context(), &spindlev1.ListSkillsRequest{}))(t).GetSkills()), 0)
	equal(t, "the neighbour's threads", neighbour.listNames(&spindlev1.ListThreadsRequest{}), nil)
	equal(t, "the neighbour's facts", len(must(neighbour.facts.ListFacts(t.Context(), &spindlev1.ListFactsRequest{ThreadId: thread.id}))(t).GetFacts()), 0)
	equal(t, "our thread", thread.get().GetState(), spindlev1.ThreadState_THREAD_STATE_IDLE)

	for _, probe := range []struct {
		who  caller
		path string
		want int
	}{
		{stranger, "/v1/threads", 401},
		{stranger, "/metrics", 401},
		{stranger, "/v1/threads/" + thread.id + "/events", 401},
		{stranger, "/healthz", 200},
		{neighbour, "/metrics", 403},
		{neighbour, "/v1/threads/" + thread.id + "/events", 404},
	} {
		code, _ := probe.who.rest("GET", probe.path, "")
		equal(t, probe.path, code, probe.want)
	}
	wantCode(t, second(neighbour.threads.CreateThread(t.Context(), &spindlev1.CreateThreadRequest{Environments: bound(c.folder())})), codes.PermissionDenied, "operator")
	wantCode(t, second(c.threads.CreateThread(t.Context(), &spindlev1.CreateThreadRequest{Environments: bound(t.TempDir())})), codes.PermissionDenied)
}

func TestHealthAndReflection(t *testing.T) {
	t.Parallel()
	c := newCluster(t, scripted.Echo)
	health := must(grpc_health_v1.NewHealthClient(newCaller(t, c.address, "").conn).Check(t.Context(), &grpc_health_v1.HealthCheckRequest{}))(t)
	equal(t, "health", health.GetStatus(), grpc_health_v1.HealthCheckResponse_SERVING)
	stream := must(grpc_reflection_v1.NewServerReflectionClient(c.conn).ServerReflectionInfo(t.Context()))(t)
	check(t, stream.Send(&grpc_reflection_v1.ServerReflectionRequest{MessageRequest: &grpc_reflection_v1.ServerReflectionRequest_ListServices{}}))
	contains(t, must(stream.Recv())(t).String(), "spindle.v1.ThreadService", "spindle.v1.FactService")
}
