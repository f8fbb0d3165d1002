package store

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/google/uuid"
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/metadata/internal/store/db"
)

const maxIssuers = 100

// PutIssuer makes an issuer, or replaces it with all its rules.
func (s *Store) PutIssuer(ctx context.Context, name string, spec *spindlev1.IssuerSpec) (*spindlev1.Issuer, error) {
	bare := proto.CloneOf(spec)
	bare.Rules = nil
	encoded, err := proto.Marshal(bare)
	if err != nil {
		return nil, err
	}
	return transact(ctx, s, func(queries *db.Queries) (*spindlev1.Issuer, error) {
		if err := makeRoomForIssuer(ctx, queries, name, spec.GetUrl()); err != nil {
			return nil, err
		}
		err := queries.InsertIssuer(ctx, db.InsertIssuerParams{Name: name, Url: spec.GetUrl(), Spec: encoded})
		for i, rule := range spec.GetRules() {
			if err == nil {
				err = insertRule(ctx, queries, name, i, rule)
			}
		}
		return &spindlev1.Issuer{Name: name, Spec: spec}, err
	})
}

func makeRoomForIssuer(ctx context.Context, queries *db.Queries, name, url string) error {
	if err := queries.LockIssuers(ctx); err != nil {
		return err
	}
	if _, err := queries.DeleteIssuer(ctx, name); err != nil {
		return err
	}
	others, err := queries.ListIssuers(ctx)
	if i := slices.IndexFunc(others, func(other db.MetadataIssuer) bool { return other.Url == url }); i >= 0 {
		return refuse(codes.AlreadyExists, "spec.url: issuer %s has it already", others[i].Name)
	}
	if len(others) >= maxIssuers {
		return refuse(codes.ResourceExhausted, "there can be at most %d issuers", maxIssuers)
	}
	return err
}

func insertRule(ctx context.Context, queries *db.Queries, issuer string, position int, rule *spindlev1.ClaimRule) error {
	if err := checkRoleIn(rule.GetTenant(), rule.GetRole()); err != nil {
		return refuse(codes.InvalidArgument, "spec.rules[%d].%v", position, err)
	}
	encoded, err := proto.Marshal(rule)
	if err != nil {
		return err
	}
	inserted, err := queries.InsertClaimRule(ctx, db.InsertClaimRuleParams{Issuer: issuer, Position: int32(position), Tenant: rule.GetTenant(), Rule: encoded})
	if err == nil && inserted == 0 {
		return refuse(codes.InvalidArgument, "spec.rules[%d].tenant: there is no tenant %s", position, rule.GetTenant())
	}
	return err
}

// DeleteIssuer succeeds if there is no such issuer, too.
func (s *Store) DeleteIssuer(ctx context.Context, name string) error {
	_, err := s.queries.DeleteIssuer(ctx, name)
	return err
}

// Issuers lists them all, by name.
func (s *Store) Issuers(ctx context.Context) ([]*spindlev1.Issuer, error) {
	table, err := readIssuers(ctx, s.queries)
	if err != nil {
		return nil, err
	}
	return table.decode(func(uuid.UUID) bool { return true })
}

type issuerTable struct {
	issuers []db.MetadataIssuer
	rules   map[string][]db.MetadataClaimRule
}

func readIssuers(ctx context.Context, queries *db.Queries) (issuerTable, error) {
	issuers, issuersErr := queries.ListIssuers(ctx)
	rules, rulesErr := queries.ListClaimRules(ctx)
	table := issuerTable{issuers: issuers, rules: map[string][]db.MetadataClaimRule{}}
	for _, rule := range rules {
		table.rules[rule.Issuer] = append(table.rules[rule.Issuer], rule)
	}
	return table, cmp.Or(issuersErr, rulesErr)
}

// decode gives each issuer only the rules of the wanted tenants.
func (t issuerTable) decode(wanted func(tenant uuid.UUID) bool) (issuers []*spindlev1.Issuer, err error) {
	for _, row := range t.issuers {
		spec := &spindlev1.IssuerSpec{}
		err = errors.Join(err, proto.Unmarshal(row.Spec, spec))
		for _, stored := range t.rules[row.Name] {
			if rule := (&spindlev1.ClaimRule{}); wanted(stored.TenantID) {
				err = errors.Join(err, proto.Unmarshal(stored.Rule, rule))
				spec.Rules = append(spec.Rules, rule)
			}
		}
		issuers = append(issuers, &spindlev1.Issuer{Name: row.Name, Spec: spec})
	}
	return issuers, err
}
