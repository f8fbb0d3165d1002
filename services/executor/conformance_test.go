package executor_test

import (
	"crypto/rand"
	"fmt"
	"net"
	"os"
	"os/exec"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"google.golang.org/grpc/codes"

	executorv1 "github.com/spindle/spindle/proto/spindle/executor/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/executor"
)

// onEachRuntime gives a test an executor of each runtime, which may reach the test's servers and bind a folder of its own.
func onEachRuntime(t *testing.T, test func(*testing.T, *node)) {
	for _, runtime := range runtimes {
		t.Run(string(runtime), func(t *testing.T) {
			t.Parallel()
			config := reachesRegistries
			config.AllowDirs, config.Sandboxes.Runtime = []string{privateDir(t)}, runtime
			test(t, start(t, config))
		})
	}
}

// TestConformance is what every runtime must do. So are the tests of limits that use onEachRuntime.
func TestConformance(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]func(*testing.T, *node){
		"Kernel": conformKernel, "Commands": conformCommands, "Terminals": conformTerminals, "Files": conformFiles, "Proxy": conformProxy,
		"Pausing": conformPausing, "Paths": conformPaths, "Images": conformImages, "NextDoor": conformNextDoor,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			onEachRuntime(t, test)
		})
	}
}

func conformKernel(t *testing.T, n *node) {
	owner := ownerOf(t, os.DevNull)
	host, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	check(t, err)
	a := n.agent(nil)
	sameKernel := a.run("cat /proc/sys/kernel/random/boot_id 2>/dev/null || true") == strings.TrimSpace(string(host))
	if sameKernel != (n.config.Sandboxes.Runtime == executor.Bubblewrap) {
		t.Errorf("is the kernel the host's? %t", sameKernel)
	}
	a.prints("grep ^Cap /proc/self/status | cut -f2 | sort -u", "0000000000000000")
	a.allFail("unshare --user true", "touch /usr/f", "touch /etc/f", "touch /inputs/f", "chroot / true", "ls /dev/.gvisor", "exec 9</proc/1/mem")
	a.prints("echo kept >/dev/shm/f; threads=$(ls /proc/1/task); for signal in $(seq 64); do kill -$signal $threads 2>/dev/null; done; cat /dev/shm/f; touch f", "kept")
	a.prints("cat /dev/shm/f", "kept")
	if made := ownerOf(t, n.config.DataDir+"/workspaces/"+tenant+"/"+a.workspace.GetId()+"/files/f"); made == 0 || ownerOf(t, os.DevNull) != owner {
		t.Errorf("on the host, a command's file is user %d's, and /dev/null has gone from %d to %d", made, owner, ownerOf(t, os.DevNull))
	}
}

// allFail tries some commands in one call, since each is slow under gVisor.
func (a agent) allFail(attempts ...string) {
	a.t.Helper()
	var script strings.Builder
	for i, attempt := range attempts {
		fmt.Fprintf(&script, "(%s) >/dev/null 2>&1 && echo %d\n", attempt, i)
	}
	if worked := a.run(script.String() + "true"); worked != "" {
		a.t.Errorf("of %q, these worked: %s", attempts, worked)
	}
}

func conformCommands(t *testing.T, n *node) {
	a := n.agent(&spindlev1.EnvironmentSpec{Env: map[string]string{"OWN": "a b"}})
	got := a.send(a.request(`echo "$OWN $PWD $HOME $(hostname)" >/dev/stdout; cat; echo err >/dev/stderr; exit 7`))
	if want := "a b /workspace " + executor.Home + " sandbox\nerr\n"; got.text() != want || got.GetExitCode() != 7 {
		t.Errorf("got %v, %v", got.ProcessResult, got.err)
	}
	a.prints("#"+strings.Repeat("long", 40_000)+"\nseq 100000 | tail -1; ls -l /usr/bin/bash >/dev/null", "100000")
	if flood := a.send(a.request("seq 300000")); flood.GetLines() != 300_000 {
		t.Errorf("got %d lines, %v", flood.GetLines(), flood.err)
	}

	spared := a.bystander()
	request := a.request("setsid tail -f /dev/null & echo ready; wait")
	stream := a.begin(t.Context(), request)
	a.cancel(request.GetCall().GetId())
	wantCode(t, gather(stream, nil).err, codes.Canceled, "")
	a.prints("pgrep -c tail || true", "0")
	spared()
	if got := a.write(a.session("exec sleep 600", false), "\x03", patience); got.GetExitCode() != 130 {
		t.Errorf("an interrupt gave %v, %v", got.ProcessResult, got.err)
	}
	a.close(false)
	if left := a.sandboxes(); left != 0 {
		t.Errorf("%d sandboxes are left", left)
	}
}

