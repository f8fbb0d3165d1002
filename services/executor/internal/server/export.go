package server

import (
	"bufio"
	"bytes"
	"context"
	"io"
	"sync"
	"time"

	executorv1 "github.com/spindle/spindle/proto/spindle/executor/v1"
	"github.com/spindle/spindle/services/executor/internal/export"
	"github.com/spindle/spindle/services/executor/internal/job"
)

// exportPieceBytes is the size of an export's messages.
const exportPieceBytes = 64 << 10

func (s *service) Export(request *executorv1.ExportRequest, stream executorv1.ExecutorService_ExportServer) error {
	out := bufio.NewWriterSize(exportWriter{stream}, exportPieceBytes)
	if err := s.export(stream.Context(), request, out); err != nil {
		return toStatus(err)
	}
	return out.Flush()
}

func (s *service) export(ctx context.Context, request *executorv1.ExportRequest, out io.Writer) error {
	tenant, from := request.GetTenantId(), request.GetWorkspace()
	site, err := s.Replicas.Use(ctx, tenant, from)
	if err != nil {
		return err
	}
	release := sync.OnceFunc(site.Release)
	defer release()
	defer time.AfterFunc(export.HoldTime, release).Stop()
	source := export.Source{Jobs: job.Runner{Data: s.Data, Sandboxes: site}, Environment: from.GetEnvironment()}
	if source.Spec, err = s.Workspaces.ReadOnly(site.Files(), from.GetEnvironment()); err != nil {
		return err
	}
	if from.GetOrigin() != nil {
		source.RestoreOrigin = func(ctx context.Context, dir string) error { return s.Replicas.RestoreOrigin(ctx, tenant, from, dir) }
	}
	return source.Write(ctx, request.GetKind(), request.GetPath(), out)
}

// An exportWriter sends each write as a message.
type exportWriter struct {
	stream executorv1.ExecutorService_ExportServer
}

func (w exportWriter) Write(data []byte) (int, error) {
	// A message may be read after Send has returned.
	if err := w.stream.Send(&executorv1.ExportResponse{Data: bytes.Clone(data)}); err != nil {
		return 0, err
	}
	return len(data), nil
}
