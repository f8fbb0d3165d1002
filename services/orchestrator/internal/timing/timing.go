// Package timing accounts for a turn's time: six buckets that add up to its
// duration, and the moments of its first token and first message.
package timing

import (
	"time"

	"google.golang.org/protobuf/proto"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// A Phase is something that a turn waits for. Phases exclude each other.
type Phase int

// The phases, and the buckets that hold the time between them.
const (
	Sampling Phase = iota
	Compaction
	ToolBlocking
	head
	overhead
	// tail holds idle time back: it becomes overhead if another sample follows.
	tail
	bucketCount
)

// A Clock times one turn. It is not safe for concurrent use.
// Until it is started, and once it is completed, it records nothing.
type Clock struct {
	now func() time.Time

	running bool
	since   time.Time // The start of the time that no bucket has yet.
	current Phase     // The bucket that gets it.
	buckets [bucketCount]time.Duration
	// rest holds all of the profile but its buckets, and those too once completed.
	rest *spindlev1.Profile
}

// New returns a clock that reads the time, which should be monotonic, from now.
func New(now func() time.Time) *Clock { return &Clock{now: now} }

// Start sets the clock going from an instant, on top of the profile so far:
// an earlier owner's, or one with only the queue wait. Only the first call counts.
func (c *Clock) Start(at time.Time, soFar *spindlev1.Profile) {
	if c.rest != nil {
		return
	}
	c.rest = &spindlev1.Profile{}
	proto.Merge(c.rest, soFar)
	for bucket, ms := range bucketFields(c.rest) {
		c.buckets[bucket] = time.Duration(*ms) * time.Millisecond
	}
	c.running, c.since, c.current = true, at, c.idleBucket()
}

// Begin enters a phase and returns the function that leaves it. Inside another
// phase it is refused, and that function does nothing.
func (c *Clock) Begin(phase Phase) (end func()) {
	if !c.running || c.current < head {
		return func() {}
	}
	c.switchTo(phase)
	if phase == Sampling {
		c.rest.SamplingRequestCount++
		c.buckets[overhead] += c.buckets[tail]
		c.buckets[tail] = 0
	}
	ended := false
	return func() {
		if c.running && !ended {
			ended = true
			c.switchTo(c.idleBucket())
		}
	}
}

// Retried counts a retry that was allowed and has been waited for.
func (c *Clock) Retried() {
	if c.running {
		c.rest.SamplingRetryCount++
	}
}

// FirstToken records the time to first token, the first time that it is called.
func (c *Clock) FirstToken() {
	if c.running && c.rest.TimeToFirstTokenMs == nil {
		c.rest.TimeToFirstTokenMs = new(c.advance().Milliseconds())
	}
}

// FirstMessage records the time to first message, the first time that it is called.
func (c *Clock) FirstMessage() {
	if c.running && c.rest.TimeToFirstMessageMs == nil {
		c.rest.TimeToFirstMessageMs = new(c.advance().Milliseconds())
	}
}

// Snapshot returns the profile as it would be if the turn ended now, or nil before the start.
func (c *Clock) Snapshot() *spindlev1.Profile {
	profile := proto.CloneOf(c.rest)
	if !c.running {
		return profile
	}
	profile.DurationMs = c.advance().Milliseconds()
	remainder := profile.GetDurationMs()
	fields := bucketFields(profile)
	for bucket, ms := range fields {
		*ms = c.buckets[bucket].Milliseconds()
		remainder -= *ms
	}
	*fields[c.current] += remainder
	return profile
}

// Complete stops the clock and returns the profile. Completing again changes nothing.
func (c *Clock) Complete() *spindlev1.Profile {
	c.rest, c.running = c.Snapshot(), false
	return c.Snapshot()
}

// Handover returns the profile with which a new owner starts its clock. After
// the checkpoint, the last owner spent `worked` in a phase and nobody ran the
// turn for `unowned`.
func Handover(checkpoint *spindlev1.Profile, phase Phase, worked, unowned time.Duration) *spindlev1.Profile {
	profile := &spindlev1.Profile{}
	proto.Merge(profile, checkpoint)
	*bucketFields(profile)[phase] += worked.Milliseconds()
	profile.DurationMs += worked.Milliseconds()
	profile.BetweenOwnersMs += unowned.Milliseconds()
	return profile
}

func (c *Clock) idleBucket() Phase {
	if c.rest.GetSamplingRequestCount() == 0 {
		return head
	}
	return tail
}

func (c *Clock) switchTo(bucket Phase) {
	c.advance()
	c.current = bucket
}

// advance gives the time up to now to the current bucket, and returns the total.
func (c *Clock) advance() (elapsed time.Duration) {
	now := c.now()
	c.buckets[c.current] += now.Sub(c.since)
	c.since = now
	for _, spent := range c.buckets {
		elapsed += spent
	}
	return elapsed
}

func bucketFields(p *spindlev1.Profile) [bucketCount]*int64 {
	return [bucketCount]*int64{
		head:         &p.BeforeFirstSamplingMs,
		Sampling:     &p.SamplingMs,
		Compaction:   &p.CompactionMs,
		overhead:     &p.BetweenSamplingOverheadMs,
		ToolBlocking: &p.ToolBlockingMs,
		tail:         &p.AfterLastSamplingMs,
	}
}
