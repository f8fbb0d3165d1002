package binary_test

import (
	"io"
	"net/http"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/spindle/spindle/e2e/rig"
	"github.com/spindle/spindle/internal/scripted"
)

func examplePath(t *testing.T, name string) string {
	t.Helper()
	path, err := filepath.Abs("../../examples/" + name)
	must(t, err)
	return path
}

func program(t *testing.T, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	must(t, err)
	return path
}

// exampleServer runs a task as a command, and fails one that says "fail".
func exampleServer(t *testing.T) (*rig.User, *rig.Dev) {
	t.Helper()
	user, model := rig.NewUser(t), obedient()
	obey := model.Respond
	model.Respond = func(r *scripted.Request) scripted.Reply {
		if r.UserText() == "fail" {
			return scripted.Reply{scripted.Fail(http.StatusBadRequest, "invalid_request", "no such luck")}
		}
		return obey(r)
	}
	user.UseModel(model)
	dev := user.Dev("--allow-private", "127.0.0.1")
	user.Env["SPINDLE_SERVER"] = "http://" + dev.Address
	return user, dev
}

func expectTheExample(t *testing.T, user *rig.User, command ...string) {
	t.Helper()
	run := func(task string) rig.Result {
		return rig.Start(t, user.Command(command[0], append(command[1:], task)...)).Wait()
	}
	expect(t, run(`echo "it's \"made\"" >file`), 0, "Done.", `+it's "made"`)
	if failed := run("fail"); failed.Code == 0 || !strings.Contains(failed.Stderr, "no such luck") {
		t.Errorf("want %s to fail with its turn, got %v", command, failed)
	}
}

func TestTheExamples(t *testing.T) {
	t.Parallel()
	user, dev := exampleServer(t)
	if output, err := exec.CommandContext(t.Context(), "go", "build", "-ldflags=-w", "-o", user.Mkdir("bin"), examplePath(t, "go"), examplePath(t, "webhook")).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	user.Env["WEBHOOK_SECRET"] = "whsec_" + strings.Repeat("abcd", 8)
	receiver := rig.Start(t, user.Command(user.Path("bin/webhook"), "127.0.0.1:0"))
	expect(t, user.Run("webhook", "put", "example", receiver.Await(`listening at (\S+)\n`), "--secret-file", user.Write("secret", user.Env["WEBHOOK_SECRET"])), 0)

	expectTheExample(t, user, user.Path("bin/go"))
	receiver.Await(`turn.ended thread=\S+ status=TURN_STATUS_COMPLETED tokens=[1-9]`)
	expectTheExample(t, user, examplePath(t, "curl/task.sh"))
	expectTheExample(t, user, program(t, "node"), examplePath(t, "typescript/generated/main.js")) // `make lint` builds it.
	expectEveryMethodInOpenAPI(t, dev)
}

func expectEveryMethodInOpenAPI(t *testing.T, dev *rig.Dev) {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+dev.Address+"/openapi.json", nil)
	must(t, err)
	response, err := http.DefaultClient.Do(request)
	must(t, err)
	defer response.Body.Close()
	document, err := io.ReadAll(response.Body)
	must(t, err)
	roles := map[string]string{}
	for _, path := range gjson.GetBytes(document, "paths").Map() {
		for _, operation := range path.Map() {
			roles[operation.Get("operationId").Str] = operation.Get("x-role").Str
		}
	}
	roles["Download"] = roles["DownloadFile"]
	eachMethod(func(method protoreflect.MethodDescriptor) {
		if roles[string(method.Name())] == "" {
			t.Errorf("the OpenAPI document lacks %s, or its role", method.Name())
		}
	})
}
