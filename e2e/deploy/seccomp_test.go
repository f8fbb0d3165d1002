package deploy_test

import (
	"encoding/json"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"testing"
	"unsafe"

	"github.com/elastic/go-seccomp-bpf/arch"
	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"

	"github.com/spindle/spindle/e2e/deploy/loopback"
	"github.com/spindle/spindle/e2e/rig"
)

const seccompProfile = "deploy/seccomp/spindle-executor.json"

// A profile is the part of the OCI runtimes' format that Spindle's uses.
type profile struct {
	DefaultAction   string
	DefaultErrnoRet uint32
	Syscalls        []struct {
		Comment, Action string
		Names           []string
		Args            []struct {
			Index, Value uint32
			Op           string
		}
	}
}

func readProfile(t *testing.T, name string) (p profile) {
	t.Helper()
	file, err := os.Open(inRepository(t, name))
	must(t, err)
	defer file.Close()
	decoder := json.NewDecoder(file)
	decoder.DisallowUnknownFields()
	must(t, decoder.Decode(&p))
	return p
}

// compile does what a runtime does, for this machine's own system calls.
func (p profile) compile(t *testing.T) []bpf.Instruction {
	t.Helper()
	const numberOffset, argsOffset = 0, 16 // In the kernel's struct seccomp_data.
	machine, err := arch.GetInfo("")
	must(t, err)
	allow := bpf.RetConstant{Val: unix.SECCOMP_RET_ALLOW}
	var program []bpf.Instruction
	for _, rule := range p.Syscalls {
		then := []bpf.Instruction{allow}
		for _, arg := range rule.Args {
			then = append([]bpf.Instruction{
				bpf.LoadAbsolute{Off: argsOffset + 8*arg.Index, Size: 4},
				bpf.JumpIf{Cond: bpf.JumpEqual, Val: arg.Value, SkipFalse: uint8(len(then))},
			}, then...)
		}
		if p.DefaultAction != "SCMP_ACT_ERRNO" || rule.Action != "SCMP_ACT_ALLOW" || len(rule.Args) > 0 && rule.Args[0].Op != "SCMP_CMP_EQ" {
			t.Fatalf("this test cannot compile the rule %q", rule.Comment)
		}
		for _, name := range rule.Names {
			if number, exists := machine.SyscallNames[name]; exists {
				program = append(program, bpf.LoadAbsolute{Off: numberOffset, Size: 4},
					bpf.JumpIf{Cond: bpf.JumpEqual, Val: uint32(number), SkipFalse: uint8(len(then))})
				program = append(program, then...)
			}
		}
	}
	return append(program, bpf.RetConstant{Val: unix.SECCOMP_RET_ERRNO | p.DefaultErrnoRet})
}

// startUnder starts a command with no new privileges and a profile, which it inherits from a thread that has both.
func startUnder(t *testing.T, p profile, cmd *exec.Cmd) *rig.Process {
	t.Helper()
	filter, err := bpf.Assemble(p.compile(t))
	must(t, err)
	started := make(chan *rig.Process)
	go func() {
		defer close(started)
		runtime.LockOSThread()
		if err := confineThread(filter); err != nil {
			t.Error(err)
			return
		}
		started <- rig.Start(t, cmd)
		select {} // The thread would end with the goroutine, and take along all that it has ever started, for other tests too.
	}()
	process := <-started
	if process == nil {
		t.FailNow()
	}
	return process
}

//nolint:gosec // The kernel takes a pointer, and the two kinds of instruction have the same layout.
func confineThread(filter []bpf.RawInstruction) error {
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return err
	}
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: (*unix.SockFilter)(unsafe.Pointer(&filter[0]))}
	if _, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, 0, uintptr(unsafe.Pointer(&program))); errno != 0 {
		return errno
	}
	return nil
}

// A runtime passes over a name that it does not know.
func TestSeccompProfileNamesRealSystemCalls(t *testing.T) {
	for _, rule := range readProfile(t, seccompProfile).Syscalls {
		for _, name := range rule.Names {
			if _, exists := arch.X86_64.SyscallNames[name]; !exists {
				t.Errorf("there is no system call %q", name)
			}
		}
	}
}

// TestCompose runs executors under the whole profile. This is the other half: that its first rule is needed.
func TestExecutorNeverServesWithoutTheSandboxRule(t *testing.T) {
	t.Parallel()
	user, stricter := rig.NewOrdinaryUser(t), readProfile(t, seccompProfile)
	stricter.Syscalls[0].Names = []string{"clone"}
	user.Env["SPINDLE_SERVICE_TOKEN"] = "secret"
	nowhere := loopback.NewNetwork().Host() + ":17484"
	cmd := user.Command(rig.Binary(), "serve", "executor", "--listen", "127.0.0.1:0", "--orchestrator", nowhere, "--metadata", nowhere, "--object-store", user.Path("objects"))
	if result := startUnder(t, stricter, cmd).Wait(); result.Code == 0 || !strings.Contains(result.Stderr, "sandbox") {
		t.Errorf("want a failure that names the sandbox, got %v", result)
	}
}
