// Package overlay stacks folders into one file system, with the kernel's overlayfs and no privilege.
//
// Sandboxes that share their changes must share one overlay, since two on the same folder would not see
// each other's writes. So a process of its own holds it, and hands out mounts that any sandbox can attach.
package overlay

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/spindle/spindle/services/executor/internal/datadir"
	"github.com/spindle/spindle/services/executor/internal/fault"
	"github.com/spindle/spindle/services/executor/internal/filetree"
	"github.com/spindle/spindle/services/executor/internal/idmap"
	"github.com/spindle/spindle/services/executor/internal/overlay/holder"
	"github.com/spindle/spindle/services/executor/internal/wire"
)

const (
	answerTimeout = 30 * time.Second
	needs         = "images need Linux 5.11 or later, user namespaces that the spindle binary may mount in, " +
		"and a data folder on a local file system such as ext4 or XFS, rather than on NFS or a container's own overlay"
)

// An Overlay is a mounted stack of folders. It is safe for concurrent use.
type Overlay struct {
	holder *exec.Cmd
	// root is the executor's own mount.
	root *os.File

	mu   sync.Mutex
	conn *wire.Conn
}

// Changes returns the layer in which an overlay at dir keeps all that is written to it. Once that is closed, it can lie under others.
func Changes(dir string) string { return filepath.Join(dir, "changes") }

// Mount stacks the Changes of dir, which it makes if need be, on layers, of which the last is the topmost.
// All their files must be the owner's.
func Mount(dir string, layers []string, owner idmap.User) (*Overlay, error) {
	// The empty layer is there because an overlay needs one, and an image need not have any.
	request := holder.Request{Lower: append([]string{filepath.Join(dir, "empty")}, layers...), Upper: Changes(dir), Work: filepath.Join(dir, "work")}
	err := cmp.Or(os.MkdirAll(request.Lower[0], 0o700), datadir.RemoveAll(request.Work), os.Mkdir(request.Work, 0o700),
		os.MkdirAll(request.Upper, 0o755), os.Chown(request.Upper, owner.UID, owner.GID))
	if err != nil {
		return nil, err
	}
	slices.Reverse(request.Lower)
	o, err := start()
	if err == nil {
		if o.root, err = o.ask(request); err != nil {
			o.Close()
		}
	}
	if err != nil {
		return nil, fault.Unready.Errorf("cannot mount an overlay: %w: %s", err, needs)
	}
	return o, nil
}

func start() (*Overlay, error) {
	attributes, err := namespaces()
	if err != nil {
		return nil, err
	}
	ours, theirs, err := wire.SocketPair("overlay")
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	o := &Overlay{holder: exec.Command("/proc/self/exe", holder.Arg)}
	o.holder.Dir, o.holder.Env = "/", []string{"GOMAXPROCS=1"}
	o.holder.ExtraFiles, o.holder.SysProcAttr = []*os.File{theirs}, attributes
	if o.conn, err = wire.NewConn(ours); err == nil {
		err = o.holder.Start()
	}
	if err != nil {
		ours.Close()
	}
	return o, err
}

// namespaces makes the holder root over the ids that the executor can act as.
func namespaces() (*syscall.SysProcAttr, error) {
	attributes := &syscall.SysProcAttr{
		Setsid: true, Cloneflags: unix.CLONE_NEWUSER | unix.CLONE_NEWNS,
		UidMappings: idmap.Map{{HostID: os.Geteuid(), Size: 1}}, GidMappings: idmap.Map{{HostID: os.Getegid(), Size: 1}},
	}
	var err1, err2 error
	if os.Geteuid() == 0 {
		attributes.UidMappings, err1 = idmap.Own("uid_map")
		attributes.GidMappings, err2 = idmap.Own("gid_map")
	}
	return attributes, cmp.Or(err1, err2)
}

func (o *Overlay) ask(request holder.Request) (*os.File, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	watchdog := time.AfterFunc(answerTimeout, func() { o.conn.Close() })
	defer watchdog.Stop()
	if err := o.conn.Send(0, 0, request); err != nil {
		return nil, err
	}
	answer, err := o.conn.Receive()
	if err != nil || answer.File != nil {
		return answer.File, err
	}
	var reason string
	return nil, cmp.Or(json.Unmarshal(answer.Body, &reason), errors.New(reason))
}

// Clone returns a mount of the overlay that is attached nowhere yet. The caller closes it.
func (o *Overlay) Clone() (*os.File, error) {
	clone, err := o.ask(holder.Request{})
	if err != nil {
		return nil, fmt.Errorf("reach the process that holds the image's overlay: %w", err)
	}
	return clone, nil
}

// Path returns where this process sees the overlay's files, until Close.
func (o *Overlay) Path() string { return filetree.PathOf(o.root) }

// Close unmounts the overlay. Whatever has a Clone must be gone.
func (o *Overlay) Close() {
	o.root.Close()
	o.conn.Close()
	_ = o.holder.Process.Kill() // It may be gone already.
	_ = o.holder.Wait()         // Its status says nothing.
}
