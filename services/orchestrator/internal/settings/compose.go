package settings

import (
	"cmp"
	"fmt"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/permission"
)

const defaultProjectDocBytes = 32 << 10

// A stack is all of a turn's layers.
type stack struct {
	// usual has the model and the provider of those that name none.
	usual            *spindlev1.Settings
	operator, tenant *spindlev1.Policy
	agent            *spindlev1.AgentSpec
	// agentName has its version too.
	agentName    string
	project      project
	thread, turn *spindlev1.Settings
}

type layer struct {
	author
	settings *spindlev1.Settings
}

// A composition is a configuration in the making.
type composition struct {
	*ledger
	stack
	// requirements are the operator's and the tenant's, and either may be nil.
	requirements []*spindlev1.Requirements
	// choices are the models that were in force after each layer.
	choices    []choice
	stages     []stage
	objections []objection
	warnings   []string
}

// An objection is to a value that its author should hear was not used.
type objection struct {
	*entry
	why string
}

// layers returns those that come before a project's, and those that come after.
func (s stack) layers() (before, after []layer, _ error) {
	before = []layer{
		{author{spindlev1.Layer_LAYER_OPERATOR, ""}, s.operator.GetSettings()},
		{author{spindlev1.Layer_LAYER_TENANT, ""}, s.tenant.GetSettings()},
		{author{spindlev1.Layer_LAYER_AGENT, s.agentName}, s.agent.GetSettings()},
	}
	after = []layer{{author{spindlev1.Layer_LAYER_THREAD, ""}, s.thread}, {author{spindlev1.Layer_LAYER_TURN, ""}, s.turn}}
	name := Merge(s.operator.GetSettings(), s.tenant.GetSettings(), s.agent.GetSettings(), s.thread, s.turn).GetProfile()
	defined := []profiles{s.operator.GetProfiles(), s.tenant.GetProfiles(), s.agent.GetProfiles()}
	for i, some := range defined {
		if profile := some[name]; profile != nil {
			before = append(before, layer{author{spindlev1.Layer_LAYER_PROFILE, fmt.Sprintf("%s of %s", name, before[i].author)}, profile})
		}
	}
	return before, after, checkProfile(name, defined...)
}

// compose does all that needs no catalog.
func (s stack) compose() (*composition, error) {
	before, after, err := s.layers()
	if err != nil {
		return nil, err
	}
	c := &composition{
		ledger: newLedger(), stack: s,
		requirements: []*spindlev1.Requirements{s.operator.GetRequirements(), s.tenant.GetRequirements()},
		choices:      []choice{{s.usual.GetModelProvider(), s.usual.GetModel()}},
	}
	for _, l := range before {
		err = cmp.Or(err, c.layWhole(l))
	}
	for _, file := range s.project.files {
		err = cmp.Or(err, c.layProject(file))
	}
	for _, l := range after {
		err = cmp.Or(err, c.layWhole(l))
	}
	if err != nil {
		return nil, err
	}
	c.requireExtensions()
	c.fill(s.defaultsFor(c.merged))
	c.requirePermissions()
	c.requireTrust()
	c.requireAsking()
	c.confineHooks()
	c.restrictToPlanning()
	c.checkRoles()
	return c, cmp.Or(c.giveHooksFootings(), c.requireApprovals())
}

func (c *composition) lay(by author, cleared []string, entries []*entry) {
	c.keepLimits(entries)
	c.apply(by, cleared, entries)
	c.noteStage(by.layer)
	c.choices = append(c.choices, choice{cmp.Or(c.merged.GetModelProvider(), c.usual.GetModelProvider()), cmp.Or(c.merged.GetModel(), c.usual.GetModel())})
}

// defaultsFor takes the layers' own values, on which some defaults depend.
func (s stack) defaultsFor(given *spindlev1.Settings) *spindlev1.Settings {
	policy := spindlev1.ApprovalPolicy_APPROVAL_POLICY_NEVER
	if given.GetAttended() || AutoReviews(given) {
		policy = spindlev1.ApprovalPolicy_APPROVAL_POLICY_ON_REQUEST
	}
	return &spindlev1.Settings{
		Model: s.usual.GetModel(), ModelProvider: s.usual.GetModelProvider(),
		Permissions: &spindlev1.Permissions{SandboxMode: permission.WorkspaceWrite}, Approvals: &spindlev1.Approvals{Policy: policy},
		AskUser: new(given.GetAttended() || Planning(given)), Mode: spindlev1.Mode_MODE_DEFAULT, Timezone: "UTC",
		TrustProject: new(false), ProjectDocMaxBytes: new(int32(defaultProjectDocBytes)),
		Skills: &spindlev1.SkillSettings{IncludeInstructions: new(true)}, ToolsInMetadata: new(false), Attended: new(false), AllowLoginShell: new(true),
		Limits: defaultLimits, Priority: defaultPriority(given),
		Features: &spindlev1.Features{SleepTool: new(true), WaitTools: new(true)},
	}
}

// Planning reports whether the settings are in plan mode.
func Planning(settings *spindlev1.Settings) bool {
	return settings.GetMode() == spindlev1.Mode_MODE_PLAN
}

func (c *composition) restrictToPlanning() {
	if !Planning(c.merged) {
		return
	}
	confined, breaches := confine(c.merged.GetPermissions(), planning)
	for _, b := range breaches {
		by := author{c.holding(modeField, "").layer, "(plan mode)"}
		c.substitute(b.field, &spindlev1.Settings{Permissions: confined}, by, planningReason)
	}
}

// object notes that a field's value is about to be set aside. What every thread of a
// server gets is nobody's to hear of: a tenant's requirements are there to narrow it.
func (c *composition) object(f *field, why string) {
	if e := c.holding(f, ""); e != nil && e.layer > spindlev1.Layer_LAYER_OPERATOR {
		c.objections = append(c.objections, objection{e, why})
	}
}

// result returns the configuration, and what followers should be told of it.
func (c *composition) result() (*spindlev1.Configuration, []string) {
	configuration := &spindlev1.Configuration{Settings: c.merged, Sources: c.sources()}
	for _, requirements := range c.requirements {
		if requirements != nil {
			configuration.Requirements = append(configuration.Requirements, requirements)
		}
	}
	for _, file := range c.project.files {
		configuration.Instructions = append(configuration.Instructions, file.source)
	}
	warnings := c.warnings
	for _, o := range c.objections {
		warning := fmt.Sprintf("%s sets %s to %q, which is not used: %s", o.author, o.field.path, o.field.show(o.value), o.why)
		if now := c.holding(o.field, ""); now != nil && o.key == "" && !o.field.addsUp() {
			warning += fmt.Sprintf(". It is %q instead", now.field.show(now.value))
		}
		warnings = append(warnings, warning)
	}
	return configuration, warnings
}
