package view

import (
	"slices"

	"github.com/spindle/spindle/internal/enum"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// A Fleet is the nodes of one service.
type Fleet struct {
	// Work is what their load counts.
	Name, Work string
	Nodes      []Node
	Load       int64
}

// A Node is a member of the cluster. Its bar is full at Most: its capacity or, without one, its fleet's highest load.
type Node struct {
	*spindlev1.Member
	Standing   string
	Used, Most int64
}

// ClusterOf sorts nodes by their service.
func ClusterOf(listed *spindlev1.ListMembersResponse) []Fleet {
	fleet := func(role spindlev1.MemberRole, name, work string) Fleet {
		f, highest := Fleet{Name: name, Work: work}, int64(0)
		for _, member := range slices.Concat(listed.GetOrchestrators(), listed.GetMembers()) {
			if member.GetRole() != role {
				continue
			}
			node := Node{Member: member, Standing: enum.Words(member.GetState()), Used: int64(member.GetLoad()), Most: int64(member.GetCapacity())}
			if slices.Contains(listed.GetUnreachable(), member.GetId()) {
				node.Standing = "unreachable"
			}
			f.Nodes, f.Load, highest = append(f.Nodes, node), f.Load+node.Used, max(highest, node.Used)
		}
		for i, node := range f.Nodes {
			if node.Most == 0 {
				f.Nodes[i].Most = highest
			}
		}
		return f
	}
	return []Fleet{
		fleet(spindlev1.MemberRole_MEMBER_ROLE_ORCHESTRATOR, "Orchestrators", "running turns"),
		fleet(spindlev1.MemberRole_MEMBER_ROLE_SAMPLER, "Samplers", "model requests"),
		fleet(spindlev1.MemberRole_MEMBER_ROLE_EXECUTOR, "Executors", "threads at work"),
	}
}
