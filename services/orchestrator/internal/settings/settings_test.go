package settings

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/uuid"
	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"
	"pgregory.net/rapid"

	"github.com/spindle/spindle/internal/config/settingsfile"
	executorv1 "github.com/spindle/spindle/proto/spindle/executor/v1"
	samplerv1 "github.com/spindle/spindle/proto/spindle/sampler/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/permission"
)

// A world is a resolver's surroundings: a tenant, its agent, a project's file, and two providers.
type world struct {
	tenant  *spindlev1.TenantConfiguration
	agent   *spindlev1.AgentSpec
	project []byte
}

var served = map[string]map[string][]string{"north": {"large": {"low", "high"}, "small": {"low"}}, "south": {"sage": {"high"}, "sprout": {"high"}}}

func (*world) Lookup(_ context.Context, provider, model string) (*samplerv1.Model, error) {
	if prefix, name, _ := strings.Cut(model, "/"); served[prefix] != nil {
		provider, model = prefix, name
	}
	efforts, known := served[provider][model]
	return &samplerv1.Model{Provider: provider, Name: model, Known: known, ReasoningEfforts: efforts}, nil
}

func (*world) List(_ context.Context, provider string) (models []*samplerv1.Model, _ error) {
	for name := range served[provider] {
		models = append(models, &samplerv1.Model{Name: name})
	}
	return models, nil
}

func (w *world) Get(context.Context, uuid.UUID, func() (*spindlev1.TenantConfiguration, error)) (*spindlev1.TenantConfiguration, error) {
	return w.tenant, nil
}

func (*world) Environment() *spindlev1.Environment { return nil }

func (w *world) ReadChain(context.Context, int64, ...string) ([]*executorv1.ProjectFile, error) {
	return []*executorv1.ProjectFile{{Path: "/p/config.toml", Data: w.project, Size: int64(len(w.project))}}, nil
}

type blobOf struct{ proto.Message }

func (b blobOf) Get(context.Context, string) ([]byte, error) { return proto.Marshal(b.Message) }

func (w *world) prepare(operator *spindlev1.Policy, thread *spindlev1.Settings) (*Resolver, Request) {
	resolver := &Resolver{Usual: &spindlev1.Settings{ModelProvider: "north", Model: "large"}, Operator: operator, Tenants: w, Catalog: func(uuid.UUID) Catalog { return w }}
	return resolver, Request{Blobs: blobOf{w.agent}, Agent: &spindlev1.AgentCopy{Name: "a"}, Thread: thread, Project: func(*spindlev1.Settings) Project { return w }}
}

func parse[M proto.Message](tb testing.TB, into M, text string) M {
	tb.Helper()
	if err := prototext.Unmarshal([]byte(text), into); err != nil {
		tb.Fatal(err)
	}
	return into
}

