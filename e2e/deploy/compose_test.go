package deploy_test

import (
	"crypto/rand"
	"fmt"
	"strings"
	"syscall"
	"testing"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/spindle/spindle/client"
	"github.com/spindle/spindle/e2e/deploy/loopback"
	"github.com/spindle/spindle/e2e/rig"
	"github.com/spindle/spindle/internal/scripted"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

const (
	executors, samplers = 3, 2

	// work uses the image's tools. Its sandbox has two seccomp filters at least: the profile and its own.
	work = `set -e; [ "$(sed -n 's/^Seccomp_filters:\s*//p' /proc/self/status)" -ge 2 ]
python3 -c 'import multiprocessing as m; print(sum(m.Pool(2).map(abs, [-1, -2])))' >sum
node -e 'require("fs").appendFileSync("sum", require("child_process").execSync("echo 4"))'
git init -q && git add . && git commit -qm Sum && echo committed`
)

func secrets() map[string]string {
	return map[string]string{"POSTGRES_PASSWORD": rand.Text(), "NATS_PASSWORD": rand.Text()}
}

func TestCompose(t *testing.T) {
	t.Parallel()
	user, variables, release := rig.NewOrdinaryUser(t), secrets(), make(chan struct{})
	// The model runs its input as a command, and holds its first answers back.
	user.UseModel(&scripted.Server{Respond: func(r *scripted.Request) scripted.Reply {
		if r.Step() == 0 {
			return scripted.Reply{scripted.Call("exec_command", map[string]any{"cmd": r.UserText(), "yield_time_ms": 30_000})}
		}
		return scripted.Reply{scripted.Hold(release), scripted.Text(r.LastOutput())}
	}})
	variables["OPENAI_API_KEY"] = user.Env["OPENAI_API_KEY"]
	variables["SPINDLE_CONFIG"] = user.Write("config.toml", fmt.Sprintf("openai_base_url = %q\n", user.Env["OPENAI_BASE_URL"]))
	s := readStack(t, user, variables, map[string]int{"executor": executors, "sampler": samplers})
	processes := s.up()
	api := user.Connect(s.containers("orchestrator")[0].address("7480"), strings.TrimSpace(user.Read("volumes/operator-key/value")))
	_, err := api.Secrets.PutSecret(t.Context(), &spindlev1.PutSecretRequest{Name: "GIT", Value: "needs the encryption key", Use: &spindlev1.SecretUse{
		Kind: &spindlev1.SecretUse_Hosts{Hosts: &spindlev1.HostCredential{Hosts: []string{"git.test"}}},
	}})
	must(t, err)
	awaitMembers(t, api, samplers+executors, func(m *spindlev1.Member) bool { return m.GetState() == spindlev1.MemberState_MEMBER_STATE_SERVING })

	var threads []*spindlev1.CreateThreadResponse
	for range 2 * executors {
		created, err := api.Threads.CreateThread(t.Context(), &spindlev1.CreateThreadRequest{Input: &spindlev1.Input{Text: work}})
		must(t, err)
		threads = append(threads, created)
	}
	awaitMembers(t, api, executors, func(m *spindlev1.Member) bool { return m.GetLoad() > 0 })
	close(release)
	for _, created := range threads {
		expectAnswer(t, api, created.GetThread().GetId(), created.GetRouting(), "committed")
	}

	// Scaling in moves workspaces through the shared volume.
	for _, process := range processes["executor"][1:] {
		process.Signal(syscall.SIGTERM)
		if result := process.Wait(); result.Code != 0 {
			t.Errorf("an executor ended with %v", result)
		}
	}
	for _, created := range threads {
		id := created.GetThread().GetId()
		routing, err := api.Threads.SubmitInput(t.Context(), &spindlev1.SubmitInputRequest{ThreadId: id, Input: &spindlev1.Input{Text: "git show HEAD:sum"}})
		must(t, err)
		expectAnswer(t, api, id, routing, "3\n4\n")
		eventually(t, func() error {
			_, err := api.Facts.GetFact(t.Context(), &spindlev1.GetFactRequest{TurnId: routing.GetTurnId()})
			return err
		})
	}
}

// up returns Spindle's processes, by service, once all are healthy.
func (s *stack) up() map[string][]*rig.Process {
	s.t.Helper()
	loopback.StartPostgres(s.t, s.t.TempDir(), s.containers("postgres")[0].address("5432"))
	s.containers("nats")[0].startNATS()
	if result := s.containers("bootstrap")[0].startSpindle().Wait(); result.Code != 0 {
		s.t.Fatalf("bootstrap ended with %v", result)
	}
	processes := map[string][]*rig.Process{}
	for _, service := range []string{"metadata", "orchestrator", "sampler", "executor"} {
		for _, c := range s.containers(service) {
			processes[service] = append(processes[service], c.startSpindle())
			c.awaitHealth()
		}
	}
	return processes
}

func awaitMembers(t *testing.T, api *client.Client, want int, counts func(*spindlev1.Member) bool) {
	t.Helper()
	eventually(t, func() error {
		list, err := api.Members.ListMembers(t.Context(), &spindlev1.ListMembersRequest{})
		must(t, err)
		found := 0
		for _, member := range list.GetMembers() {
			if counts(member) {
				found++
			}
		}
		if found != want {
			return fmt.Errorf("%d members count, not %d: %v", found, want, list)
		}
		return nil
	})
}

func expectAnswer(t *testing.T, api *client.Client, threadID string, routing *spindlev1.Routing, want string) {
	t.Helper()
	turn, err := api.Threads.GetTurn(t.Context(), &spindlev1.GetTurnRequest{ThreadId: threadID, TurnId: routing.GetTurnId(), Wait: durationpb.New(rig.Patience)})
	must(t, err)
	if !strings.Contains(turn.GetAnswer(), want) {
		t.Errorf("want an answer with %q, got %v", want, turn)
	}
}