func conformTerminals(t *testing.T, n *node) {
	a := n.agent(nil)
	got := a.write(a.session(`read -r name; echo "hello $name $(stty size)"; seq 3000; exit 7`, true), "Ada\n", patience)
	if !strings.Contains(got.text(), "hello Ada 24 80\r\n") || !strings.HasSuffix(got.text(), "\n3000\r\n") || got.GetExitCode() != 7 {
		t.Errorf("got %v, %v", got.ProcessResult, got.err)
	}
	for key, code := range map[string]int32{"\x03": 130, "\x04": 0} {
		session := a.session("exec cat", true)
		a.run("until pgrep -x cat >/dev/null; do sleep 0.01; done")
		if got := a.write(session, key, patience); !got.exited() || got.GetExitCode() != code {
			t.Errorf("%q gave %v, %v", key, got.ProcessResult, got.err)
		}
	}
}

func conformFiles(t *testing.T, n *node) {
	a := n.agent(nil)
	a.run("git init -q; echo one >f; git add f; git commit -qm one; echo home >~/f; echo tmp >/tmp/f")
	a.finish()
	a.turn += "-next"
	_, err := a.patch("*** Update File: f\n-one\n+two\n*** Add File: sub/g\n+new\n")
	check(t, err)
	reader := a.mode(readOnly)
	reader.prints("cat f sub/g ~/f /tmp/f; git status --short", "two\nnew\nhome\ntmp\n M f\n?? sub/")
	a.run("echo three >f; chmod +x sub/g")
	read, err := a.ReadFile(t.Context(), &executorv1.ReadFileRequest{Scope: reader.scope(), Path: "f"})
	if string(read.GetData()) != "three\n" {
		t.Errorf("a sibling read %q, %v", read.GetData(), err)
	}
	reader.fails("echo four >f", "Read-only file system")
	_, err = reader.patch("*** Add File: h\n+x\n")
	wantCode(t, err, codes.InvalidArgument, "read-only file system")
	if patch := string(a.finish().GetPatch()); !strings.Contains(patch, "-one\n+three\n") || !strings.Contains(patch, "new file mode 100755") {
		t.Errorf("the diff is %s", patch)
	}
}

func conformProxy(t *testing.T, n *node) {
	const size = 8 << 20
	site := serve(t, files{"/": "plain", "/large": strings.Repeat("x", size)})
	a := n.agent(nil).reaching(serverAddress)
	a.prints(fmt.Sprintf("curl -fsS %[1]s/large | wc -c; curl -fsS --proxytunnel --parallel '%[1]s/?[1-4]' 2>/dev/null", site), fmt.Sprint(size, "\nplainplainplainplain"))
	a.fails("curl -fsS --noproxy '*' "+site, "connect")
	if got := a.send(a.request("curl -fsS http://blocked.test")); len(got.GetBlockedHosts()) != 1 || !strings.Contains(got.text(), "403") {
		t.Errorf("got %v, %v", got.ProcessResult, got.err)
	}
}

