package checkpoint

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/spindle/spindle/internal/outbound"
	checkpointv1 "github.com/spindle/spindle/proto/spindle/checkpoint/v1"
	"github.com/spindle/spindle/services/executor/internal/checkpoint/bucket"
	"github.com/spindle/spindle/services/executor/internal/datadir"
	"github.com/spindle/spindle/services/executor/internal/durable"
	"github.com/spindle/spindle/services/executor/internal/fanout"
)

// Config says where checkpoints are kept.
type Config struct {
	// URL names the object store: a folder's path, file:///PATH, or s3://BUCKET/PREFIX with the parameters
	// region, endpoint and use_path_style. S3 takes AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and, if it
	// is set, AWS_SESSION_TOKEN, and looks for no other credentials.
	URL string
	// Dir is a private folder for this Store alone, which must last as long as the workspaces do.
	Dir string
	// Outbound reaches S3.
	Outbound *outbound.Route
	Logger   *slog.Logger
}

// A Store is one executor's access to checkpoints. Its methods may be called at the same time.
type Store struct {
	dir     string
	remote  remote
	uploads *uploader
	heads   *headCache

	mu     sync.Mutex
	states map[string]*state
}

// Open starts to upload what an earlier Store left in the folder. The object store need not be up.
func Open(config Config) (*Store, error) {
	objects, err := bucket.Open(config.URL, os.Getenv, config.Outbound)
	if err != nil {
		return nil, fmt.Errorf("open the object store: %w", err)
	}
	return open(objects, config.Dir, config.Logger)
}

func open(objects bucket.Bucket, dir string, logger *slog.Logger) (*Store, error) {
	s := &Store{dir: dir, remote: remote{objects}, heads: newHeadCache(), states: map[string]*state{}}
	if err := durable.MkdirAll(dir); err != nil {
		return nil, failed("make the checkpoints' folder", err)
	}
	jobs, err := recoverSpool(dir)
	if err != nil {
		return nil, failed("read the checkpoints' spool", err)
	}
	s.uploads = newUploader(s.remote, logger)
	for _, j := range jobs {
		s.uploads.add(j)
	}
	return s, nil
}

// Close stops the uploads, which the next Open takes up.
func (s *Store) Close() { s.uploads.close() }

// Pending counts the checkpoints that are not yet uploaded.
func (s *Store) Pending() int {
	count, _ := s.uploads.pending()
	return count
}

// Await waits until a checkpoint is whole in the object store, if this Store has captured it.
// It may be any checkpoint of the family. One that is neither there nor on its way is ErrNotFound.
func (s *Store) Await(ctx context.Context, family Family, ref Ref) (Info, error) {
	manifest, err := s.awaitManifest(ctx, family, ref)
	return infoOf(manifest), err
}

func (s *Store) awaitManifest(ctx context.Context, family Family, ref Ref) (*checkpointv1.Manifest, error) {
	if err := family.check(ref); err != nil {
		return nil, err
	}
	if err := s.uploads.await(ctx, family, ref); err != nil {
		return nil, err
	}
	return s.remote.manifest(ctx, family, ref)
}

// Find returns those of the checkpoints that are whole in the object store, in the order of their capture.
func (s *Store) Find(ctx context.Context, family Family, refs []Ref) ([]Ref, error) {
	if err := family.check(refs...); err != nil {
		return nil, err
	}
	var mu sync.Mutex
	sequences := map[Ref]int64{}
	err := fanout.NewCrew(transfers).Each(len(refs), func(i int) error {
		manifest, err := s.remote.manifest(ctx, family, refs[i])
		if err == nil {
			mu.Lock()
			defer mu.Unlock()
			sequences[refs[i]] = manifest.GetSequence()
		} else if !errors.Is(err, ErrNotFound) && !errors.Is(err, ErrDamaged) {
			return err
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return slices.SortedFunc(maps.Keys(sequences), func(a, b Ref) int { return cmp.Compare(sequences[a], sequences[b]) }), nil
}

// Forget gives up a workspace's uploads, and removes all that this Store has on it locally. Its files and the
// object store are left alone. Repeating it is harmless, and a Tree of that workspace then starts afresh.
func (s *Store) Forget(ctx context.Context, tenant, workspace string) error {
	if err := cmp.Or(datadir.CheckID("tenant_id", tenant), datadir.CheckID("workspace_id", workspace)); err != nil {
		return err
	}
	st, err := s.lock(ctx, tenant, workspace)
	if err != nil {
		return err
	}
	defer s.unlock(st)
	s.uploads.giveUp(tenant, workspace)
	s.heads.drop(st.dir)
	// The rename comes first, so that no index or later upload outlives an upload that it builds on.
	bin := filepath.Join(s.dir, tenant, forgottenPrefix+workspace)
	if err = os.RemoveAll(bin); err == nil {
		err = os.Rename(st.dir, bin)
	}
	if errors.Is(err, os.ErrNotExist) {
		return nil
	}
	return failed("forget the workspace's checkpoints", cmp.Or(err, os.RemoveAll(bin)))
}

// A state is a workspace's folder in the Store's, for one user at a time.
type state struct {
	dir  string
	held chan struct{}
	// users counts the holder and those who wait. Store.mu guards it.
	users int
}

func (s *Store) lock(ctx context.Context, tenant, workspace string) (*state, error) {
	dir := filepath.Join(s.dir, tenant, workspace)
	s.mu.Lock()
	st := s.states[dir]
	if st == nil {
		st = &state{dir: dir, held: make(chan struct{}, 1)}
		s.states[dir] = st
	}
	st.users++
	s.mu.Unlock()
	select {
	case st.held <- struct{}{}:
		return st, nil
	case <-ctx.Done():
		s.leave(st)
		return nil, ctx.Err()
	}
}

func (s *Store) unlock(st *state) {
	<-st.held
	s.leave(st)
}

func (s *Store) leave(st *state) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if st.users--; st.users == 0 {
		delete(s.states, st.dir)
	}
}
