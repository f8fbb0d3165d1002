package guest

import (
	"fmt"
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Offsets in the kernel's struct seccomp_data, on a little-endian machine.
const (
	numberOffset    = 0
	archOffset      = 4
	firstArgOffset  = 16
	secondArgOffset = 24
)

const (
	allow   = unix.SECCOMP_RET_ALLOW
	forbid  = unix.SECCOMP_RET_ERRNO | uint32(unix.EPERM)
	missing = unix.SECCOMP_RET_ERRNO | uint32(unix.ENOSYS)
	// pretend does nothing, and reports success.
	pretend = unix.SECCOMP_RET_ERRNO

	unsupported = unix.SECCOMP_RET_ERRNO | uint32(unix.EOPNOTSUPP)

	x32Bit = 0x40000000
	// FS_IOC_RESVSP, FS_IOC_RESVSP64 and FS_IOC_ZERO_RANGE are fallocate by other names.
	reserveSpace, reserveSpace64, zeroRange = 0x40305828, 0x4030582a, 0x40305839
)

// filterSyscalls closes, for all threads and their descendants, the parts of
// the kernel that namespaces do not divide or that builds have no use for.
func filterSyscalls(ignoreChown bool) error {
	arch, known := map[string]uint32{
		"amd64":   unix.AUDIT_ARCH_X86_64,
		"arm64":   unix.AUDIT_ARCH_AARCH64,
		"riscv64": unix.AUDIT_ARCH_RISCV64,
	}[runtime.GOARCH]
	if !known {
		return fmt.Errorf("sandboxes are not supported on %s", runtime.GOARCH)
	}
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return fmt.Errorf("set no_new_privs: %w", err)
	}
	rules := policy(arch, ignoreChown)
	program := unix.SockFprog{Len: uint16(len(rules)), Filter: &rules[0]}
	stuck, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_TSYNC, uintptr(unsafe.Pointer(&program))) //nolint:gosec // No wrapper exists.
	if errno != 0 || stuck != 0 {
		return fmt.Errorf("install the seccomp filter: %w", errno)
	}
	return nil
}

func policy(arch uint32, ignoreChown bool) filter {
	var f filter
	f.load(archOffset)
	f.jump(unix.BPF_JEQ, arch, 1, 0)
	f.finish(missing)
	f.load(numberOffset)
	f.finishIf(unix.BPF_JGE, missing, x32Bit)
	// Programs fall back from these. The flags of clone3 are out of a filter's sight.
	f.finishIf(unix.BPF_JEQ, missing, unix.SYS_CLONE3, unix.SYS_IO_URING_SETUP, unix.SYS_IO_URING_ENTER, unix.SYS_IO_URING_REGISTER)
	f.finishIf(unix.BPF_JEQ, forbid,
		unix.SYS_ADD_KEY, unix.SYS_KEYCTL, unix.SYS_REQUEST_KEY, unix.SYS_BPF, unix.SYS_PERF_EVENT_OPEN,
		unix.SYS_USERFAULTFD, unix.SYS_SYSLOG, unix.SYS_SETNS, unix.SYS_OPEN_BY_HANDLE_AT)
	if ignoreChown {
		f.finishIf(unix.BPF_JEQ, pretend, chownCalls...)
	}

	var namespaces, families filter
	namespaces.load(firstArgOffset)
	namespaces.finishIf(unix.BPF_JSET, forbid, unix.CLONE_NEWUSER)
	namespaces.finish(allow)
	families.load(firstArgOffset)
	families.finishIf(unix.BPF_JEQ, allow, unix.AF_UNIX, unix.AF_INET, unix.AF_INET6, unix.AF_NETLINK)
	families.finish(unix.SECCOMP_RET_ERRNO | uint32(unix.EAFNOSUPPORT))

	f.branch(namespaces, unix.SYS_CLONE, unix.SYS_UNSHARE)
	f.branch(families, unix.SYS_SOCKET, unix.SYS_SOCKETPAIR)
	f.refuseReserving()
	f.finish(allow)
	return f
}

// refuseReserving makes disk space take as long to use up as to write, so that its limit can be watched.
// Programs know file systems that cannot reserve any, and the C library then writes in their stead.
func (f *filter) refuseReserving() {
	var modes, requests filter
	modes.load(secondArgOffset)
	modes.finishIf(unix.BPF_JSET, allow, unix.FALLOC_FL_PUNCH_HOLE)
	modes.finish(unsupported)
	requests.load(secondArgOffset)
	requests.finishIf(unix.BPF_JEQ, unsupported, reserveSpace, reserveSpace64, zeroRange)
	requests.finish(allow)

	f.branch(modes, unix.SYS_FALLOCATE)
	f.branch(requests, unix.SYS_IOCTL)
}

// A filter is a classic BPF program.
type filter []unix.SockFilter

func (f *filter) load(offset uint32) {
	*f = append(*f, unix.SockFilter{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: offset})
}

func (f *filter) jump(test uint16, value uint32, ifTrue, ifFalse int) {
	*f = append(*f, unix.SockFilter{Code: unix.BPF_JMP | test, K: value, Jt: uint8(ifTrue), Jf: uint8(ifFalse)})
}

func (f *filter) finish(verdict uint32) {
	*f = append(*f, unix.SockFilter{Code: unix.BPF_RET, K: verdict})
}

func (f *filter) finishIf(test uint16, verdict uint32, values ...uint32) {
	for _, value := range values {
		f.jump(test, value, 0, 1)
		f.finish(verdict)
	}
}

// branch leaves the verdict on these system calls to another filter.
func (f *filter) branch(then filter, numbers ...uint32) {
	for _, number := range numbers {
		f.jump(unix.BPF_JEQ, number, 0, len(then))
		*f = append(*f, then...)
	}
}
