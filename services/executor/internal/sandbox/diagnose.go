package sandbox

import (
	"errors"
	"fmt"
	"io/fs"
	"os/exec"
	"strings"
)

const installAdvice = "install the package bubblewrap, 0.8 or later (apt install bubblewrap, or dnf install bubblewrap)"

func findBubblewrap() (string, error) {
	if path, found := findProgram("bwrap"); found {
		return path, nil
	}
	return "", errors.New("bubblewrap is not installed: " + installAdvice)
}

// findProgram also looks where a bare PATH does not.
func findProgram(name string) (path string, found bool) {
	for _, dir := range []string{"", "/usr/bin/", "/usr/local/bin/", "/bin/"} {
		if path, err := exec.LookPath(dir + name); err == nil {
			return path, true
		}
	}
	return "", false
}

// diagnose adds the cure to bubblewrap's complaint, going by the kernel's
// settings as /proc/sys shows them.
func diagnose(complaint, program string, sysctl fs.FS) string {
	is := func(name, value string) bool {
		data, err := fs.ReadFile(sysctl, name)
		return err == nil && strings.TrimSpace(string(data)) == value
	}
	mentions := func(words ...string) bool {
		for _, word := range words {
			if strings.Contains(complaint, word) {
				return true
			}
		}
		return false
	}
	switch {
	case mentions("Unknown option"):
		return complaint + ": " + installAdvice
	case mentions("mount proc"):
		return complaint + ": a container must have an unmasked /proc (with Docker, --security-opt systempaths=unconfined)"
	case !mentions("namespace", "uid map", "loopback", "make / slave"):
		return complaint
	case is("user/max_user_namespaces", "0") || mentions("ENOSPC"):
		return complaint + ": user namespaces are off or used up; allow more with `sudo sysctl -w user.max_user_namespaces=65536`"
	case is("kernel/unprivileged_userns_clone", "0"):
		return complaint + ": user namespaces are off; turn them on with `sudo sysctl -w kernel.unprivileged_userns_clone=1`"
	case is("kernel/apparmor_restrict_unprivileged_userns", "1"):
		return fmt.Sprintf("%s: AppArmor restricts user namespaces; allow them to bubblewrap with "+
			"`echo 'abi <abi/4.0>, profile bwrap %s flags=(unconfined) { userns, }' | sudo tee /etc/apparmor.d/bwrap"+
			" && sudo apparmor_parser -r /etc/apparmor.d/bwrap`", complaint, program)
	}
	return complaint + ": a container needs seccomp and AppArmor profiles that allow user namespaces and mounts"
}
