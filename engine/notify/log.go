package notify

import (
	"context"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/belfry/belfry/events"
)

const (
	// mostLogs is how many of a notice's latest alerts get output, and tailBytes how much is read for each.
	mostLogs  = 10
	tailBytes = 16 << 10
	lineBytes = 500
	// logsTimeout keeps output that is slow to read from holding up a notice.
	logsTimeout = 10 * time.Second
)

var escapeCodes = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`\x1b(\[[0-?]*[ -/]*[@-~]|\][^\a\x1b\n]*(\a|\x1b\\)|[ -/]*[0-~])`)
})

// withLogs returns a copy of the alerts, with the end of each run's output. Its host has masked that already.
func (s Sender) withLogs(ctx context.Context, project events.ProjectName, alerts []events.Alert, lines int) []events.Alert {
	ctx, cancel := context.WithTimeout(ctx, logsTimeout)
	defer cancel()
	alerts = slices.Clone(alerts)
	for i, left := len(alerts)-1, mostLogs; i >= 0 && left > 0 && lines > 0; i-- {
		alert := &alerts[i]
		if alert.Run == "" || alert.Resolved || alert.Kind == events.AlertRecovery {
			continue
		}
		left--
		tail, err := s.Tail(ctx, project, alert.Run, alert.Step, tailBytes)
		alert.Log = lastLines(string(tail), lines)
		if err != nil {
			alert.Log = []string{"[belfry: the output could not be read]"}
		}
	}
	return alerts
}

// lastLines gives the lines as a terminal would leave them, without colour.
func lastLines(output string, most int) []string {
	output = strings.TrimRight(escapeCodes().ReplaceAllString(output, ""), "\r\n")
	if output == "" {
		return nil
	}
	lines := strings.Split(output, "\n")
	lines = lines[max(0, len(lines)-most):]
	for i, line := range lines {
		line = strings.TrimRight(line, "\r")
		lines[i] = clip(events.Printable(line[strings.LastIndexByte(line, '\r')+1:]), lineBytes)
	}
	return lines
}

// clip shortens text to at most so many bytes, visibly.
func clip(text string, most int) string {
	if len(text) <= most {
		return text
	}
	return strings.ToValidUTF8(text[:most-len("…")], "") + "…"
}
