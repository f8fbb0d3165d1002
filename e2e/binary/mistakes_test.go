package binary_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/spindle/spindle/e2e/rig"
	"github.com/spindle/spindle/internal/localpg/pgtest"
	"github.com/spindle/spindle/internal/natstest"
)

func TestMistakesGetOneLine(t *testing.T) {
	t.Parallel()
	taken, nats, postgres := takenAddress(t), natstest.Start(t), pgtest.NewDatabase(t)
	const (
		mesh = "SPINDLE_SERVICE_TOKEN=secret "
		free = " --listen 127.0.0.1:0"
	)
	for _, c := range []struct {
		line string
		code int
		want string
	}{
		{"runn", 2, "Did you mean this? run"},
		{"run --colour task", 2, "unknown flag: --colour"},
		{"run", 2, "no task"},
		{"run --sandbox none task", 2, "read-only, workspace-write, danger-full-access"},
		{"run --allow-host https://example.test/ task", 2, "--allow-host"},
		{"run --ask-for-approval granular[hosts] task", 2, "granular[sandbox_approval,request_permissions,rules]"},
		{"dev --tls-cert ../bad.toml" + free, 2, "both --tls-cert and --tls-key"},
		{"dev --tls-cert= --tls-key=" + free, 2, "both --tls-cert and --tls-key"},
		{"dev --tls-cert ../bad.toml --tls-key nowhere" + free, 2, `--tls-key "nowhere": no such file`},
		{"dev --tls-cert ../bad.toml --tls-key ../bad.toml" + free, 2, "must be a PEM certificate"},
		{mesh + "serve orchestrator --advertise 0.0.0.0:7480" + free, 2, "--advertise"},
		{"run --env UNSET task", 2, "UNSET is not set"},
		{"run --env 1=2 task", 2, "NAME=VALUE"},
		{"run --mount nowhere task", 2, `--mount "nowhere": no such file`},
		{"run --writable ../bad.toml task", 2, "only a folder"},
		{"run --file . task", 2, "is a directory"},
		{"run --file /dev/zero task", 2, "64 MiB"},
		{"run --output-schema ../bad.toml task", 2, "one JSON object"},
		{"run --thread 1 task", 2, "--thread needs --server"},
		{"run --server= task", 2, "--server is empty"},
		{"run --config c --server " + taken + " task", 2, "--config cannot be used with --server"},
		{"run --env A=1 --thread 1 --server " + taken + " task", 2, "--env cannot be used with --thread"},
		{"run --server " + taken + " task", 3, "SPINDLE_TOKEN is not set"},
		{"SPINDLE_TOKEN=k run --server " + taken + " task", 3, "no Spindle answers at " + taken},
		{"SPINDLE_TOKEN=k run --server ftp://" + taken + " task", 2, "HOST:PORT"},
		{"OPENAI_API_KEY= run task", 3, "OPENAI_API_KEY is not set"},
		{"OPENAI_BASE_URL=nonsense run task", 3, "OPENAI_BASE_URL"},
		{"run --config nowhere task", 3, "nowhere does not exist"},
		{"SPINDLE_CONFIG=../bad.toml run task", 3, "bad.toml:1"},
		{"dev --listen " + taken, 3, "already in use"},
		{"dev --listen 7480", 3, "HOST:PORT"},
		{"dev --allow-dir nowhere" + free, 2, `--allow-dir "nowhere"`},
		{"dev --data-dir ../bad.toml" + free, 3, "--data-dir"},
		{"SPINDLE_TOKEN=ключ dev" + free, 2, "SPINDLE_TOKEN"},
		{"serve", 2, "name a service"},
		{"serve sampler" + free, 2, "SPINDLE_SERVICE_TOKEN is not set"},
		{mesh + "SPINDLE_LISTEN=" + taken + " serve sampler", 3, "already in use"},
		{mesh + "SPINDLE_TOKEN=k serve metadata" + free, 2, "SPINDLE_POSTGRES_URL"},
		{mesh + "SPINDLE_TOKEN=k serve metadata --postgres-url " + postgres + free, 2, "SPINDLE_NATS_URL"},
		{mesh + "SPINDLE_TOKEN=k serve metadata --postgres-url " + postgres + "&dbname=absent --nats-url " + nats + free, 3, `"absent" does not exist`},
		{mesh + "SPINDLE_METADATA=metadata serve orchestrator" + free, 2, "SPINDLE_METADATA"},
		{mesh + "serve sampler --orchestrator one:1,two" + free, 2, "SPINDLE_ORCHESTRATOR"},
		{mesh + "SPINDLE_DRAIN_GRACE=soon serve sampler" + free, 2, "SPINDLE_DRAIN_GRACE"},
		{"dev --label gpu" + free, 2, "NAME=VALUE, such as"},
	} {
		t.Run(c.want, func(t *testing.T) {
			user, words := rig.NewUser(t), strings.Fields(c.line)
			user.Write("bad.toml", "model = \n")
			for ; strings.Contains(words[0], "="); words = words[1:] {
				name, value, _ := strings.Cut(words[0], "=")
				user.Env[name] = value
			}
			expectOneLine(t, user.Run(words...), c.code, c.want)
			expectEmpty(t, user.Path("tmp"), user.Path("home"), user.Cwd)
		})
	}
}

func TestWrongBaseURL(t *testing.T) {
	t.Parallel()
	user := rig.NewUser(t)
	user.UseModel(http.NotFoundHandler())
	expectOneLine(t, user.Run("run", "task"), 1, user.Env["OPENAI_BASE_URL"], "base_url", "PROVIDER_UNREACHABLE")
}

func TestHomeIsNoWorkspace(t *testing.T) {
	t.Parallel()
	user := rig.NewUser(t)
	user.Cwd = user.Path("home")
	expectOneLine(t, user.Run("run", "task"), 2, "home folder")

	user.Write("home/.netrc", "private")
	user.Commit()
	user.Cwd = user.Mkdir("home/notes")
	user.UseModel(commands("cat ../.netrc"))
	expect(t, user.Run("run", "task"), 0, "No such file")
}
