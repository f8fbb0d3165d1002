//go:build dist

// Package dist_test tries what `make dist` has built, and `go install`, as a new user would. `make test-dist` runs it.
package dist_test

import (
	"debug/buildinfo"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"github.com/spindle/spindle/e2e/rig"
)

const module = "github.com/spindle/spindle"

// sh runs a script at the top of the checkout, with some more variables.
func sh(t *testing.T, script string, variables ...string) string {
	t.Helper()
	cmd := exec.Command("bash", "-euo", "pipefail", "-c", script)
	cmd.Dir, cmd.Env = "../..", append(os.Environ(), variables...)
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", script, err, output)
	}
	return string(output)
}

func contains(t *testing.T, got string, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(got, want) {
			t.Errorf("%q is missing from:\n%.3000s", want, got)
		}
	}
}

func expectDemo(t *testing.T, user *rig.User, binary string) {
	t.Helper()
	user.Env = map[string]string{"PATH": user.Env["PATH"], "HOME": user.Env["HOME"], "TMPDIR": user.Env["TMPDIR"]}
	if result := rig.Start(t, user.Command(binary, "demo")).Wait(); result.Code != 0 || !strings.Contains(result.Stdout, "the test passes") {
		t.Errorf("the demo: %v", result)
	}
}

func TestEachArchiveHasItsSystemsBinary(t *testing.T) {
	sh(t, "cd dist && sha256sum --check SHA256SUMS")
	for _, target := range []string{"linux_amd64", "linux_arm64", "darwin_amd64", "darwin_arm64"} {
		dir := t.TempDir()
		contains(t, sh(t, `tar -xzf dist/spindle_*_`+target+`.tar.gz -C "$TO" --strip-components 1; cd "$TO"; cat LICENSE; grep ==== THIRD-PARTY-LICENSES; ls docs`, "TO="+dir),
			"Apache License", "==== google.golang.org/grpc", "install.md")
		built, err := buildinfo.ReadFile(filepath.Join(dir, "spindle"))
		if err != nil {
			t.Fatal(err)
		}
		system, arch, _ := strings.Cut(target, "_")
		contains(t, built.String(), "GOOS="+system, "GOARCH="+arch, "CGO_ENABLED=0")
		if system == "linux" {
			contains(t, sh(t, `dpkg-deb --field dist/spindle_*_`+arch+`.deb; dpkg-deb --fsys-tarfile dist/spindle_*_`+arch+`.deb | tar -xO ./usr/bin/spindle | cmp - "$TO/spindle"`, "TO="+dir),
				"Architecture: "+arch, "bubblewrap")
		}
	}
}

func TestThePackageRunsTheDemoAndItsUnitsCommand(t *testing.T) {
	user := rig.NewOrdinaryUser(t)
	root := user.Path("root")
	sh(t, `dpkg-deb -x dist/spindle_*_`+runtime.GOARCH+`.deb "$TO"`, "TO="+root)
	expectDemo(t, user, root+"/usr/bin/spindle")

	// AppArmor 3, which the package spares this profile, knows neither its ABI nor its one rule.
	sh(t, `profile=$TO/usr/share/spindle/apparmor/spindle
		if [ -e /etc/apparmor.d/abi/4.0 ]; then cat "$profile"; else grep -v -e '^abi' -e 'userns,' "$profile"; fi | apparmor_parser --skip-kernel-load --skip-cache`, "TO="+root)

	command := strings.Fields(regexp.MustCompile(`(?m)^ExecStart=(.*) \$SPINDLE_FLAGS$`).FindStringSubmatch(user.Read("root/usr/lib/systemd/system/spindle.service"))[1])
	user.Mkdir("root/var/lib/spindle")
	for i, word := range command {
		if filepath.IsAbs(word) {
			command[i] = root + word
		}
	}
	service := rig.Start(t, user.Command(command[0], append(command[1:], "--listen", "127.0.0.1:0")...))
	service.Await(`ready at http://(\S+)\n`)
	service.Signal(syscall.SIGTERM)
	if result := service.Wait(); result.Code != 0 {
		t.Errorf("the service: %v", result)
	}
}

// The module's address leads to a clone of the checkout's last commit, and every other module comes from this machine's cache.
func TestGoInstallFromGitRunsTheDemo(t *testing.T) {
	user, scratch := rig.NewOrdinaryUser(t), t.TempDir()
	sh(t, `go mod download
		git init --quiet --bare --initial-branch main "$SCRATCH/spindle.git"
		git push --quiet "$SCRATCH/spindle.git" HEAD:refs/heads/main
		export GOPROXY=file://$(go env GOMODCACHE)/cache/download PATH=$(go env GOROOT)/bin:$PATH
		cd "$SCRATCH"
		GOMODCACHE=$SCRATCH/modules GOTOOLCHAIN=local go install -trimpath -modcacherw `+module+`/cmd/spindle@latest`,
		"SCRATCH="+scratch, "GOBIN="+user.Mkdir("bin"), "GONOPROXY="+module, "GOSUMDB=off", "GIT_ALLOW_PROTOCOL=file",
		"GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=url.file://"+scratch+"/spindle.git.insteadOf", "GIT_CONFIG_VALUE_0=https://"+module)
	contains(t, rig.Start(t, user.Command(user.Path("bin/spindle"), "version")).Wait().Stdout, "spindle v")
	expectDemo(t, user, user.Path("bin/spindle"))
}
