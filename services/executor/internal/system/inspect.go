package system

import (
	"archive/tar"
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"strings"
	"time"

	"github.com/spindle/spindle/services/executor/internal/cache"
	"github.com/spindle/spindle/services/executor/internal/fault"
	"github.com/spindle/spindle/services/executor/internal/filetree"
	"github.com/spindle/spindle/services/executor/internal/overlay"
	"github.com/spindle/spindle/services/executor/internal/sandbox"
)

const (
	bash = "bash"
	// maxEtcBytes bounds a file that is read from an image's /etc.
	maxEtcBytes = 4 << 20
)

// An inspection is what an image's files say of how to work in it.
type inspection struct {
	Account   sandbox.Account
	Variables map[string]string
}

// inspect adds a layer in which /etc suits a sandbox, the image's user has a home, and its shell has started once.
func (s *system) inspect(ctx context.Context) error {
	found, err := cache.Get(ctx, s.lease, cache.Key("inspection", s.image.Pinned, s.owner, s.Env), func(files, scratch string) (found inspection, err error) {
		err = s.inOverlay(scratch, func(root *overlay.Overlay) (err error) {
			if s.account, err = s.adapt(root); err != nil {
				return fault.Invalid.Errorf("cannot use the image %s: %w", s.Environment.GetSpec().GetImage().GetReference(), err)
			}
			spec := sandbox.Spec{User: s.owner, Dir: scratch}
			s.equip(&spec, root, true)
			found.Account = s.account
			return s.inSandbox(spec, func(in shell) (err error) {
				found.Variables, err = in.startupVariables(ctx)
				return err
			})
		})
		if err != nil {
			return found, err
		}
		return found, cmp.Or(os.Remove(files), os.Rename(changesIn(scratch), files))
	})
	s.account, s.layers = found.Note.Account, append(s.layers, found.Dir)
	maps.Copy(s.variables, found.Note.Variables)
	return err
}

// inOverlay mounts the layers for a while. What is written there is left at changesIn(scratch).
func (s *system) inOverlay(scratch string, work func(*overlay.Overlay) error) error {
	root, err := overlay.Mount(filepath.Dir(changesIn(scratch)), s.layers, s.owner)
	if err != nil {
		return err
	}
	defer root.Close()
	return work(root)
}

func changesIn(scratch string) string { return overlay.Changes(filepath.Join(scratch, "overlay")) }

// adapt fits an image's files to a sandbox, and returns whom to work as.
func (s *system) adapt(root *overlay.Overlay) (account sandbox.Account, err error) {
	tree, err := filetree.Open(root.Path(), s.owner)
	if err != nil {
		return account, err
	}
	defer tree.Close()
	if err := adaptEtc(tree); err != nil {
		return account, err
	}
	if account, err = lookUpUser(s.image.User, table(tree, "/etc/passwd"), table(tree, "/etc/group")); err != nil {
		return account, err
	}
	if account.Shell, err = findShell(tree, s.image.Env["PATH"]); err != nil {
		return account, err
	}
	home := path.Join("/", cmp.Or(s.image.Env["HOME"], account.Home))
	if sandbox.Reserved(home) || sandbox.Within(path.Dir(home), "/tmp") {
		home = sandbox.Home
	}
	if err = tree.MakeFolder(home); err == nil {
		account.Home, _, err = tree.Resolve(home)
	}
	if err != nil {
		return account, fmt.Errorf("its user cannot have a home at %q: %w", home, err)
	}
	return account, nil
}

func adaptEtc(tree *filetree.Tree) error {
	var ownGit strings.Builder
	_ = tree.Read("/etc/gitconfig", &ownGit, maxEtcBytes) // Most images have none.
	files := map[string]string{"gitconfig": sandbox.EtcFile("gitconfig") + ownGit.String()}
	for _, name := range []string{"hosts", "hostname", "resolv.conf"} {
		files[name] = sandbox.EtcFile(name)
	}
	if _, _, err := tree.Resolve("/etc/apt"); err == nil { // There is no second user for it to download as.
		files["apt/apt.conf.d/99spindle"] = `APT::Sandbox::User "root";` + "\n"
	}
	for name, content := range files {
		if err := tree.Put(&tar.Header{Typeflag: tar.TypeReg, Name: "/etc/" + name, Mode: 0o644, ModTime: time.Now()}, strings.NewReader(content)); err != nil {
			return fmt.Errorf("write its /etc/%s: %w", name, err)
		}
	}
	return nil
}

// findShell looks where the sandbox's init will.
func findShell(tree *filetree.Tree, searchPath string) (string, error) {
	for _, name := range []string{bash, "sh"} {
		for dir := range strings.SplitSeq(cmp.Or(searchPath, sandbox.ImagePath)+":/usr/bin:/bin", ":") {
			if _, info, err := tree.Resolve(dir + "/" + name); err == nil && path.IsAbs(dir) && info.Mode().IsRegular() && info.Mode()&0o100 != 0 {
				return dir + "/" + name, nil
			}
		}
	}
	return "", fmt.Errorf("it has neither %s nor sh, and commands need a shell", bash)
}

func shellName(account sandbox.Account) string { return path.Base(account.Shell) }
