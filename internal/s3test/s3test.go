// Package s3test runs a SeaweedFS on loopback for a test. It needs `weed` on the PATH, which conda-forge has.
package s3test

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
)

// The credentials that the server takes.
const (
	AccessKey = "spindle"
	SecretKey = "only-for-tests"
)

// Bucket is the one that the server has.
const Bucket = "checkpoints"

const (
	startTimeout = 90 * time.Second
	pollInterval = 100 * time.Millisecond
)

// A Server lasts until its test ends.
type Server struct {
	// Endpoint is its http:// URL.
	Endpoint string

	t       testing.TB
	dir     string
	address string
	args    []string
	cmd     *exec.Cmd
	exited  chan struct{}
}

// New returns once the server stores objects.
func New(t testing.TB) *Server {
	s := &Server{t: t, dir: t.TempDir()}
	identities := fmt.Sprintf(`{"identities":[{"name":"test","credentials":[{"accessKey":%q,"secretKey":%q}],"actions":["Admin"]}]}`, AccessKey, SecretKey)
	s.must(os.WriteFile(filepath.Join(s.dir, "s3.json"), []byte(identities), 0o600))
	s.args = []string{
		"-logtostderr", "server", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false", "-master.peers=none",
		"-master.volumeSizeLimitMB=256", "-volume.max=32", "-volume.minFreeSpace=0", "-filer", "-filer.localSocket=filer.sock",
		"-s3", "-s3.config=s3.json", "-s3.localSocket=s3.sock", "-s3.port.iceberg=0",
	}
	s.choosePorts()
	t.Cleanup(s.Kill)
	s.Start()
	return s
}

func (s *Server) choosePorts() {
	for _, flag := range []string{
		"master.port", "master.port.grpc", "volume.port", "volume.port.grpc", "filer.port", "filer.port.grpc", "s3.port.grpc", "s3.port",
	} {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		s.must(err)
		defer listener.Close() // Until then, no two get the same.
		s.args = append(s.args, fmt.Sprintf("-%s=%d", flag, listener.Addr().(*net.TCPAddr).Port))
		s.address = listener.Addr().String()
	}
	s.Endpoint = "http://" + s.address
}

// URL names a prefix in the bucket, as an executor takes it.
func (s *Server) URL(prefix string) string {
	return "s3://" + Bucket + "/" + prefix + "?endpoint=" + s.Endpoint
}

// Start brings back a server that was killed, at its address and with its objects.
func (s *Server) Start() {
	log, err := os.Create(filepath.Join(s.dir, "log"))
	s.must(err)
	defer log.Close()
	cmd, exited := exec.Command("weed", s.args...), make(chan struct{})
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = s.dir, []string{"HOME=" + s.dir}, log, log
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	s.must(cmd.Start())
	go func() {
		_ = cmd.Wait() // It ends by being killed.
		close(exited)
	}()
	s.cmd, s.exited = cmd, exited
	if err := s.awaitReady(); err != nil {
		output, _ := os.ReadFile(log.Name())
		s.t.Fatalf("SeaweedFS did not start: %v\n%s", err, output)
	}
}

func (s *Server) awaitReady() error {
	ctx, cancel := context.WithTimeout(s.t.Context(), startTimeout)
	defer cancel()
	client := s.client()
	for {
		_ = client.MakeBucket(ctx, Bucket, minio.MakeBucketOptions{}) // It may exist. The put tells.
		_, err := client.PutObject(ctx, Bucket, "ready", bytes.NewReader(make([]byte, 4096)), 4096, minio.PutObjectOptions{})
		if err == nil {
			return nil
		}
		select {
		case <-ctx.Done():
			return err
		case <-s.exited:
			return err
		case <-time.After(pollInterval):
		}
	}
}

func (s *Server) client() *minio.Client {
	client, err := minio.New(s.address, &minio.Options{Creds: credentials.NewStaticV4(AccessKey, SecretKey, ""), Region: "us-east-1", MaxRetries: 1})
	s.must(err)
	return client
}

// Keys lists the objects below a prefix.
func (s *Server) Keys(prefix string) (keys []string) {
	for object := range s.client().ListObjects(s.t.Context(), Bucket, minio.ListObjectsOptions{Prefix: prefix + "/", Recursive: true}) {
		s.must(object.Err)
		keys = append(keys, object.Key)
	}
	return keys
}

// Kill ends the server at once.
func (s *Server) Kill() {
	if s.cmd != nil {
		_ = s.cmd.Process.Kill() // It may have ended.
		<-s.exited
	}
}

func (s *Server) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatalf("run SeaweedFS: %v", err)
	}
}
