package toolchain

import (
	"archive/zip"
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// installed returns the real path of a program that the tests need.
func (m *machine) installed(name string) string {
	path, err := exec.LookPath(name)
	m.must(err)
	return realPath(path)
}

func TestNodeUnderNvm(t *testing.T) {
	t.Parallel()
	const prefix = ".nvm/versions/node/v22"
	m := newMachine(t)
	m.outside(fmt.Sprintf("cp %q %q", m.installed("node"), m.place(prefix+"/bin/node")))
	m.write(prefix+"/lib/node_modules/tool/cli.js", "#!/usr/bin/env node\nconsole.log(process.execPath)\n")
	m.link(prefix+"/bin/tool", "../lib/node_modules/tool/cli.js")
	m.secrets(prefix + "/etc/npmrc")
	m.expect(m.detect("PATH=~/"+prefix+"/bin:/usr/bin"), "tool; touch ~/"+prefix+"/bin/x 2>/dev/null || echo read-only",
		"~/"+prefix+"/bin/node\nread-only")
}

func TestVirtualEnvironments(t *testing.T) {
	t.Parallel()
	for _, venv := range []string{"~/.virtualenvs/app", "~/src/app/.venv"} {
		m := newMachine(t)
		// A Python in the home, reached through a link for its minor version, as uv installs one.
		m.outside(`base=~/.local/share/uv/python; mkdir -p $base/3.x.1/bin $base/3.x.1/lib; ln -s 3.x.1 $base/3.x
			cp -L /usr/bin/python3 $base/3.x.1/bin/
			cp -rs "$(/usr/bin/python3 -c 'import os; print(os.path.dirname(os.__file__))')" $base/3.x.1/lib/
			$base/3.x/bin/python3 -m venv --without-pip ` + venv + `
			echo 'word = "works"' > "$(echo ` + venv + `/lib/python*/site-packages)/mine.py"`)
		m.expect(m.detect("PATH="+venv+"/bin:/usr/bin", "VIRTUAL_ENV="+venv),
			`python -c 'import mine, sys; print(mine.word, sys.prefix, "/uv/python/" in sys.base_prefix)'`, "works "+venv+" True")
	}
}

// publish puts a module in the proxy that the home has in its folder "proxy".
func (m *machine) publish(module string) {
	var archive bytes.Buffer
	w := zip.NewWriter(&archive)
	for name, content := range map[string]string{"go.mod": "module " + module + "\n", "a.go": "package a\n\nconst Word = \"works\"\n"} {
		file, err := w.Create(module + "@v1.0.0/" + name)
		m.must(err)
		fmt.Fprint(file, content)
	}
	m.must(w.Close())
	at := "proxy/" + module + "/@v/v1.0.0"
	m.write(at+".mod", "module "+module+"\n")
	m.write(at+".info", `{"Version": "v1.0.0"}`)
	m.must(os.WriteFile(m.place(at+".zip"), archive.Bytes(), 0o644))
}

func TestGoBuildsOfflineAndFetchesPrivately(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	goProgram := m.installed("go")
	m.publish("example.com/cached")
	m.publish("example.com/fresh")
	m.write("src/app/go.mod", "module app\n\ngo 1.21\n")
	m.write("src/app/main.go", "package main\n\nimport a \"example.com/cached\"\n\nfunc main() { println(a.Word) }\n")
	m.outside("GOPROXY=file://~/proxy GOSUMDB=off GOTOOLCHAIN=local GOFLAGS=-modcacherw " + goProgram + " get example.com/cached@v1.0.0")
	m.secrets("go/pkg/mod/cache/vcs/1/config")
	m.outside("mv ~/proxy ~/src/app/_proxy")

	setup := m.detect("PATH="+filepath.Dir(goProgram), "GOPROXY=off")
	m.expect(setup, `go build -o app . 2>/dev/null; ./app
		GOPROXY=${GOPROXY%off}file://$PWD/_proxy GONOSUMDB=example.com go mod download example.com/fresh@v1.0.0
		ls $HOME/go/pkg/mod/example.com`, "works\ncached@v1.0.0\nfresh@v1.0.0")
}
