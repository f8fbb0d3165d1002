package share

import (
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"

	clusterv1 "github.com/spindle/spindle/proto/spindle/cluster/v1"
)

// rates has, by name, buckets of a minute's requests. Every node has the whole bucket,
// and takes from it what the others report, so no request waits for another node. A burst that
// outruns the reports leaves a debt, which keeps the rate exact over time.
type rates struct {
	mu      sync.Mutex
	buckets map[string]*rate.Limiter
}

func (r *rates) bucket(name string, perMinute int32) *rate.Limiter {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.buckets == nil {
		r.buckets = map[string]*rate.Limiter{}
	}
	if bucket := r.buckets[name]; bucket == nil || bucket.Burst() != int(perMinute) {
		r.buckets[name] = rate.NewLimiter(rate.Limit(perMinute)/60, int(perMinute))
	}
	return r.buckets[name]
}

func (r *rates) debit(served []*clusterv1.Served) {
	for _, s := range served {
		r.bucket(s.GetBucket(), s.GetRequestsPerMinute()).ReserveN(time.Now(), int(min(s.GetRequests(), s.GetRequestsPerMinute())))
	}
}

// Allow counts one request against a bucket's rate, or reports false and how long until there is room for one.
func (c *Client) Allow(name string, perMinute int32) (retryAfter time.Duration, allowed bool) {
	served := &clusterv1.Served{Bucket: name, Requests: 1, RequestsPerMinute: perMinute}
	if bucket := c.rates.bucket(served.GetBucket(), perMinute); !bucket.Allow() {
		return max(time.Duration((1-bucket.Tokens())/float64(bucket.Limit())*float64(time.Second)), time.Millisecond), false
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.out.put(func(news *clusterv1.ShareRequest) { news.Served = tally(news.GetServed(), served) })
	return 0, true
}

// tally adds counts to a list that has one for each bucket, and changes none of them.
func tally(list []*clusterv1.Served, counts ...*clusterv1.Served) []*clusterv1.Served {
	for _, count := range counts {
		i := slices.IndexFunc(list, func(s *clusterv1.Served) bool { return s.GetBucket() == count.GetBucket() })
		if i < 0 {
			i, list = len(list), append(list, &clusterv1.Served{Bucket: count.GetBucket()})
		}
		list[i].Requests, list[i].RequestsPerMinute = list[i].GetRequests()+count.GetRequests(), count.GetRequestsPerMinute()
	}
	return list
}