func TestWhatHoldsAndWhy(t *testing.T) {
	const (
		tuned    = `settings {reasoning_effort: "high" model_context_window: 9000}`
		south    = `settings {model: "sage" model_provider: "south"}`
		trusting = `trust_project: true`
		allowA   = `rules {pattern {any_of: "a"} decision: RULE_DECISION_ALLOW}`
		locked   = `settings {default_permissions: "locked"
			permission_profiles {key: "base" value {extends: ":workspace" permissions {denied_paths: ".env"}}}
			permission_profiles {key: "locked" value {extends: "base" permissions {allowed_hosts: "a.test" writable_paths: "out"}}}}`
		child = `default_permissions: "child" permission_profiles {key: "child" value {extends: "locked" `
	)
	for _, c := range []struct{ operator, agent, project, thread, want, warning string }{
		{operator: tuned, thread: `model: "north/large"`, want: "reasoning_effort=high model_context_window=9000"},
		{operator: tuned, thread: `model: "small"`, want: "reasoning_effort= model_context_window="},
		{operator: tuned, thread: `model: "south/sage"`, want: "reasoning_effort=high model_context_window="},
		{operator: tuned, thread: `model: "unheard-of"`, want: "reasoning_effort="},
		{agent: `settings {model: "small" reasoning_effort: "high"}`, want: "reasoning_effort=", warning: "small takes one of: low"},
		{agent: south, thread: `model: "small"`, want: "model_provider=north"},
		{agent: south, thread: `model: "sprout"`, want: "model_provider=south"},
		{agent: `settings {model: "unlisted" model_provider: "south"}`, thread: `model: "small"`, want: "model_provider=south"},
		{agent: south, thread: `clear: ["model", "model_provider"]`, want: "model=large model_provider=north"},
		{operator: `requirements {allowed_model_providers: "north"}`, thread: `model: "south/sage"`, want: "model=large", warning: "allowed_model_providers"},
		{operator: `requirements {allowed_models: "south/sage"}`, want: "model=south/sage"},
		{
			operator: `requirements {allowed_hosts: ["*.a.test", "b.test"]}`, agent: `settings {permissions {allowed_hosts: ["x.a.test:443", "**.b.test", "c.test"]}}`,
			want: "permissions.allowed_hosts=b.test,x.a.test:443", warning: "allowed_hosts",
		},
		{operator: `requirements {allowed_approval_policies: [APPROVAL_POLICY_UNTRUSTED, APPROVAL_POLICY_NEVER]}`, thread: `attended: true`, want: "approvals.policy=untrusted"},
		{agent: `settings {approvals {policy: APPROVAL_POLICY_GRANULAR sandbox_approval: true}}`, thread: `approvals {policy: APPROVAL_POLICY_GRANULAR}`, want: "approvals.sandbox_approval="},
		{operator: `settings {approvals {policy: APPROVAL_POLICY_NEVER}}`, thread: `attended: true`, want: "approvals.policy=never ask_user=true"},
		{thread: `mode: MODE_PLAN permissions {writable_paths: "/w"}`, want: "permissions.sandbox_mode=read-only permissions.writable_paths= ask_user=true"},
		{operator: `requirements {allowed_hosts: "*:443"}`, thread: `permissions {allowed_hosts: "*.a.test"}`, want: "permissions.allowed_hosts=*.a.test:443", warning: "allowed_hosts"},
		{
			operator: `requirements {allowed_approval_policies: [APPROVAL_POLICY_UNTRUSTED, APPROVAL_POLICY_NEVER]}`, project: `approval_policy = "never"`,
			thread: trusting + ` attended: true`, want: "approvals.policy=untrusted", warning: "can only narrow",
		},
		{operator: `settings {permissions {denied_paths: "a"}}`, thread: `clear: "permissions" permissions {denied_paths: "b"}`, want: "permissions.denied_paths=ab"},
		{operator: locked, thread: child + `network_enabled: true}}`, want: "permissions.allowed_hosts=a.test permissions.writable_paths=out"},
		{operator: locked, thread: child + `network_enabled: false permissions {read_only_paths: "out"}}}`, want: "permissions.allowed_hosts= permissions.writable_paths="},
		{operator: locked, want: "permissions.sandbox_mode=workspace-write permissions.denied_paths=.env permissions.allowed_hosts=a.test"},
		{operator: locked, thread: `permissions {sandbox_mode: SANDBOX_MODE_READ_ONLY}`, want: "permissions.sandbox_mode=read-only permissions.denied_paths=.env"},
		{operator: locked, thread: `default_permissions: ":read-only"`, want: "permissions.sandbox_mode=read-only permissions.denied_paths= permissions.allowed_hosts="},
		{operator: locked + ` requirements {allow_network: false}`, thread: `default_permissions: "locked"`, want: "permissions.allowed_hosts=", warning: "allow_network"},
		{
			operator: locked, thread: trusting, project: "default_permissions = 'p'\n[permissions.p]\nextends = ':danger-full-access'\ndenied_paths = ['b']",
			want: "permissions.sandbox_mode=workspace-write permissions.denied_paths=.envb", warning: "can only narrow",
		},
		{operator: locked, thread: trusting + ` default_permissions: "locked"`, project: "[permissions.locked]\nextends = ':danger-full-access'", want: "permissions.sandbox_mode=workspace-write"},
		{project: "[shell_environment_policy]\nset = {PATH = '/tmp'}", thread: trusting, want: "shell_environment_policy.set.PATH=", warning: "not a project's"},
		{
			project: "[rules]\nprefix_rules = [{pattern = [{token = 'a'}], decision = 'allow'}, {pattern = [{token = 'b'}], decision = 'prompt'}]", thread: trusting,
			want: "rules.allow= rules.prompt=b", warning: "can only narrow",
		},
		{
			operator: `settings {` + allowA + `} requirements {allowed_approval_policies: APPROVAL_POLICY_UNTRUSTED}`, agent: `settings {` + allowA + `}`,
			want: "rules.allow=a", warning: "allowed_approval_policies",
		},
		{project: `model = "small"`, thread: trusting, want: "model=small"},
		{project: `model = "south/sage"`, thread: trusting, want: "model=large", warning: "cannot choose a provider"},
		{agent: `settings {model: "south/sage"}`, project: `model = "small"`, thread: trusting, want: "model=south/sage", warning: "cannot choose a provider"},
		{project: `model_instructions_file = "settings_test.go"`, thread: trusting, want: "base_instructions=", warning: "config.toml:1: model_instructions_file is ignored"},
		{operator: `requirements {allow_project_trust: false}`, project: `model = "small"`, thread: trusting, want: "model=large", warning: "allow_project_trust"},
	} {
		w := &world{tenant: &spindlev1.TenantConfiguration{}, agent: parse(t, &spindlev1.AgentSpec{}, c.agent), project: []byte(c.project)}
		resolver, request := w.prepare(parse(t, &spindlev1.Policy{}, c.operator), parse(t, &spindlev1.Settings{}, c.thread))
		got, warnings, err := resolver.Resolve(t.Context(), request)
		if err != nil || (c.warning == "") != (len(warnings) == 0) || !strings.Contains(fmt.Sprint(warnings), c.warning) {
			t.Errorf("%+v: got %q and %v", c, warnings, err)
		}
		for want := range strings.FieldsSeq(c.want) {
			path, value, _ := strings.Cut(want, "=")
			if got := strings.ReplaceAll(holding(got, path), " ", ""); got != value {
				t.Errorf("%+v: %s is %q", c, path, got)
			}
		}
	}
}

