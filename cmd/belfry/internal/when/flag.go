package when

import (
	"time"

	"github.com/spf13/pflag"

	"github.com/belfry/belfry/internal/words"
)

// TimeFlag is a flag that Time reads, in the local zone.
func TimeFlag(into *time.Time, lean Lean) pflag.Value { return timeFlag{into, lean} }

type timeFlag struct {
	into *time.Time
	lean Lean
}

func (f timeFlag) Type() string { return "time" }

func (f timeFlag) Set(text string) (err error) {
	*f.into, err = Time(text, time.Now(), f.lean)
	return err
}

func (f timeFlag) String() string {
	if f.into.IsZero() {
		return ""
	}
	return f.into.Format(time.RFC3339)
}

// DurationFlag is a flag that words.ParseDuration reads. What into holds is its default.
func DurationFlag(into *time.Duration) pflag.Value { return durationFlag{into} }

type durationFlag struct{ into *time.Duration }

func (f durationFlag) Type() string { return "duration" }

func (f durationFlag) Set(text string) (err error) {
	*f.into, err = words.ParseDuration(text)
	return err
}

func (f durationFlag) String() string {
	if *f.into == 0 {
		return ""
	}
	return f.into.String()
}
