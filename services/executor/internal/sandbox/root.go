package sandbox

import (
	"encoding/json"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/spindle/spindle/services/executor/internal/idmap"
	"github.com/spindle/spindle/services/executor/internal/wire"
)

// ImagePath is the PATH of an image that sets none.
const ImagePath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// EtcFile returns a file of the /etc that is generated for the host's programs. An image needs some of them too.
func EtcFile(name string) string { return generatedEtc(idmap.User{})[name] }

// A Root is an image, which a sandbox has in place of the host's programs and of the home in its Dir.
type Root struct {
	// Files all belong to the Spec's User.
	Files RootFiles
	// Account is who that user seems to be. Even as root it has no capabilities, and no other rights on the host.
	Account Account
	// Env has the image's variables.
	Env map[string]string
	// Writable lets commands change all of it. Otherwise they can change only the home.
	Writable bool
}

// RootFiles are a file system that several sandboxes can have at once.
type RootFiles interface {
	// Path is where the executor sees it.
	Path() string
	// Clone returns a mount that is attached nowhere.
	Clone() (*os.File, error)
}

// An Account is a user of an image. Its Home is a folder there, at a path free of links.
type Account struct {
	idmap.User
	Name, Home, Shell string
}

// mounts returns the root itself, which is only there to have mount points made in it, and what covers parts of it.
func (r *Root) mounts(tmp string) layout {
	return layout{{Source: r.Files.Path(), Target: "/", private: true}, {Source: tmp, Target: "/var/tmp", Writable: true, private: true}}
}

// scaffoldOf returns as much of the host's programs as it takes to load the init.
func scaffoldOf(host layout) layout {
	return slices.DeleteFunc(host.ordered(), func(mount Mount) bool { return strings.HasPrefix(mount.Target, "/etc/") })
}

// makeKernelFolders makes sure of the mount points that no layout lists.
func (r *Root) makeKernelFolders(user idmap.User) error {
	for _, name := range []string{"proc", "dev"} {
		if err := makeMountPoint(r.Files.Path(), name, true, user); err != nil {
			return err
		}
	}
	return nil
}

// variables returns what lies between the defaults and an environment's own variables. The operator's
// are among them, less those that name the host's files. The image cannot close the way out.
func (r *Root) variables(operator map[string]string) map[string]string {
	env := map[string]string{"PATH": ImagePath, "USER": r.Account.Name, "LOGNAME": r.Account.Name, "SHELL": r.Account.Shell}
	maps.Copy(env, r.Env)
	maps.DeleteFunc(env, func(name, _ string) bool { return strings.HasSuffix(strings.ToLower(name), "_proxy") })
	for name, value := range operator {
		if !strings.HasPrefix(value, "/") {
			env[name] = value
		}
	}
	env["HOME"] = r.Account.Home
	return env
}

// cloneRoot returns the image's files for wire.RootFD, if there is one, and who the user seems to be.
func (t tree) cloneRoot() (*os.File, idmap.User, error) {
	if t.root == nil {
		return nil, t.user, nil
	}
	files, err := t.root.Files.Clone()
	return files, t.root.Account.User, err
}

// stageRoot returns the arguments that stage all the mounts of a tree with a Root, since commands may have changed any path of the image.
func stageRoot(t tree) ([]string, wire.Entry) {
	entry := wire.Entry{UID: t.root.Account.UID, GID: t.root.Account.GID}
	if !t.root.Writable {
		entry.OnlyWritable = t.root.Account.Home
	}
	args, _ := bindArguments(t.scaffold, false)
	args = slices.Concat(args, mountingArguments, []string{"--dir", wire.RootDir})
	for i, mount := range t.mounts[1:] {
		args, entry.Targets = append(args, mount.bindOption(), mount.Source, wire.Staged(i)), append(entry.Targets, mount.Target)
	}
	entry.Targets = append(entry.Targets, t.pins...)
	return args, entry
}

// rootArguments are nativeArguments for a tree with a Root.
func (h *Host) rootArguments(t tree) []string {
	args, entry := stageRoot(t)
	if h.root {
		args = append(args, "--cap-add", "CAP_SETUID", "--cap-add", "CAP_SETGID")
	} else {
		args = append(args, "--uid", strconv.Itoa(entry.UID), "--gid", strconv.Itoa(entry.GID))
	}
	encoded, _ := json.Marshal(entry) // It has only numbers and strings.
	return slices.Concat(args, initArguments(wire.EnterArg, string(encoded)))
}
