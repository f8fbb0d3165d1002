package console

import (
	"context"
	"strconv"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/spindle/spindle/frontends/console/internal/view"
	"github.com/spindle/spindle/internal/config/settingsfile"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

func showAgents(ctx context.Context, v *visit) error {
	usage, err := v.api.Usage.GetUsage(ctx, &spindlev1.GetUsageRequest{})
	if err != nil {
		return err
	}
	listed, err := v.api.Agents.ListAgents(ctx, &spindlev1.ListAgentsRequest{PageToken: v.field("page")})
	if err != nil {
		return err
	}
	page := view.Agents{Usage: usage, Agents: listed.GetAgents(), More: v.nextPage(listed.GetNextPageToken()), Recent: map[string]*spindlev1.Measures{}}
	stats, err := v.api.Stats.GetStats(ctx, &spindlev1.GetStatsRequest{Since: timestamppb.New(month.Since(time.Now())), GroupBy: []string{"agent"}})
	if err != nil {
		return err
	}
	for _, row := range stats.GetRows() {
		page.Recent[row.GetGroup()[0]] = row.GetMeasures()
	}
	return v.show(ctx, "agents", "Agents and budgets", "agents", page)
}

func showAgent(ctx context.Context, v *visit) error {
	version, err := strconv.ParseInt("0"+v.field("version"), 10, 64)
	if err != nil {
		return status.Error(codes.InvalidArgument, "a version is a number, counting from 1")
	}
	agent, err := v.api.Agents.GetAgent(ctx, &spindlev1.GetAgentRequest{Name: v.PathValue("name"), Version: version})
	if err != nil {
		return err
	}
	versions, err := v.api.Agents.ListAgentVersions(ctx, &spindlev1.ListAgentVersionsRequest{Name: agent.GetName(), PageToken: v.field("page")})
	if err != nil {
		return err
	}
	file, err := settingsfile.Marshal(agent.GetSpec())
	if err != nil {
		return err
	}
	return v.show(ctx, "agents", agent.GetName(), "agent", view.Agent{
		Agent: agent, File: string(file), Versions: versions.GetAgents(), Older: v.nextPage(versions.GetNextPageToken()),
	})
}
