package binary_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/spindle/spindle/e2e/rig"
	"github.com/spindle/spindle/internal/batch"
	"github.com/spindle/spindle/internal/imagetest"
	"github.com/spindle/spindle/internal/scripted"
)

var batchTasks = flag.Int("batch-tasks", 300, "how many tasks BenchmarkBatch runs")

func resultsIn(t testing.TB, user *rig.User) map[string]batch.Result {
	t.Helper()
	results := map[string]batch.Result{}
	for line := range strings.Lines(user.Read("work/tasks.results/results.jsonl")) {
		var result batch.Result
		must(t, json.Unmarshal([]byte(line), &result))
		results[result.ID] = result
	}
	return results
}

// imageTask mends a file of the image, or fails to, under a check and a hidden one.
func imageTask(id, image, prompt string) string {
	return fmt.Sprintf(`{"id": %q, "prompt": %q, "image": %q, "environment": {"from_image": {"folder": "/testbed"}}, "limits": {"max_steps": 5},`+
		` "checks": [{"command": "test -s module"}, {"command": "touch planted; grep fixed module", "hidden": true}]}`+"\n", id, prompt, image)
}

// A moodyModel obeys, except for some prompts, and counts the turns that each prompt has begun.
type moodyModel struct {
	mu             sync.Mutex
	begun          map[string]int
	reached, going chan struct{}
}

func (m *moodyModel) respond(r *scripted.Request) scripted.Reply {
	m.mu.Lock()
	if r.Step() == 0 {
		m.begun[r.UserText()]++
	}
	begun := m.begun[r.UserText()]
	m.mu.Unlock()
	switch {
	case r.UserText() == "true outage" && begun == 1 && r.Step() == 1:
		return scripted.Reply{scripted.Fail(http.StatusServiceUnavailable, "", "overloaded")}
	case r.UserText() == "true wrong key" && begun == 1:
		return scripted.Reply{scripted.Fail(http.StatusUnauthorized, "invalid_api_key", "wrong key")}
	case r.UserText() == "true slow" && r.Step() == 0:
		close(m.reached)
		<-m.going
	}
	return obey(r)
}

func TestABatchResumesAndRetriesOnlyWhatIsNotTheModelsDoing(t *testing.T) {
	t.Parallel()
	user, registry := rig.NewUser(t), imagetest.NewRegistry(t)
	model := &moodyModel{begun: map[string]int{}, reached: make(chan struct{}), going: make(chan struct{})}
	user.UseModel(&scripted.Server{Respond: model.respond})
	user.Write("home/.config/spindle/config.toml", fmt.Sprintf("model_provider = 'once'\nmodel = 'gpt-5.5'\n[model_providers.once]\nbase_url = %q\n"+
		"request_max_retries = 0\nstream_max_retries = 0\n", user.Env["OPENAI_BASE_URL"]))
	user.Env["SPINDLE_SERVER"] = user.Dev("--allow-private", registry.Host).Address
	image := pushTools(t, registry)
	tasks := imageTask("good", image, "echo fixed > module") + imageTask("bad", image, "echo wrong > module") +
		`{"id": "outage", "prompt": "true outage"}
		{"id": "limited", "prompt": "true limited", "limits": {"max_steps": 1}}
		{"id": "slow", "prompt": "true slow"}
		{"id": "key", "prompt": "true wrong key"}` + "\n" + imageTask("absent", registry.Host+"/absent:1", "true")
	user.Write("work/tasks.jsonl", tasks)
	command := []string{"batch", "tasks.jsonl", "--retry-after", "1ms", "--parallel", "1"}

	stopped := user.Start(command...)
	<-model.reached
	stopped.PressCtrlC()
	expect(t, stopped.Wait(), 130, "1/7  passed", "2/7  failed", "hidden check", "3/7  unchecked", "2 attempts", "4/7  limited", "4 of 7 ended")
	close(model.going)
	expect(t, user.Run(command...), 1, "Going on from 4 of 7", "unchecked  slow", "error      key", "error      absent")
	user.Write("work/tasks.jsonl", strings.Replace(tasks, "/absent:1", "/tools:1", 1))
	expect(t, user.Run(command...), 4, "7 of 7 ended, 1 passed, 3 unchecked, 2 failed, 1 limited")

	want := map[string]int{"echo fixed > module": 1, "echo wrong > module": 1, "true outage": 2, "true limited": 1, "true slow": 1, "true wrong key": 2, "true": 1}
	if diff := cmp.Diff(want, model.begun); diff != "" {
		t.Errorf("the turns that were begun (-want +got):\n%s", diff)
	}
	results := resultsIn(t, user)
	good, bad := results["good"], results["bad"]
	if patch := user.Read("work/tasks.results/" + good.Patch); !strings.HasSuffix(patch, "-buggy\n+fixed\n") || strings.Contains(patch, "planted") {
		t.Errorf("the patch is %q", patch)
	}
	if good.Tokens == 0 || good.Seconds == 0 || good.Checks[1].Output != "fixed\n" || bad.Code != "check_failed" || bad.Patch == "" || results["outage"].Tokens <= results["slow"].Tokens {
		t.Errorf("the results are %+v", results)
	}
	expectOneLine(t, user.Run(append(command, "--max-steps", "3")...), 2, "has changed", "another folder")
}

// BenchmarkBatch gives the rate of tasks that each have an image, a command, a check and a hidden one.
func BenchmarkBatch(b *testing.B) {
	user, registry := rig.NewUser(b), imagetest.NewRegistry(b)
	user.UseModel(&scripted.Server{Respond: obey})
	user.Env["SPINDLE_SERVER"] = user.Dev("--allow-private", registry.Host).Address
	var tasks strings.Builder
	image := pushTools(b, registry)
	for i := range *batchTasks {
		tasks.WriteString(imageTask(fmt.Sprint("task-", i), image, "echo fixed > module"))
	}
	user.Write("work/tasks.jsonl", tasks.String())
	for i := 0; b.Loop(); i++ {
		if result := user.Run("batch", "tasks.jsonl", "--parallel", "16", "--out", fmt.Sprint(i)); !strings.Contains(result.Stdout, fmt.Sprint(*batchTasks, " passed")) {
			b.Fatal(result)
		}
	}
	b.ReportMetric(float64(*batchTasks*b.N)/b.Elapsed().Seconds(), "tasks/s")
}
