package turn

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"google.golang.org/protobuf/proto"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/settings"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
)

// A configuration is a turn's, and how far it is on record.
type configuration struct {
	*spindlev1.Configuration
	request  settings.Request
	warnings []string
	// stored names the thread's newest in its blobs.
	stored string
	// inherited is whether an earlier owner has worked with that one, and recorded whether this one has logged its own.
	inherited, recorded bool
}

func (t *runner) configurationIn(log *thread.Log) configuration {
	return configuration{
		request: settings.Request{
			Tenant: t.Thread.Key.Tenant, Blobs: t.Thread.Blobs, Earlier: log.ConfigurationSHA256,
			Agent: log.Turn.Agent, Thread: log.Turn.ThreadSettings, Turn: log.Turn.Overrides,
		},
		stored: log.ConfigurationSHA256, inherited: log.Turn.Steps > 0 || log.Turn.UsedExecutor,
	}
}

// configure fixes the turn's settings, less its project's. Once it has done anything, they stay the same under every owner.
func (t *runner) configure(ctx context.Context) (err error) {
	c := &t.configuration
	if c.inherited {
		c.Configuration, err = t.Settings.Inherit(ctx, c.request, c.stored)
	} else {
		c.Configuration, c.warnings, err = t.Settings.Resolve(ctx, c.request)
	}
	// A turn that fails here still says which model it was to have.
	t.info.Settings, t.info.Requirements = cmp.Or(c.GetSettings(), t.info.Settings), c.GetRequirements()
	t.info.WaitsCount = settings.SetsTimeLimit(c.Configuration)
	t.info.Tenant, t.info.Sandboxes = c.GetTenant(), t.sandboxes()
	return err
}

// recallSettings gives a turn that was found stopped the settings that it was working with, for whatever winds it up.
func (t *runner) recallSettings(ctx context.Context) {
	if t.configuration.inherited && t.info.Tenant == nil {
		if err := t.configure(ctx); err != nil {
			t.Logger.Warn("a turn ends without its settings", "error", err)
		}
	}
}

// addProject configures the turn again, with the files of a project that it trusts.
func (t *runner) addProject(ctx context.Context) error {
	if t.configuration.inherited || !t.info.Settings.GetTrustProject() {
		return nil
	}
	t.configuration.request.Project = t.project
	return t.configure(ctx)
}

// project returns the first environment's sandbox, under the settings that are known so far.
func (t *runner) project(soFar *spindlev1.Settings) settings.Project {
	if len(t.Thread.Environments) == 0 {
		return nil
	}
	t.info.Settings = soFar
	return t.sandboxes()[0]
}

// recordConfiguration has the next commit name the configuration, with the files that the model is shown.
func (t *runner) recordConfiguration(files []*spindlev1.InstructionSource) error {
	c := &t.configuration
	if c.recorded {
		return nil
	}
	configFiles := slices.DeleteFunc(slices.Clone(c.GetInstructions()), func(file *spindlev1.InstructionSource) bool { return file.GetKind() != "config" })
	whole := &spindlev1.Configuration{
		Settings: c.GetSettings(), Sources: c.GetSources(), Requirements: c.GetRequirements(), Tenant: c.GetTenant(), Instructions: append(configFiles, files...),
	}
	if err := t.storeOnce(whole, &c.stored); err != nil {
		return fmt.Errorf("store the turn's configuration: %w", err)
	}
	c.recorded = true
	return t.Journal.Stage(func(log *thread.Log) {
		if !c.inherited || c.stored != log.ConfigurationSHA256 {
			configured := &spindlev1.TurnConfigured{Sha256: c.stored, Settings: settings.Brief(t.info.Settings)}
			log.Add(&spindlev1.Event{Kind: &spindlev1.Event_TurnConfigured{TurnConfigured: configured}})
		}
		log.WarnOnce(c.warnings...)
	})
}

// storeOnce has the next commit put a message among the thread's blobs, unless `stored` names it already, as it does afterwards.
func (t *runner) storeOnce(message proto.Message, stored *string) error {
	blob, err := thread.BlobOf(message)
	if err != nil || blob.SHA256 == *stored {
		return err
	}
	*stored = blob.SHA256
	return t.Journal.Stage(func(log *thread.Log) { log.Keep(blob) })
}
