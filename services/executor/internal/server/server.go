// Package server implements the executor's gRPC service. It hands each request to the part that has its subject, and turns faults into statuses.
package server

import (
	"google.golang.org/grpc"

	"github.com/spindle/spindle/internal/rpc"
	"github.com/spindle/spindle/internal/vault"
	executorv1 "github.com/spindle/spindle/proto/spindle/executor/v1"
	"github.com/spindle/spindle/services/executor/internal/datadir"
	"github.com/spindle/spindle/services/executor/internal/limits"
	"github.com/spindle/spindle/services/executor/internal/replica"
	"github.com/spindle/spindle/services/executor/internal/shelf"
	"github.com/spindle/spindle/services/executor/internal/slots"
	"github.com/spindle/spindle/services/executor/internal/system"
	"github.com/spindle/spindle/services/executor/internal/thread"
	"github.com/spindle/spindle/services/executor/internal/workspace"
)

// Parts are what the service is the face of.
type Parts struct {
	Data       *datadir.Dir
	Threads    *thread.Registry
	Slots      *slots.Slots
	Workspaces *workspace.Store
	Replicas   *replica.Keeper
	Vault      *vault.Cache
	Skills     *shelf.Shelf
	Systems    *system.Builder
	// Limits are the executor's own.
	Limits limits.Limits
}

type service struct {
	executorv1.UnimplementedExecutorServiceServer
	Parts
}

// New returns the server of the cluster's member with this id.
func New(mesh rpc.Mesh, id string, parts Parts) *grpc.Server {
	server := mesh.NewMemberServer(id, healthOptions(parts.Slots.Open)...)
	executorv1.RegisterExecutorServiceServer(server, &service{Parts: parts})
	return server
}
