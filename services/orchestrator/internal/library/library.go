// Package library has what does not come with a workspace: each tenant's skills and plugins, which the
// metadata service keeps, and the operator's skills, which are in a folder.
package library

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"path"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/spindle/spindle/internal/skill"
	metadatav1 "github.com/spindle/spindle/proto/spindle/metadata/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

const (
	recheckAfter = 2 * time.Second
	callTimeout  = 5 * time.Second
	// recheckTimeout is short because a turn need not wait for an outage.
	recheckTimeout   = 250 * time.Millisecond
	maxCachedTenants = 4096
)

var (
	errReplaced = errors.New("it has just been changed")
	errNoFiles  = errors.New("the metadata service does not answer, so its files cannot be had")
)

// A Set is the skills of one tenant and of the operator, at one moment. It never changes.
type Set struct {
	// ID is the same for sets with the same folders. It is empty if there are none.
	ID string
	// Skills are without their files, the tenant's first.
	Skills   []*spindlev1.Skill
	Problems []*spindlev1.SkillProblem
	// Plugins are without their files. Their skills are not among the others.
	Plugins []*spindlev1.Plugin
	// Partial means that the metadata service has yet to say what the tenant has.
	Partial bool

	tenant   string
	operator *shelf
}

// A Library is safe for concurrent use. It goes on with what it last knew while the metadata service is down.
type Library struct {
	store   metadatav1.SkillStoreServiceClient
	folder  folder
	tenants *lru.Cache[string, *tenant]
	// down is set from a failure to fetch files until the service next answers, so that no turn waits for each in turn.
	down atomic.Bool
}

type tenant struct {
	mu sync.Mutex
	// checked is zero if it is known that there is news.
	checked time.Time
	listed  *metadatav1.ListSkillsResponse
	set     *Set
}

// New takes the operator's folders, which need not exist.
func New(store metadatav1.SkillStoreServiceClient, dirs []string) *Library {
	tenants, _ := lru.New[string, *tenant](maxCachedTenants) // The size is valid.
	return &Library{store: store, folder: folder{roots: dirs}, tenants: tenants}
}

func (l *Library) tenant(id string) *tenant {
	if known, ok := l.tenants.Get(id); ok {
		return known
	}
	fresh := new(tenant)
	if known, ok, _ := l.tenants.PeekOrAdd(id, fresh); ok {
		return known
	}
	return fresh
}

// Changed has the next call of Current see a change that this node has made.
func (l *Library) Changed(tenantID string) {
	t := l.tenant(tenantID)
	t.mu.Lock()
	defer t.mu.Unlock()
	t.checked = time.Time{}
}

// Current returns the very same set for as long as nothing changes.
func (l *Library) Current(ctx context.Context, tenantID string) *Set {
	operator, t := l.folder.current(), l.tenant(tenantID)
	t.mu.Lock()
	defer t.mu.Unlock()
	if changed := l.recheck(ctx, tenantID, t); changed || t.set == nil || t.set.operator != operator {
		t.set = newSet(tenantID, t.listed, operator)
	}
	return t.set
}

func (l *Library) recheck(ctx context.Context, id string, t *tenant) (changed bool) {
	timeout := recheckTimeout
	if t.checked.IsZero() {
		timeout = callTimeout
	} else if time.Since(t.checked) < recheckAfter {
		return false
	}
	// The answer is for all the tenant's turns, so one that is interrupted must not spoil it.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), timeout)
	defer cancel()
	listed, err := l.store.ListSkills(ctx, &metadatav1.ListSkillsRequest{TenantId: id, KnownVersion: t.listed.GetVersion()})
	if t.checked = time.Now(); err == nil {
		l.down.Store(false)
	}
	if err != nil || listed.GetVersion() == t.listed.GetVersion() {
		return false
	}
	t.listed = listed
	return true
}

func newSet(tenantID string, listed *metadatav1.ListSkillsResponse, operator *shelf) *Set {
	set := &Set{tenant: tenantID, operator: operator, Skills: slices.Concat(listed.GetSkills(), operator.skills), Problems: operator.problems}
	if set.Plugins, set.Partial = listed.GetPlugins(), listed == nil; set.Partial {
		set.Problems = append(slices.Clip(set.Problems), &spindlev1.SkillProblem{
			Path: skill.Root, Message: "lacks the tenant's skills, if it has any, until the metadata service answers",
		})
	}
	if len(set.Skills)+len(set.Plugins) > 0 {
		sum := sha256.Sum256([]byte(strings.Join(set.Folders(), "/")))
		set.ID = hex.EncodeToString(sum[:])
	}
	return set
}

// Folders returns where in skill.Root the skills and the plugins belong.
func (s *Set) Folders() []string {
	folders := make([]string, len(s.Skills))
	for i, each := range s.Skills {
		folders[i] = skill.Folder(each)
	}
	for _, each := range s.Plugins {
		folders = append(folders, path.Base(each.GetRoot()))
	}
	return folders
}

// files returns those of a skill in a set.
func (l *Library) files(ctx context.Context, set *Set, of *spindlev1.Skill) (_ []*spindlev1.SkillFile, err error) {
	var whole *spindlev1.Skill
	if listing := set.operator.listings[of.GetSha256()]; listing != nil {
		whole, err = listing.Read()
	} else {
		whole, err = fetch(ctx, l, func(ctx context.Context) (*spindlev1.Skill, error) {
			return l.store.GetSkill(ctx, &metadatav1.GetSkillRequest{TenantId: set.tenant, Name: of.GetName()})
		})
	}
	if err == nil && whole.GetSha256() != of.GetSha256() {
		err = errReplaced
	}
	return whole.GetFiles(), err
}

func fetch[Whole any](ctx context.Context, l *Library, get func(context.Context) (*Whole, error)) (*Whole, error) {
	if l.down.Load() {
		return nil, errNoFiles
	}
	limited, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	whole, err := get(limited)
	switch {
	case err == nil || ctx.Err() != nil:
		return whole, ctx.Err()
	case status.Code(err) == codes.NotFound:
		return nil, errReplaced
	}
	l.down.Store(true)
	return nil, errNoFiles
}
