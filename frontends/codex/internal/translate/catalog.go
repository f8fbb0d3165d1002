package translate

import (
	"cmp"
	"slices"

	"github.com/spindle/spindle/frontends/codex/internal/wire"
	"github.com/spindle/spindle/internal/layers"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// noEffort stands for the effort of a model that takes none, as a client needs a name for it.
const noEffort = "none"

// A Catalog is the server's models, and its defaults for what a thread leaves open.
type Catalog struct{ listed *spindlev1.ListModelsResponse }

// NewCatalog wraps what ListModels said.
func NewCatalog(listed *spindlev1.ListModelsResponse) *Catalog { return &Catalog{listed} }

// model returns nil for one that is not listed.
func (c *Catalog) model(name string) *spindlev1.Model {
	for _, model := range c.listed.GetModels() {
		if model.GetName() == name {
			return model
		}
	}
	return nil
}

// Models lists those that a user may choose.
func (c *Catalog) Models(includeHidden bool) []wire.Model {
	var models []wire.Model
	for _, model := range c.listed.GetModels() {
		name := model.GetName()
		isDefault := name == c.listed.GetDefaults().GetModel()
		told := wire.Model{
			ID: name, Model: name, DisplayName: cmp.Or(model.GetDisplayName(), name), Description: model.GetDescription(),
			Hidden: model.GetHidden() && !isDefault, IsDefault: isDefault, InputModalities: []string{"text"},
			DefaultReasoningEffort: cmp.Or(c.effort(name, ""), noEffort),
		}
		if model.GetAcceptsImages() {
			told.InputModalities = append(told.InputModalities, "image")
		}
		for _, effort := range model.GetReasoningEfforts() {
			told.SupportedReasoningEfforts = append(told.SupportedReasoningEfforts, wire.EffortOption{ReasoningEffort: effort})
		}
		if includeHidden || !told.Hidden {
			models = append(models, told)
		}
	}
	return models
}

// effort is the one that a model runs with, given a thread's choice.
func (c *Catalog) effort(model, chosen string) string {
	usual, entry := c.listed.GetDefaults(), c.model(model)
	if model == usual.GetModel() || slices.Contains(entry.GetReasoningEfforts(), usual.GetReasoningEffort()) {
		chosen = cmp.Or(chosen, usual.GetReasoningEffort())
	}
	return cmp.Or(chosen, entry.GetDefaultReasoningEffort())
}

// Settings are those that a thread's next turn will have. For nil, they are the server's defaults.
func (c *Catalog) Settings(thread *spindlev1.Thread) wire.ThreadSettings {
	own, defaults := thread.GetSettings(), c.listed.GetDefaults()
	model := cmp.Or(own.GetModel(), defaults.GetModel())
	told := wire.ThreadSettings{
		Settings: wire.Settings{
			Cwd: Cwd(thread), Model: model, ModelProvider: cmp.Or(own.GetModelProvider(), defaults.GetModelProvider()),
			ApprovalPolicy: approvalPolicy(c.approvals(thread)), ApprovalsReviewer: reviewer(own, defaults), ActivePermissionProfile: c.activeProfile(thread),
		},
		Effort: c.effort(model, own.GetReasoningEffort()), SandboxPolicy: sandboxPolicy(c.permissions(thread)),
	}
	mode := &told.CollaborationMode
	mode.Mode, mode.Settings.Model, mode.Settings.ReasoningEffort = "default", model, told.Effort
	if cmp.Or(own.GetMode(), defaults.GetMode()) == spindlev1.Mode_MODE_PLAN {
		mode.Mode = "plan"
	}
	return told
}

func (c *Catalog) approvals(thread *spindlev1.Thread) *spindlev1.Approvals {
	defaults := c.listed.GetDefaults()
	if thread.GetSettings().GetAttended() {
		defaults = c.listed.GetAttendedDefaults()
	}
	return cmp.Or(thread.GetSettings().GetApprovals(), defaults.GetApprovals())
}

// permissions lays a thread's own over the server's, as its turns will.
func (c *Catalog) permissions(thread *spindlev1.Thread) *spindlev1.Permissions {
	own, usual, cleared := thread.GetSettings().GetPermissions(), c.listed.GetDefaults().GetPermissions(), thread.GetSettings().GetClear()
	if profile := c.profile(thread.GetSettings().GetDefaultPermissions()); profile != nil {
		usual, cleared = profile.GetPermissions(), nil
	}
	// A client has no words for the others, so the server's are never sent back.
	spoken := &spindlev1.Permissions{SandboxMode: usual.GetSandboxMode(), AllowedHosts: usual.GetAllowedHosts(), WritablePaths: usual.GetWritablePaths()}
	return layers.Lay("permissions", spoken, own, cleared)
}
