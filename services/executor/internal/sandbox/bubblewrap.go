package sandbox

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/spindle/spindle/services/executor/internal/idmap"
	"github.com/spindle/spindle/services/executor/internal/wire"
)

const (
	// The descriptors that bubblewrap inherits, after the control socket.
	binaryFD = wire.ControlFD + 1 + iota
	infoFD
	_ // The other end of infoFD. Were it closed, bubblewrap would die and leave its child waiting.
	blockFD
	_ // wire.RootFD, if there is an image.

	maxComplaintBytes = 2048
)

// initEnv gives the init one processor. A second would make it no quicker, and cost it a quarter more CPU for each command.
var initEnv = []string{"GOMAXPROCS=1", "GOTRACEBACK=none", "GORACE=atexit_sleep_ms=0"}

// A bubblewrap is the process that makes a sandbox's namespaces and waits for its init.
type bubblewrap struct {
	cmd *exec.Cmd
	// init is nil if bubblewrap gave up before it made one.
	init   *os.Process
	stderr *os.File
}

// launch starts bubblewrap and hands it one end of the control socket. The cgroup may be nil.
// What it returns must be ended, even if it comes with an error.
func (h *Host) launch(t tree, control, cgroup *os.File) (*bubblewrap, error) {
	program, err := findBubblewrap()
	if err != nil {
		return nil, err
	}
	root, as, err := t.cloneRoot()
	if err != nil {
		return nil, err
	}
	defer root.Close()
	stderr, stderrWriter, err1 := os.Pipe()
	info, infoWriter, err2 := os.Pipe()
	blockReader, block, err3 := os.Pipe()
	defer info.Close()
	defer block.Close()

	cmd := exec.Command(program, h.arguments(t)...)
	cmd.Dir, cmd.Stderr = "/", stderrWriter
	cmd.Env = initEnv
	cmd.ExtraFiles = []*os.File{control, h.binary, infoWriter, info, blockReader, root}
	cmd.SysProcAttr = h.attributes(cgroup)
	if err = errors.Join(err1, err2, err3); err == nil {
		err = cmd.Start()
	}
	for _, theirs := range []*os.File{stderrWriter, infoWriter, blockReader} {
		theirs.Close()
	}
	if err != nil {
		stderr.Close()
		return nil, err
	}
	b := &bubblewrap{cmd: cmd, stderr: stderr}
	watchdog := time.AfterFunc(startTimeout, func() { _ = cmd.Process.Kill() })
	defer watchdog.Stop()
	if err := b.findInit(info); err != nil || !h.root {
		return b, err
	}
	return b, errors.Join(mapIDs(b.init.Pid, "uid_map", t.user.UID, as.UID), mapIDs(b.init.Pid, "gid_map", t.user.GID, as.GID))
}

func (h *Host) attributes(cgroup *os.File) *syscall.SysProcAttr {
	attributes := &syscall.SysProcAttr{Setsid: true}
	if h.root {
		attributes.Credential = &syscall.Credential{} // Sheds root's other groups.
	}
	if cgroup != nil {
		// To move a whole process later would take the kernel some milliseconds.
		attributes.UseCgroupFD, attributes.CgroupFD = true, int(cgroup.Fd())
	}
	return attributes
}

func (b *bubblewrap) findInit(info io.Reader) error {
	var report struct {
		PID int `json:"child-pid"`
	}
	if err := json.NewDecoder(info).Decode(&report); err != nil {
		return fmt.Errorf("read bubblewrap's report: %w", err)
	}
	var err error
	b.init, err = os.FindProcess(report.PID)
	return err
}

// mapIDs gives a new user namespace all of the executor's ids, unchanged but for the user's own. So
// bubblewrap, as root, reaches folders that the sandbox's user cannot, and the init then becomes that user.
func mapIDs(pid int, file string, user, as int) error {
	own, err := idmap.Own(file)
	if err != nil {
		return err
	}
	return os.WriteFile(fmt.Sprintf("/proc/%d/%s", pid, file), []byte(own.Showing(user, as).String()), 0)
}

// end returns once every process of the sandbox is gone, with what bubblewrap
// and the init complained of.
func (b *bubblewrap) end() string {
	if b.init != nil {
		_ = b.init.Kill() // It may be gone already.
		defer func() { _ = b.init.Release() }()
	}
	_ = b.cmd.Wait() // The complaint says more than the status.
	defer b.stderr.Close()
	complaint := make([]byte, maxComplaintBytes)
	fd := int(b.stderr.Fd())
	_ = unix.SetNonblock(fd, true) // It fails only for a closed file.
	n, _ := unix.Read(fd, complaint)
	return strings.Join(strings.Fields(string(complaint[:max(n, 0)])), " ")
}
