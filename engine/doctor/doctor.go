// Package doctor checks what Belfry needs of a machine: its clock, zone data, disk and fsync.
package doctor

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/belfry/belfry/events"
)

// Topic is what a Check is about.
type Topic string

const (
	Leader   Topic = "leader"
	Replicas Topic = "replicas"
	Clock    Topic = "clock"
	Zones    Topic = "zone data"
	Fsync    Topic = "fsync"
	Space    Topic = "disk"
	Journal  Topic = "journal"
	Shed     Topic = "shed"
	Versions Topic = "versions"
)

// Verdict says how a Check came out.
type Verdict string

const (
	OK      Verdict = "ok"
	Unknown Verdict = "unknown"
	Warning Verdict = "warning"
	Failed  Verdict = "failed"
)

// Check is one finding.
type Check struct {
	Topic   Topic           `json:"check"`
	Server  events.NodeName `json:"server,omitempty"`
	Verdict Verdict         `json:"status" doc:"ok, unknown, warning or failed"`
	Detail  string          `json:"detail"`
	Remedy  string          `json:"remedy,omitempty"`
}

func finding(verdict Verdict) func(Topic, string, ...any) Check {
	return func(topic Topic, detail string, args ...any) Check {
		return Check{Topic: topic, Verdict: verdict, Detail: fmt.Sprintf(detail, args...)}
	}
}

// Each of these starts a Check with its verdict.
var Pass, Note, Warn, Fail = finding(OK), finding(Unknown), finding(Warning), finding(Failed)

// Try adds the remedy.
func (c Check) Try(remedy string) Check {
	c.Remedy = remedy
	return c
}

// SkewLimit is a difference between clocks that is worth a person's attention.
const SkewLimit = 2 * time.Second

// Skew checks how far a clock is from another's.
func Skew(skew time.Duration, other string) Check {
	if skew.Abs() > SkewLimit {
		return Warn(Clock, "%s off the clock of %s", skew.Abs().Round(time.Second), other).Try("run NTP on both; schedules fire by the leader's clock")
	}
	return Pass(Clock, "%s off the clock of %s", skew.Abs().Round(time.Millisecond), other)
}

// Machine checks this machine as the home of a data directory.
func Machine(dir string, disk Disk) []Check {
	return []Check{disk.Check(), checkFsync(dir), checkZones()}
}

// slowFsync would show in every fire's lateness.
const slowFsync = 50 * time.Millisecond

func checkFsync(dir string) Check {
	took, err := timeFsync(dir)
	switch {
	case err != nil:
		return Fail(Fsync, "cannot write to the data directory: %v", err).Try("check its permissions and its disk")
	case inMemory(dir):
		return Warn(Fsync, "the data directory is in memory (tmpfs), so a restart of the machine loses it").Try("put --data on a disk")
	case took > slowFsync:
		return Warn(Fsync, "takes %s, and each fire waits for one", took.Round(time.Millisecond)).Try("put --data on a faster or less busy disk")
	}
	return Pass(Fsync, "takes %s", took.Round(10*time.Microsecond))
}

// timeFsync returns the median of a few appends.
func timeFsync(dir string) (time.Duration, error) {
	file, err := os.CreateTemp(dir, ".fsync-")
	if err != nil {
		return 0, err
	}
	defer os.Remove(file.Name())
	defer file.Close()
	var times [5]time.Duration
	for i := range times {
		began := time.Now()
		_, err := file.Write(make([]byte, 512))
		if err = errors.Join(err, file.Sync()); err != nil {
			return 0, err
		}
		times[i] = time.Since(began)
	}
	slices.Sort(times[:])
	return times[len(times)/2], nil
}
