package console

import (
	"context"

	"github.com/spindle/spindle/frontends/console/internal/view"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

func showCluster(ctx context.Context, v *visit) error {
	listed, err := v.api.Members.ListMembers(ctx, &spindlev1.ListMembersRequest{})
	if err != nil {
		return err
	}
	return v.show(ctx, "cluster", "Cluster", "cluster", view.ClusterOf(listed))
}
