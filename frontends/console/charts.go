package console

import (
	"cmp"
	"context"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/spindle/spindle/frontends/console/internal/view"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

const day = 24 * time.Hour

var month = view.Period{Key: "30d", Name: "Last 30 days", Interval: spindlev1.StatsInterval_STATS_INTERVAL_DAY, Step: day, Count: 30}

var periods = []view.Period{
	{Key: "1h", Name: "Last hour", Interval: spindlev1.StatsInterval_STATS_INTERVAL_MINUTE, Step: time.Minute, Count: 60},
	{Key: "24h", Name: "Last 24 hours", Interval: spindlev1.StatsInterval_STATS_INTERVAL_HOUR, Step: time.Hour, Count: 24},
	{Key: "7d", Name: "Last 7 days", Interval: spindlev1.StatsInterval_STATS_INTERVAL_DAY, Step: day, Count: 7},
	month,
	{Key: "90d", Name: "Last 90 days", Interval: spindlev1.StatsInterval_STATS_INTERVAL_DAY, Step: day, Count: 90},
}

func showCharts(ctx context.Context, v *visit) (err error) {
	chosen := slices.IndexFunc(periods, func(p view.Period) bool { return p.Key == cmp.Or(v.field("period"), "24h") })
	if chosen < 0 {
		return status.Errorf(codes.InvalidArgument, "there is no period %.50q", v.field("period"))
	}
	page := view.Charts{Periods: periods, Period: periods[chosen], By: cmp.Or(v.field("by"), "model"), Where: v.field("where"), Everyone: v.Form.Has("everyone")}
	page.Since = page.Period.Since(time.Now())
	request := &spindlev1.GetStatsRequest{Since: timestamppb.New(page.Since), Interval: page.Period.Interval, Everyone: page.Everyone}
	if page.Where != "" {
		request.Where = []string{page.Where}
	}
	if page.Timed, err = v.api.Stats.GetStats(ctx, request); err != nil {
		return err
	}
	request.Interval, request.GroupBy = spindlev1.StatsInterval_STATS_INTERVAL_UNSPECIFIED, []string{page.By}
	if page.Grouped, err = v.api.Stats.GetStats(ctx, request); err != nil {
		return err
	}
	return v.show(ctx, "charts", "Charts", "charts", page)
}
