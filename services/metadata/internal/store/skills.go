package store

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	metadatav1 "github.com/spindle/spindle/proto/spindle/metadata/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/metadata/internal/store/db"
)

// What one tenant may have.
const (
	maxSkills     = 500
	maxSkillBytes = 256 << 20
)

// PutSkill stores a skill in place of any of its name. It takes the files out of it, and sets its time.
func (s *Store) PutSkill(ctx context.Context, tenant uuid.UUID, skill *spindlev1.Skill) error {
	files, filesErr := proto.Marshal(&spindlev1.Skill{Files: skill.GetFiles()})
	skill.Files, skill.UpdateTime = nil, timestamppb.Now()
	summary, err := proto.Marshal(skill)
	if err := errors.Join(filesErr, err); err != nil {
		return err
	}
	return pgx.BeginTxFunc(ctx, s.pool, pgx.TxOptions{IsoLevel: pgx.ReadCommitted}, func(tx pgx.Tx) error {
		queries := db.New(tx)
		if _, err := queries.LockTenantForSkills(ctx, tenant); err != nil {
			return err
		}
		others, err := queries.MeasureOtherSkills(ctx, db.MeasureOtherSkillsParams{TenantID: tenant, Name: skill.GetName()})
		if err != nil {
			return err
		} else if others.Skills >= maxSkills || others.Size+skill.GetSize() > maxSkillBytes {
			return refuse(codes.ResourceExhausted, "a tenant may have %d skills, of %d MiB together: delete one first", maxSkills, maxSkillBytes>>20)
		}
		return queries.PutSkill(ctx, db.PutSkillParams{
			TenantID: tenant, Name: skill.GetName(), Sha256: skill.GetSha256(), Size: skill.GetSize(), Summary: summary, Files: files,
		})
	})
}

// Skill returns a skill with its files.
func (s *Store) Skill(ctx context.Context, tenant uuid.UUID, name string) (*spindlev1.Skill, error) {
	row, err := s.queries.GetSkill(ctx, db.GetSkillParams{TenantID: tenant, Name: name})
	if err != nil {
		return nil, fmt.Errorf("read a skill: %w", err)
	}
	skill := new(spindlev1.Skill)
	return skill, proto.Unmarshal(slices.Concat(row.Summary, row.Files), skill) // Encoded messages merge when they are joined.
}

// Skills lists a tenant's skills and plugins, unless they have a known version.
func (s *Store) Skills(ctx context.Context, tenant uuid.UUID, known string) (*metadatav1.ListSkillsResponse, error) {
	listed := new(metadatav1.ListSkillsResponse)
	return listed, pgx.BeginTxFunc(ctx, s.pool, pgx.TxOptions{IsoLevel: pgx.RepeatableRead, AccessMode: pgx.ReadOnly}, func(tx pgx.Tx) (err error) {
		if listed.Version, err = db.New(tx).GetSkillsVersion(ctx, tenant); err != nil || listed.GetVersion() == known {
			return err
		}
		if listed.Plugins, err = listPlugins(ctx, db.New(tx), tenant); err != nil {
			return err
		}
		summaries, err := db.New(tx).ListSkills(ctx, tenant)
		for _, summary := range summaries {
			skill := new(spindlev1.Skill)
			listed.Skills, err = append(listed.Skills, skill), errors.Join(err, proto.Unmarshal(summary, skill))
		}
		return err
	})
}

// DeleteSkill fails with ErrNotFound if there is none of that name.
func (s *Store) DeleteSkill(ctx context.Context, tenant uuid.UUID, name string) error {
	_, err := s.queries.DeleteSkill(ctx, db.DeleteSkillParams{TenantID: tenant, Name: name})
	return err
}