func conformPausing(t *testing.T, n *node) {
	a := n.agent(nil)
	// At any one moment the token is in exactly one place.
	a.run(`mkdir a z; perl -e 'for (1..100) { open F, ">m$_"; print F $_ }'; touch a/token`)
	a.session(`exec perl -e 'rename "a/token", "z/token" and rename "z/token", "a/token" and ($n++ % 64 or select undef, undef, undef, 0.0001) while 1'`, false)
	goesOn := func() { a.run("until [ -e z/token ]; do :; done; until [ -e a/token ]; do :; done") }
	goesOn()
	other := start(t, executor.Config{ObjectStore: n.config.DataDir + "/objects"})
	for range 4 {
		a.fork(other, a.stored(a.take())).prints("find -name token | wc -l", "1")
	}
	goesOn()
}

func conformPaths(t *testing.T, n *node) {
	dir := n.config.AllowDirs[0]
	onHost(t, dir, newRepo+"mkdir keys ../data; echo hush | tee .env >keys/id; echo shown >../data/f")
	a := n.agent(bound(dir + "/repo"))
	a.permissions = &spindlev1.Permissions{DeniedPaths: []string{".env", "keys"}, ReadablePaths: []string{dir + "/data"}}
	a.prints("cat ../data/f; echo two >sub/f; git diff --name-only; grep -rs hush . || true", "shown\nsub/f")
	a.allFail("cat .env", "echo x >.env", "rm .env", "mv .env moved", "ln .env linked", "cat keys/id", "mv keys moved",
		"touch .git/new", "mv .git moved", "mkdir -p .codex/new", "touch ../data/new")
	// gVisor can report success for these, where the host has refused them.
	a.prints(`chmod 700 keys ../data/f 2>/dev/null; perl -e 'truncate "../data/f", 0'; stat -c %a:%s ../data/f; stat -c %a keys`, "644:6\n0")
	_, err := a.ReadFile(t.Context(), &executorv1.ReadFileRequest{Scope: a.scope(), Path: "keys/id"})
	wantCode(t, err, codes.InvalidArgument, "")
	a.grant(dir + "/repo/.git").run("git commit -qam two")
}

func conformImages(t *testing.T, n *node) {
	spec := inImage(t, v1.Config{Env: []string{"FROM=image"}})
	a := n.agent(spec)
	a.prints(`echo installed >/usr/bin/new; touch f ~/f /tmp/f /dev/shm/f; chown 7:7 f; echo "$FROM $(id -u) $(stat -c %u f)"; ls -d /proc/1`, "image 0 0\n/proc/1")
	a.allFail("ls /usr/share", "ls /.root", "ls /../.root", "grep '^Cap.*[1-9a-f]$' /proc/self/status", "exec 9</proc/1/mem")
	a.prints("kill -9 1 2>/dev/null; sleep 0.1; ls /dev/shm", "f")
	reader := a.mode(readOnly)
	reader.prints("cat /usr/bin/new; touch ~/g; ls ~", "installed\nf\ng")
	reader.fails("touch /usr/bin/other", "Read-only file system")
	n.agent(spec).allFail("ls /usr/bin/new", "ls ~/f")
}

// A neighbour is someone's files, process, sockets and secret, all of which the test has placed.
type neighbour struct {
	// word is in the process's command line, the files' and sockets' names, and the secret.
	word string
	port int
}

// listening is a server on a port, an abstract socket and a socket's file, named by its arguments.
const listening = `perl -MIO::Socket -e '$|=1; @all = (IO::Socket::INET->new(LocalAddr => "127.0.0.1:$ARGV[1]", Listen => 5),
	map { IO::Socket::UNIX->new(Local => $_, Listen => 5) } "\0$ARGV[0]", "/tmp/$ARGV[0].sock"); grep({ !$_ } @all) and die $!; print "ready\n"; sleep 600' `

// reaching prints which of a listening server's three sockets can be connected to.
const reaching = `perl -MIO::Socket -e 'print "port " if IO::Socket::INET->new("127.0.0.1:$ARGV[1]");
	print "abstract " if IO::Socket::UNIX->new("\0$ARGV[0]"); print "file " if IO::Socket::UNIX->new($ARGV[2])' `