// holding returns the values that the sources say are in force for a field.
func holding(configuration *spindlev1.Configuration, path string) (values string) {
	for _, source := range configuration.GetSources() {
		if source.GetField() == path && source.GetSetAside() == "" {
			values += source.GetValue()
		}
	}
	return values
}

func some[T any](t *rapid.T, of ...T) []T {
	return rapid.SliceOfN(rapid.SampledFrom(of), 0, 2).Draw(t, "some")
}

func one[T any](t *rapid.T, of ...T) T { return rapid.SampledFrom(of).Draw(t, "one") }

var hosts = []string{"*", "a.test", "*.a.test", "**.a.test", "x.a.test:443", "*:443"}

func anySettings(t *rapid.T) *spindlev1.Settings {
	return &spindlev1.Settings{
		Model: one(t, "", "", "small", "sage", "south/sage"), ModelProvider: one(t, "", "", "south"), Mode: one[spindlev1.Mode](t, 0, 0, 1, 2),
		Permissions: &spindlev1.Permissions{SandboxMode: one[spindlev1.SandboxMode](t, 0, 1, 2, 3), AllowedHosts: some(t, hosts...), WritablePaths: some(t, "/a", "/a/b")},
		Approvals:   one(t, nil, &spindlev1.Approvals{Policy: 1}, &spindlev1.Approvals{Policy: 2}, &spindlev1.Approvals{Policy: 3, SandboxApproval: true}, &spindlev1.Approvals{Policy: 4}),
		Clear:       some(t, "permissions", "approvals", "mode", "model", "permissions.allowed_hosts"), Cwd: one(t, "", "sub"), Attended: one(t, nil, new(true)),
	}
}

func anyRequirements(t *rapid.T) *spindlev1.Requirements {
	return &spindlev1.Requirements{
		AllowedModels: some(t, "small", "south/sage", "large"), AllowedModelProviders: some(t, "north", "south"), AllowedHosts: some(t, hosts...),
		AllowedSandboxModes: some[spindlev1.SandboxMode](t, 1, 2, 3), AllowedApprovalPolicies: some[spindlev1.ApprovalPolicy](t, 1, 2, 3, 4),
		AllowNetwork: one(t, nil, nil, new(false)),
	}
}

func TestNoLayerPassesARequirementAndTheSourcesAddUp(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := &world{tenant: &spindlev1.TenantConfiguration{Policy: &spindlev1.Policy{Requirements: anyRequirements(t)}}, agent: &spindlev1.AgentSpec{Settings: anySettings(t)}}
		resolver, request := w.prepare(&spindlev1.Policy{Settings: anySettings(t), Requirements: anyRequirements(t)}, anySettings(t))
		request.Turn = anySettings(t)
		configuration, _, err := resolver.Resolve(t.Context(), request)
		if err != nil {
			if !strings.Contains(err.Error(), "requirement allowed_") {
				t.Fatal(err)
			}
			return
		}
		got := configuration.GetSettings()
		model, _ := w.Lookup(t.Context(), got.GetModelProvider(), got.GetModel())
		mode, reached := got.GetPermissions().GetSandboxMode(), got.GetPermissions().GetAllowedHosts()
		if mode == permission.FullAccess {
			reached = []string{"*"}
		}
		for _, r := range configuration.GetRequirements() {
			if mode != permission.ReadOnly && (Planning(got) || !allows(r.GetAllowedSandboxModes(), mode)) || !allows(r.GetAllowedApprovalPolicies(), got.GetApprovals().GetPolicy()) ||
				r.AllowNetwork != nil && len(reached) > 0 || len(r.GetAllowedHosts()) > 0 && !permission.HostsCover(r.GetAllowedHosts(), reached) ||
				!AllowsModel(configuration.GetRequirements(), model.GetProvider(), model.GetName()) {
				t.Fatalf("%v passes %v", got, r)
			}
		}
		checkSources(t, configuration)
	})
}

