package store

import (
	"context"
	"time"

	"github.com/google/uuid"
	"google.golang.org/protobuf/proto"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/roster"
	"github.com/spindle/spindle/services/orchestrator/internal/store/db"
)

// PutMembers is part of roster.Table.
func (s *Store) PutMembers(ctx context.Context, announcements []roster.Announcement) error {
	params := db.PutMembersParams{SuccessionSeconds: roster.Succession.Seconds()}
	for _, a := range announcements {
		payload, err := proto.Marshal(a.Member)
		if err != nil {
			return wrap("encode member", err)
		}
		params.Ids = append(params.Ids, uuid.MustParse(a.Member.GetId()))
		params.Incarnations = append(params.Incarnations, a.Member.GetIncarnation())
		params.Versions = append(params.Versions, a.Version)
		params.Payloads = append(params.Payloads, payload)
		params.KeepSeconds = append(params.KeepSeconds, a.Keep().Seconds())
	}
	return wrap("store members", s.queries.PutMembers(ctx, params))
}

// Members is part of roster.Table.
func (s *Store) Members(ctx context.Context, within time.Duration) ([]roster.Announcement, error) {
	rows, err := s.queries.ListMembers(ctx, within.Seconds())
	announcements := make([]roster.Announcement, len(rows))
	for i, row := range rows {
		announcements[i] = roster.Announcement{Member: &spindlev1.Member{}, Version: row.Version, Drain: row.Drain, Heard: time.Now().Add(-seconds(row.AgeSeconds))}
		if err := proto.Unmarshal(row.Payload, announcements[i].Member); err != nil {
			return nil, wrap("decode member", err)
		}
	}
	return announcements, wrap("list members", err)
}

// MemberSilence is part of roster.Table.
func (s *Store) MemberSilence(ctx context.Context, id uuid.UUID) (time.Duration, error) {
	silence, err := s.queries.GetMemberSilence(ctx, db.GetMemberSilenceParams{ID: id, LeaseSeconds: s.lease.Seconds()})
	return seconds(silence), wrap("read a member's silence", err)
}

// DrainMember is part of roster.Table.
func (s *Store) DrainMember(ctx context.Context, id uuid.UUID, drain bool) (bool, error) {
	changed, err := s.queries.DrainMember(ctx, db.DrainMemberParams{ID: id, Drain: drain})
	return changed > 0, wrap("drain a member", err)
}

// ForgetMembers is part of roster.Table.
func (s *Store) ForgetMembers(ctx context.Context) error {
	return wrap("forget members", s.queries.ForgetMembers(ctx))
}

func seconds(count float64) time.Duration { return time.Duration(count * float64(time.Second)) }
