package api_test

import (
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/google/uuid"
	"github.com/tidwall/gjson"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/reflection/grpc_reflection_v1"

	"github.com/spindle/spindle/internal/scripted"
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

func TestHealthAndReflection(t *testing.T) {
	t.Parallel()
	c := newCluster(t, scripted.Echo)
	health := must(grpc_health_v1.NewHealthClient(newCaller(t, c.address, "").conn).Check(t.Context(), &grpc_health_v1.HealthCheckRequest{}))(t)
	equal(t, "health", health.GetStatus(), grpc_health_v1.HealthCheckResponse_SERVING)
	stream := must(grpc_reflection_v1.NewServerReflectionClient(c.conn).ServerReflectionInfo(t.Context()))(t)
	check(t, stream.Send(&grpc_reflection_v1.ServerReflectionRequest{MessageRequest: &grpc_reflection_v1.ServerReflectionRequest_ListServices{}}))
	contains(t, must(stream.Recv())(t).String(), "spindle.v1.ThreadService", "spindle.v1.FactService")
}