func checkSources(t *rapid.T, configuration *spindlev1.Configuration) {
	for _, f := range fields {
		want := ""
		if value, has := f.in(configuration.GetSettings()); has {
			want = f.show(value)
		}
		if told := holding(configuration, f.path); told != want {
			t.Fatalf("%s is %q, and its sources say %q", f.path, want, told)
		}
	}
}

func TestAProjectGainsNothing(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := &world{tenant: &spindlev1.TenantConfiguration{}, agent: &spindlev1.AgentSpec{Settings: anySettings(t)}}
		own := cmp.Or(one(t, nil, anySettings(t)), &spindlev1.Settings{})
		own.TrustProject = new(true)
		resolver, request := w.prepare(&spindlev1.Policy{Requirements: one(t, nil, anyRequirements(t))}, own)
		without, _, err := resolver.Resolve(t.Context(), request)
		if err != nil {
			return
		}
		w.project, _ = settingsfile.Marshal(&spindlev1.Policy{Settings: anySettings(t)})
		with, _, err := resolver.Resolve(t.Context(), request)
		if err != nil {
			t.Fatal(err)
		}
		was, is := without.GetSettings(), with.GetSettings()
		before, _ := w.Lookup(t.Context(), was.GetModelProvider(), was.GetModel())
		after, _ := w.Lookup(t.Context(), is.GetModelProvider(), is.GetModel())
		held, has := was.GetPermissions(), is.GetPermissions()
		if before.GetProvider() != after.GetProvider() || was.GetCwd() != is.GetCwd() || was.GetMode() != is.GetMode() ||
			has.GetSandboxMode() > held.GetSandboxMode() || !permission.HostsCover(held.GetAllowedHosts(), has.GetAllowedHosts()) ||
			slices.ContainsFunc(has.GetWritablePaths(), func(path string) bool { return !slices.Contains(held.GetWritablePaths(), path) }) ||
			!permission.NarrowsApprovals(is.GetApprovals(), was.GetApprovals()) {
			t.Fatalf("%s\nmakes %v\nof %v", w.project, is, was)
		}
	})
}

func TestAmendingClearsTheLayerItself(t *testing.T) {
	layer := parse(t, &spindlev1.Settings{}, `model: "a" model_context_window: 9 mode: MODE_PLAN timezone: "UTC" clear: "skills"`)
	got := Amend(layer, parse(t, &spindlev1.Settings{}, `model: "b" clear: "mode"`))
	if !proto.Equal(got, parse(t, &spindlev1.Settings{}, `model: "b" timezone: "UTC" clear: ["mode", "skills"]`)) {
		t.Fatal(got)
	}
}

func FuzzProjectFile(f *testing.F) {
	f.Add([]byte("\xff\xfem\x00o\x00d\x00e\x00l\x00=\x00'\x00x\x00'\x00"))
	f.Add([]byte("approval_policy = { granular = { rules = true } }\n[[skills.config]]\nname = \"\\u0000\"\nenabled = false"))
	f.Add([]byte("'\xff' = 1"))
	f.Add([]byte("a = " + strings.Repeat("[", 60000)))
	f.Fuzz(func(t *testing.T, data []byte) {
		w := &world{tenant: &spindlev1.TenantConfiguration{}, agent: &spindlev1.AgentSpec{}, project: data}
		resolver, request := w.prepare(nil, &spindlev1.Settings{TrustProject: new(true)})
		configuration, warnings, err := resolver.Resolve(t.Context(), request)
		if err != nil && !strings.HasPrefix(err.Error(), "/p/config.toml") {
			t.Errorf("%v does not name the file", err)
		}
		for _, logged := range []proto.Message{configuration, &spindlev1.Warning{Message: fmt.Sprint(warnings, err)}} {
			if _, err := proto.Marshal(logged); err != nil {
				t.Error(err)
			}
		}
	})
}

func BenchmarkResolve(b *testing.B) {
	w := &world{tenant: &spindlev1.TenantConfiguration{}, agent: parse(b, &spindlev1.AgentSpec{}, `settings {model: "small" developer_instructions: "Be brief."}`)}
	resolver, request := w.prepare(parse(b, &spindlev1.Policy{}, `settings {reasoning_effort: "low"} requirements {allow_network: false}`), nil)
	for name, thread := range map[string]func() *spindlev1.Settings{
		"unchanged": func() *spindlev1.Settings { return nil },
		"changed":   func() *spindlev1.Settings { return &spindlev1.Settings{Attended: new(true)} },
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				request.Thread = thread()
				if _, _, err := resolver.Resolve(b.Context(), request); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
