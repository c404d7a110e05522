// Package words writes durations and counts for people, and reads durations as they type them.
package words

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
)

const day = 24 * time.Hour

// Duration gives the two largest units that matter: 250ms, 1.5s, 2m5s, 3h, 4d2h.
func Duration(d time.Duration) string {
	switch {
	case d < 0:
		return "-" + Duration(d.Abs())
	case d < time.Millisecond:
		return d.Round(time.Microsecond).String()
	case d < time.Second:
		return d.Round(time.Millisecond).String()
	case d < 10*time.Second:
		return d.Round(100 * time.Millisecond).String()
	case d < time.Minute:
		return fmt.Sprintf("%ds", d/time.Second)
	case d < time.Hour:
		return twoUnits(d, time.Minute, "m", time.Second, "s")
	case d < day:
		return twoUnits(d, time.Hour, "h", time.Minute, "m")
	}
	return twoUnits(d, day, "d", time.Hour, "h")
}

func twoUnits(d, large time.Duration, largeName string, small time.Duration, smallName string) string {
	text := fmt.Sprintf("%d%s", d/large, largeName)
	if rest := d % large / small; rest > 0 {
		text += fmt.Sprintf("%d%s", rest, smallName)
	}
	return text
}

// ParseDuration reads 90s, 1h30m, 2d or "5 minutes". A number needs its unit, unless it is 0.
func ParseDuration(text string) (time.Duration, error) {
	const digits = "0123456789."
	rest := strings.ToLower(strings.TrimSpace(text))
	if rest == "0" {
		return 0, nil
	}
	for total := 0.0; ; {
		afterNumber := strings.TrimLeft(rest, digits)
		number, err := strconv.ParseFloat(rest[:len(rest)-len(afterNumber)], 64)
		rest = strings.TrimLeft(afterNumber, " abcdefghijklmnopqrstuvwxyz")
		unit := unitNamed(strings.TrimSpace(afterNumber[:len(afterNumber)-len(rest)]))
		if err != nil || unit == 0 {
			return 0, fmt.Errorf("%.80q is not a duration; write a number and its unit, like 30s, 5m, 1h30m or 2d", text)
		}
		total += number * float64(unit)
		if total > float64(100*366*day) {
			return 0, fmt.Errorf("%.80q is longer than a century", text)
		}
		if rest == "" {
			return time.Duration(math.Round(total)), nil
		}
	}
}

func unitNamed(name string) time.Duration {
	switch name {
	case "ms":
		return time.Millisecond
	case "s", "sec", "secs", "second", "seconds":
		return time.Second
	case "m", "min", "mins", "minute", "minutes":
		return time.Minute
	case "h", "hr", "hrs", "hour", "hours":
		return time.Hour
	case "d", "day", "days":
		return day
	case "w", "week", "weeks":
		return 7 * day
	}
	return 0
}

// Count gives "1 run" or "2 runs".
func Count(n int, noun string) string { return Counted(n, noun, noun+"s") }

// Counted is Count for a phrase that changes in some other way: "1 step waits", "2 steps wait".
func Counted(n int, one, many string) string {
	if n == 1 {
		return "1 " + one
	}
	return fmt.Sprint(n, " ", many)
}

// ShortID is the start of a UUID, which commands take in place of the whole.
func ShortID[ID ~string](id ID) string { return string(id[:min(len(id), 8)]) }
