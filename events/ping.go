package events

import (
	"fmt"
	"reflect"
	"time"
)

// DefaultGraceSecs is how long a monitor waits for a ping, if it does not say.
const DefaultGraceSecs = 3600

// PingKind is what a monitored job says.
type PingKind string

const (
	PingSuccess PingKind = "success"
	PingStart   PingKind = "start"
	PingFail    PingKind = "fail"
	PingLog     PingKind = "log"
)

// Ping is one request from a monitored job. Its body is kept as the run's output.
type Ping struct {
	Kind     PingKind `json:"kind" enum:"success,start,fail,log"`
	ExitCode *int     `json:"exit_code,omitempty"`
	// RID is the job's own name for its run, which pairs a start with its end.
	RID   string `json:"rid,omitempty"`
	Bytes int    `json:"bytes,omitempty"`
	// Output is the name under which its body was stored, before its run was known.
	Output DispatchID `json:"output_id,omitempty"`
}

func (p Ping) String() string {
	if p.ExitCode != nil {
		return fmt.Sprintf("exit status %d", *p.ExitCode)
	}
	return string(p.Kind)
}

// PingReceived follows the creation of its run, or joins a run that has started.
type PingReceived struct {
	About
	Ping
	// Settled, if set, is the latest occurrence that the ping accounts for, and NextDue the one now awaited.
	Settled time.Time `json:"settled_at,omitzero"`
	NextDue time.Time `json:"next_due_at,omitzero"`
	// EndBy is when a run that has started fails for want of another ping.
	EndBy time.Time `json:"end_by,omitzero"`
}

// PingKeyReplaced makes a monitor's last key stop working. Keys are derived from their number, and are not in the journal.
type PingKeyReplaced struct {
	About
	Number int `json:"number"`
}

// checkMonitor refuses what has no meaning for a job that Belfry does not start.
func (s *ScheduleSpec) checkMonitor() error {
	o := s.Options
	unused := ""
	switch {
	case s.Trigger.IsEvent():
		return Problemf(Invalid, "trigger.kind", "a monitor expects its pings by the clock").Try("use cron, interval or once")
	case s.MaxAttempts > 1:
		unused = "max_attempts"
	case o.JitterSecs > 0:
		unused = "jitter_secs"
	case o.MaxRunsPerDay > 0:
		unused = "max_runs_per_day"
	case o.CatchUpWindowSecs > 0:
		unused = "catch_up_window_secs"
	case !reflect.ValueOf(o.Execution).IsZero():
		return Problemf(Invalid, "target", "a monitor runs on no host").Try("remove repo, runOn, each_host, locks and the timeouts; grace_secs bounds its job")
	default:
		return nil
	}
	return Problemf(Invalid, unused, "has no effect on a monitor, whose job runs elsewhere").Try("remove it")
}
