package executor_test

import (
	"archive/zip"
	"bytes"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/executor"
)

// withTool configures an executor whose sandboxes have a tool, wherever this machine keeps it.
// The query makes the tool print the path of its real program.
func withTool(t *testing.T, query ...string) executor.Config {
	output, err := exec.Command(query[0], query[1:]...).Output()
	if err != nil {
		t.Fatalf("these tests need %s: %v", query[0], err)
	}
	bin := filepath.Dir(strings.TrimSpace(string(output)))
	if query[0] == "go" {
		bin = strings.TrimSpace(string(output)) + "/bin"
	}
	return executor.Config{
		AllowPrivate: []string{serverAddress, "localhost"}, Mounts: []string{filepath.Dir(bin)},
		Env: map[string]string{"PATH": bin + ":" + executor.DefaultPath},
	}
}

func withPython(t *testing.T) *node {
	return start(t, withTool(t, "python3", "-c", "import os, sys; print(os.path.realpath(sys.executable))"))
}

func (a agent) reaching(hosts ...string) agent {
	a.permissions = &spindlev1.Permissions{AllowedHosts: hosts}
	return a
}

type files map[string]string

func (f files) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if content, ok := f[r.URL.Path]; ok {
		fmt.Fprint(w, strings.ReplaceAll(content, "{{host}}", r.Context().Value(http.LocalAddrContextKey).(net.Addr).String()))
	} else {
		http.NotFound(w, r)
	}
}

func (f files) zipped(t *testing.T) string {
	var archive bytes.Buffer
	w := zip.NewWriter(&archive)
	for name, content := range f {
		member, err := w.Create(name)
		check(t, err)
		fmt.Fprint(member, content)
	}
	check(t, w.Close())
	return archive.String()
}

func TestProxy(t *testing.T) {
	t.Parallel()
	dir := privateDir(t)
	onHost(t, dir, newRepo)
	plain, repos := serve(t, files{"/": "plain"}), serve(t, gitServer(t, dir))
	secure := newServer(t, files{"/": "secure"})
	secure.StartTLS()
	certificate := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: secure.Certificate().Raw})
	a := start(t, executor.Config{AllowPrivate: []string{serverAddress}}).agent(&spindlev1.EnvironmentSpec{Env: map[string]string{"CERT": string(certificate)}})

	a.fails("curl -fsS "+plain, "403")
	a.reaching(serverAddress+":1").fails("curl -fsS "+plain, "403")
	a.mode(fullAccess).prints("curl -fsS "+plain, "plain")
	a = a.reaching(serverAddress)
	a.prints("curl -fsS "+plain, "plain")
	a.fails("curl -fsS --noproxy '*' "+plain, "connect")
	// The test certificate is for example.com; the tunnel goes to the test's server.
	a.prints(`curl -fsS --cacert <(echo "$CERT") --connect-to ::`+secure.Listener.Addr().String()+" https://example.com/", "secure")
	a.prints("git clone -q "+repos+"/repo . && cat sub/f", "one")
	a.run("grep -qs BEGIN.CERTIFICATE /etc/ssl/certs/*.crt")

	start(t, executor.Config{}).agent(nil).mode(fullAccess).fails("curl -fsS "+plain, "403")
}

func TestPythonToolchain(t *testing.T) {
	t.Parallel()
	a := withPython(t).agent(nil)
	a.prints(`cat >pool.py <<'END'
import multiprocessing
if __name__ == "__main__":
    for method in "fork", "forkserver":
        with multiprocessing.get_context(method).Pool(2) as pool:
            print(pool.map(abs, [-1, -2, -3]))
END
python3 pool.py`, "[1, 2, 3]\n[1, 2, 3]")

	a.run("echo served >index.html; python3 -u -m http.server 8000 --bind 127.0.0.1 | tee log & until grep -qs Serving log; do sleep 0.01; done")
	a.prints("curl -fsS localhost:8000; curl -fsS 127.0.0.1:8000", "served\nserved")
	a.mode(readOnly).fails("curl -fsS localhost:8000", "connect")
}

func TestPythonRegistry(t *testing.T) {
	t.Parallel()
	const wheel = "/greet-1.0-py3-none-any.whl"
	url := serve(t, files{
		"/simple/greet/": `<!DOCTYPE html><a href="` + wheel + `">greet</a>`,
		wheel: files{
			"greet.py":                     "print('hello')",
			"greet-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: greet\nVersion: 1.0\n",
			"greet-1.0.dist-info/WHEEL":    "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
			"greet-1.0.dist-info/RECORD":   "",
		}.zipped(t),
	})
	withPython(t).agent(nil).reaching(serverAddress).prints(
		"python3 -m pip install -qq --disable-pip-version-check --target . --index-url "+url+"/simple greet && python3 -m greet", "hello")
}

func TestNodeRegistry(t *testing.T) {
	t.Parallel()
	url := serve(t, files{
		"/greet": `{"name":"greet","dist-tags":{"latest":"1.0.0"},"versions":{"1.0.0":{"name":"greet","version":"1.0.0","dist":{"tarball":"http://{{host}}/greet.tgz"}}}}`,
		"/greet.tgz": string(gzipped(t, tarball(t,
			file("package/package.json", `{"name":"greet","version":"1.0.0"}`),
			file("package/index.js", `console.log("hello", require("os").userInfo().homedir)`)))),
	})
	start(t, withTool(t, "node", "-p", "process.execPath")).agent(nil).reaching(serverAddress).prints(
		"npm install --loglevel=error --no-audit --no-update-notifier --registry "+url+` greet >/dev/null && node -r greet -e ''`, "hello "+executor.Home)
}

func TestGoToolchainInAFolderWithoutGit(t *testing.T) {
	t.Parallel()
	dir := privateDir(t)
	writeFile(t, dir+"/go.mod", "module app\n")
	writeFile(t, dir+"/main.go", "package main\nfunc main() {}\n")
	config := withTool(t, "go", "env", "GOROOT")
	config.AllowDirs = []string{dir}
	start(t, config).agent(bound(dir)).run("go build -n 2>/tmp/plan || { tail /tmp/plan; false; }")
}

func TestGoRegistry(t *testing.T) {
	t.Parallel()
	const module = "module example.test/greet\n"
	registry := httptest.NewServer(files{
		"/example.test/greet/@v/v1.0.0.info": `{"Version":"v1.0.0"}`,
		"/example.test/greet/@v/v1.0.0.mod":  module,
		"/example.test/greet/@v/v1.0.0.zip": files{
			"example.test/greet@v1.0.0/go.mod":   module,
			"example.test/greet@v1.0.0/greet.go": "package greet\nconst Word = `hello`",
		}.zipped(t),
	})
	defer registry.Close()
	// Go uses no proxy for a loopback address or for "localhost", but does for that name with a final dot.
	url := strings.Replace(registry.URL, "127.0.0.1", "localhost.", 1)
	spec := &spindlev1.EnvironmentSpec{Env: map[string]string{"GOPROXY": url, "GOSUMDB": "off", "GOTOOLCHAIN": "local"}}
	start(t, withTool(t, "go", "env", "GOROOT")).agent(spec).reaching("localhost").prints(`git init -q
		echo 'package main; import "example.test/greet"; func main() { println(greet.Word) }' >main.go
		printf 'module app\ngo 1.26\nrequire example.test/greet v1.0.0\n' >go.mod
		go mod download example.test/greet && go build && ./app`, "hello")
}
