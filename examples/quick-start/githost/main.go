// Githost stands in for a company's git host in the quick start. It serves one private repository, which starts as a
// copy of a folder and is gone when it stops.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"net"
	"net/http"
	"net/http/cgi" //nolint:gosec // Go has kept the Proxy header from CGI programs since 1.6.3.
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"
)

func main() {
	address := flag.String("listen", "127.0.0.2:7490", "serve on `HOST:PORT`")
	token := flag.String("token", "", "let in only those whose password is `TOKEN`")
	if flag.Parse(); flag.NArg() != 1 || *token == "" {
		log.Fatal("usage: githost [-listen HOST:PORT] -token TOKEN FOLDER")
	}
	if err := serve(*address, *token, flag.Arg(0)); err != nil {
		log.Fatal(err)
	}
}

func serve(address, token, folder string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	root, err := os.MkdirTemp("", "githost-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(root)
	git, err := exec.LookPath("git")
	if err != nil {
		return err
	}
	name := filepath.Base(folder) + ".git"
	if err := commit(ctx, folder, filepath.Join(root, name)); err != nil {
		return err
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return err
	}
	backend := &cgi.Handler{Path: git, Args: []string{"http-backend"}, Env: []string{"GIT_PROJECT_ROOT=" + root, "GIT_HTTP_EXPORT_ALL=1", "REMOTE_USER=anyone"}}
	server := &http.Server{Handler: private(token, backend), ReadHeaderTimeout: time.Minute}
	context.AfterFunc(ctx, func() { server.Close() })
	fmt.Printf("The repository is ready at http://%s/%s\n", listener.Addr(), name)
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

// commit makes a bare repository whose one commit has a folder's files.
func commit(ctx context.Context, folder, repository string) error {
	const script = `git init -q --bare -b main && git --work-tree="$1" add . &&
git --work-tree="$1" -c user.name=githost -c user.email=githost@spindle.invalid commit -qm Start`
	cmd := exec.CommandContext(ctx, "sh", "-c", script, "sh", folder)
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "GIT_DIR=" + repository}
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("commit %s: %w: %s", folder, err, output)
	}
	return nil
}

func private(token string, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); password != token {
			w.Header().Set("WWW-Authenticate", `Basic realm="git"`)
			http.Error(w, "This repository is private.", http.StatusUnauthorized)
			return
		}
		next.ServeHTTP(w, r)
	})
}
