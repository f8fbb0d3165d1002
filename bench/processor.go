package main

import (
	"fmt"
	"os"
	"strconv"
	"strings"
)

// ticksPerSecond is the unit of times in /proc, on every architecture that Spindle runs on.
const ticksPerSecond = 100

// processorTimes has the seconds that each service has used. Those of Postgres and of sandboxes are under their own names.
type processorTimes map[string]float64

func (c *cluster) processorTimes() processorTimes {
	names := map[int]string{}
	for _, one := range c.services {
		names[one.pid] = one.name
	}
	times := processorTimes{}
	for _, pid := range descendants() {
		own, children := timesOf(pid)
		switch {
		case names[pid] != "":
			times[names[pid]] += own
			times["sandboxes"] += children
		case isPostgres(pid):
			times["postgres"] += own + children
		default:
			times["sandboxes"] += own + children
		}
	}
	return times
}

// timesOf returns the seconds that a process has used, and those of its children that have ended.
func timesOf(pid int) (own, children float64) {
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid)) // It may have ended.
	// After its name, which may have spaces, the 12th to the 15th are utime, stime, cutime and cstime.
	fields := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:]))
	var ticks [4]float64
	for i := 0; i < len(ticks) && 11+i < len(fields); i++ {
		ticks[i], _ = strconv.ParseFloat(fields[11+i], 64)
	}
	return (ticks[0] + ticks[1]) / ticksPerSecond, (ticks[2] + ticks[3]) / ticksPerSecond
}

func (t processorTimes) since(earlier processorTimes) processorTimes {
	used := processorTimes{}
	for name, seconds := range t {
		used[name] = seconds - earlier[name]
	}
	return used
}

func (t processorTimes) total() (all float64) {
	for _, seconds := range t {
		all += seconds
	}
	return all
}
