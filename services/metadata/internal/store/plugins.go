package store

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/google/uuid"
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/metadata/internal/store/db"
)

// What one tenant may have.
const (
	maxPlugins     = 100
	maxPluginBytes = 256 << 20
)

// PutPlugin stores a plugin in place of any of its id. It takes the files out of it, and sets its time.
func (s *Store) PutPlugin(ctx context.Context, tenant uuid.UUID, plugin *spindlev1.Plugin) error {
	files, filesErr := proto.Marshal(&spindlev1.Plugin{Files: plugin.GetFiles()})
	plugin.Files, plugin.UpdateTime = nil, timestamppb.Now()
	summary, err := proto.Marshal(plugin)
	if err := errors.Join(filesErr, err); err != nil {
		return err
	}
	return s.changePlugins(ctx, tenant, func(queries *db.Queries) error {
		others, err := queries.MeasureOtherPlugins(ctx, db.MeasureOtherPluginsParams{TenantID: tenant, ID: plugin.GetId()})
		if err != nil {
			return err
		} else if others.Plugins >= maxPlugins || others.Size+plugin.GetSize() > maxPluginBytes {
			return refuse(codes.ResourceExhausted, "a tenant may have %d plugins, of %d MiB together: uninstall one first", maxPlugins, maxPluginBytes>>20)
		}
		return queries.PutPlugin(ctx, db.PutPluginParams{TenantID: tenant, ID: plugin.GetId(), Size: plugin.GetSize(), Summary: summary, Files: files})
	})
}

// DeletePlugin fails with ErrNotFound if there is none of that id.
func (s *Store) DeletePlugin(ctx context.Context, tenant uuid.UUID, id string) error {
	return s.changePlugins(ctx, tenant, func(queries *db.Queries) error {
		_, err := queries.DeletePlugin(ctx, db.DeletePluginParams{TenantID: tenant, ID: id})
		return err
	})
}

// changePlugins has writers take turns, and keeps the tenant's configuration in step.
func (s *Store) changePlugins(ctx context.Context, tenant uuid.UUID, change func(*db.Queries) error) error {
	return s.change(ctx, func(queries *db.Queries) error {
		if _, err := queries.LockTenantForSkills(ctx, tenant); err != nil {
			return err
		}
		if err := change(queries); err != nil {
			return err
		}
		has, err := queries.HasPlugins(ctx, tenant)
		if err != nil {
			return err
		}
		_, err = reconfigure(ctx, queries, tenant, nil, func(c *spindlev1.TenantConfiguration) { c.HasPlugins = has })
		return err
	})
}

// Plugin returns a plugin with its files.
func (s *Store) Plugin(ctx context.Context, tenant uuid.UUID, id string) (*spindlev1.Plugin, error) {
	row, err := s.queries.GetPlugin(ctx, db.GetPluginParams{TenantID: tenant, ID: id})
	if err != nil {
		return nil, fmt.Errorf("read a plugin: %w", err)
	}
	plugin := new(spindlev1.Plugin)
	return plugin, proto.Unmarshal(slices.Concat(row.Summary, row.Files), plugin)
}

func listPlugins(ctx context.Context, queries *db.Queries, tenant uuid.UUID) (plugins []*spindlev1.Plugin, _ error) {
	summaries, err := queries.ListPlugins(ctx, tenant)
	for _, summary := range summaries {
		plugin := new(spindlev1.Plugin)
		plugins, err = append(plugins, plugin), errors.Join(err, proto.Unmarshal(summary, plugin))
	}
	return plugins, err
}
