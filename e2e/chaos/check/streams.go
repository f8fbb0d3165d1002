package check

import (
	"google.golang.org/protobuf/proto"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

func checkStreams(thread Thread, settled bool, report reporter) {
	// A log goes on after its last turn, as with a checkpoint. Followers need not wait for that.
	owed := 0
	for i, event := range thread.Log {
		if event.GetSeq() != int64(i+1) {
			report("the log has event %d in place of %d", event.GetSeq(), i+1)
			return
		}
		if settled && event.GetTurnEnded() != nil {
			owed = i + 1
		}
	}
	for follower, stream := range thread.Streams {
		checkStream(follower, stream, thread.Log, report)
		if len(stream) < owed {
			report("follower %d got %d events of %d", follower, len(stream), owed)
		}
	}
}

func checkStream(follower int, stream, log []*spindlev1.Event, report reporter) {
	for i, event := range stream {
		switch {
		case event.GetSeq() != int64(i+1):
			report("follower %d got event %d after event %d", follower, event.GetSeq(), i)
		case i >= len(log):
			report("follower %d got event %d, and the log ends before it", follower, event.GetSeq())
		case !proto.Equal(event, log[i]):
			report("follower %d got {%v}, and the log has {%v}", follower, event, log[i])
		default:
			continue
		}
		return
	}
}
