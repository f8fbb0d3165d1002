package stats

import (
	"encoding/binary"

	"google.golang.org/protobuf/reflect/protoreflect"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// Measures' distributions have consecutive field numbers. A sample and a stored summary have them in that order.
const firstMeasure protoreflect.FieldNumber = 2

const (
	measureCount = 23
	absent       = -1
)

// A sample has one turn's value of each measure.
type sample [measureCount]int64

// sampleOf counts only the given tools' calls.
func sampleOf(fact *spindlev1.TurnFact, tools ...*spindlev1.ToolUsage) sample {
	var calls, failures, toolTime int64
	for _, tool := range tools {
		calls, failures, toolTime = calls+int64(tool.GetCalls()), failures+int64(tool.GetFailures()), toolTime+tool.GetDurationMs()
	}
	p, usage := fact.GetProfile(), fact.GetUsage()
	if p == nil {
		p = &spindlev1.Profile{}
	}
	const ttft, ttfm, queueWait = 1, 2, 3
	s := sample{
		p.GetDurationMs(), ttft: p.GetTimeToFirstTokenMs(), ttfm: p.GetTimeToFirstMessageMs(), queueWait: p.GetQueueWaitMs(),
		p.GetBeforeFirstSamplingMs(), p.GetSamplingMs(), p.GetToolBlockingMs(), p.GetCompactionMs(), p.GetBetweenSamplingOverheadMs(), p.GetAfterLastSamplingMs(),
		p.GetWaitingForPersonMs(), p.GetWaitingForExecutorMs(), p.GetWaitingForShareMs(),
		int64(p.GetSamplingRequestCount()), int64(p.GetSamplingRetryCount()),
		usage.GetInputTokens(), usage.GetCachedInputTokens(), usage.GetOutputTokens(), usage.GetReasoningOutputTokens(), fact.GetSpend().GetNanoUsd(),
		calls, failures, toolTime,
	}
	for i, value := range s {
		s[i] = min(max(value, 0), maxValue)
		if i == ttft && p.TimeToFirstTokenMs == nil || i == ttfm && p.TimeToFirstMessageMs == nil || i != queueWait && fact.GetStartTime() == nil {
			s[i] = absent
		}
	}
	return s
}

// A summary stands for a set of turns. The zero value is empty.
type summary struct {
	turns    int64
	measures [measureCount]histogram
}

func (s *summary) add(turn *sample) {
	s.turns++
	for i, value := range turn {
		if value != absent {
			s.measures[i].add(value)
		}
	}
}

func (s *summary) appendTo(data []byte) []byte {
	data = binary.AppendUvarint(data, uint64(s.turns))
	for i := range s.measures {
		data = s.measures[i].appendTo(data)
	}
	return data
}

// merge adds what appendTo wrote or, with a sign of -1, takes it away. Another release may have written fewer measures, or more.
func (s *summary) merge(data []byte, sign int64) error {
	from := reader{data: data}
	s.turns += sign * from.number()
	for i := 0; i < measureCount && len(from.data) > 0; i++ {
		s.measures[i].merge(&from, sign)
	}
	return from.err()
}

func (s *summary) describe() *spindlev1.Measures {
	described := &spindlev1.Measures{Turns: s.turns}
	message := described.ProtoReflect()
	for i := range s.measures {
		field := message.Descriptor().Fields().ByNumber(firstMeasure + protoreflect.FieldNumber(i))
		message.Set(field, protoreflect.ValueOfMessage(s.measures[i].describe().ProtoReflect()))
	}
	return described
}