func newNeighbour(port int) neighbour { return neighbour{"next" + rand.Text(), port} }

// probe prints what it can find of the neighbour. The word is in two parts, so that it does not find itself.
func (b neighbour) probe(socket string, dirs ...string) string {
	return fmt.Sprintf(`word=%s; word+=%s
		find %s -name "$word*" -type f 2>/dev/null | grep -q . && echo -n 'files '
		cat /proc/[0-9]*/cmdline 2>/dev/null | grep -qaFf <(echo $word) && echo -n 'process '
		{ env; cat /proc/[0-9]*/environ; } 2>/dev/null | grep -qaFf <(echo secret-$word) && echo -n 'secret '
		%s $word %d %s`, b.word[:4], b.word[4:], strings.Join(dirs, " "), reaching, b.port, socket)
}

const allOfANeighbour = "files process secret port abstract file"

func conformNextDoor(t *testing.T, n *node) {
	ownDirs := []string{"/workspace", "~", "/tmp", "/dev/shm", "/run"}
	a, hostDir := n.agent(nil), privateDir(t)
	everywhere := append([]string{"/inputs", "/proc/[0-9]*/root/workspace", "/proc/[0-9]*/cwd/", "/workspace/../.." + hostDir, n.config.DataDir}, ownDirs...)

	// Each neighbour first finds itself, which shows that the probe works.
	for tenantID, b := range map[string]neighbour{tenant: newNeighbour(7001), "rival": newNeighbour(7002)} {
		next := n.agent(&spindlev1.EnvironmentSpec{Env: map[string]string{"TOKEN": "secret-" + b.word}})
		if tenantID != tenant { // It even has the same ids.
			next.thread, next.workspace.Id = a.thread, a.workspace.GetId()
		}
		request := func(command string) *executorv1.ExecRequest {
			request := next.request(command)
			request.Scope.Owner.TenantId = tenantID
			return request
		}
		next.begin(t.Context(), request(fmt.Sprintf("for d in %s; do touch $d/%s; done; %s %[2]s %[4]d", "/workspace ~ /tmp /dev/shm /run/spindle", b.word, listening, b.port)))
		if own := next.send(request(b.probe("/tmp/$word.sock", ownDirs...))); strings.TrimSpace(own.text()) != allOfANeighbour {
			t.Errorf("a thread of %s finds of its own %q, %v", tenantID, own.text(), own.err)
		}
		a.mode(fullAccess).prints(b.probe("/tmp/$word.sock", everywhere...), "")
	}

	b, socket := hostNeighbour(t, hostDir)
	if own, err := exec.Command("bash", "-c", b.probe(socket, hostDir)).Output(); strings.TrimSpace(string(own)) != allOfANeighbour {
		t.Errorf("the host finds of its own %q, %v", own, err)
	}
	a.mode(fullAccess).prints(b.probe(socket, everywhere...), "")
}

// hostNeighbour places one on the host, open to every user, and returns the path of its socket.
func hostNeighbour(t *testing.T, dir string) (neighbour, string) {
	b, socket := newNeighbour(0), dir+"/s"
	writeFile(t, dir+"/"+b.word, "host")
	for network, address := range map[string]string{"tcp": "127.0.0.1:0", "unix": socket, "unix@": "@" + b.word} {
		listener, err := net.Listen(strings.TrimSuffix(network, "@"), address)
		check(t, err)
		t.Cleanup(func() { listener.Close() })
		if tcp, ok := listener.Addr().(*net.TCPAddr); ok {
			b.port = tcp.Port
		}
	}
	check(t, os.Chmod(socket, 0o777))
	check(t, os.Chmod(dir, 0o777))
	process := exec.Command("perl", "-e", "sleep 600", b.word)
	process.Env = []string{"TOKEN=secret-" + b.word}
	check(t, process.Start())
	t.Cleanup(func() {
		_ = process.Process.Kill()
		_ = process.Wait()
	})
	return b, socket
}
