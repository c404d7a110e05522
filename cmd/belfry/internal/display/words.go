package display

import (
	"fmt"
	"strings"
	"time"

	"github.com/belfry/belfry/internal/words"
)

// Time gives an instant in the local zone, in a form that commands also read. The zero time is empty.
func Time(t time.Time) string { return TimeIn(t, time.Local) }

// TimeIn is Time in another zone.
func TimeIn(t time.Time, zone *time.Location) string {
	if t.IsZero() {
		return ""
	}
	return t.In(zone).Format("2006-01-02 15:04:05 MST")
}

// Relative gives an instant as "in 5m" or "3h ago". The zero time is empty.
func (p *Printer) Relative(t time.Time) string {
	switch ahead := t.Sub(p.Now).Round(time.Second); {
	case t.IsZero():
		return ""
	case ahead > 0:
		return "in " + words.Duration(ahead)
	case ahead < 0:
		return words.Duration(ahead.Abs()) + " ago"
	}
	return "now"
}

// When is Time followed by Relative.
func (p *Printer) When(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return Time(t) + " (" + p.Relative(t) + ")"
}

// List joins items with commas.
func List[T any](items []T) string {
	texts := make([]string, len(items))
	for i, item := range items {
		texts[i] = fmt.Sprint(item)
	}
	return strings.Join(texts, ", ")
}

// Clip shortens text to fit a table.
func Clip(text string, most int) string {
	if runes := []rune(text); len(runes) > most {
		return string(runes[:most-1]) + "…"
	}
	return text
}

// Exact is a duration that someone set, so nothing is rounded away.
func Exact(d time.Duration) string {
	const day = 24 * time.Hour
	if d >= 2*day && d%day == 0 {
		return fmt.Sprintf("%dd", d/day)
	}
	return strings.NewReplacer("h0m0s", "h", "m0s", "m").Replace(d.String())
}
