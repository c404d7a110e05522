package console

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"html/template"
	"net/url"
	"reflect"
	"regexp"
	"strings"
	"sync"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/dustin/go-humanize"

	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/internal/words"
)

// wordFuncs turn values into text for templates.
func wordFuncs() template.FuncMap {
	return template.FuncMap{
		"ago":      func(t time.Time) template.HTML { return timeTag(t, "ago") },
		"at":       func(t time.Time) template.HTML { return timeTag(t, "at") },
		"instant":  instant,
		"took":     took,
		"orNil":    wire.TimeOrNull,
		"duration": words.Duration,
		"millis":   func(ms int64) string { return words.Duration(millis(ms)) },
		"secs":     secs,
		"count":    func(n int) string { return humanize.Comma(int64(n)) },
		"counted":  words.Count,
		"share":    func(part, whole int) percent { return percentOf(float64(part), float64(whole)) },
		"short":    words.ShortID[events.RunID],
		"commas":   commas,
		"indent":   indent,
		"bytes":    func(n int64) string { return humanize.IBytes(uint64(n)) },
		"sentence": sentence,
		"plain":    withoutCodes,
		"prose":    prose,

		"targetPath": targetPath,
		"runName":    runName,
		"cause":      cause,
		"offers":     offers,
	}
}

func instant(t time.Time) string { return t.UTC().Format(time.RFC3339Nano) }

// timeTag is rewritten by the page's script, in the viewer's zone and in the given style.
func timeTag(t time.Time, style string) template.HTML {
	t = t.UTC()
	return template.HTML(`<time datetime="` + t.Format("2006-01-02T15:04:05.000Z") + `" data-as="` + style + `">` + t.Format(time.DateTime) + ` UTC</time>`)
}

// took keeps counting in the browser while there is no end.
func took(start time.Time, end *time.Time) template.HTML {
	if end == nil {
		return timeTag(start, "since")
	}
	return template.HTML(words.Duration(max(0, end.Sub(start))))
}

// secs writes a field that ends in _secs exactly, and as a form reads it back. Zero is empty.
func secs(n int) (text string) {
	for _, unit := range []struct {
		size int
		name string
	}{{86400, "d"}, {3600, "h"}, {60, "m"}, {1, "s"}} {
		if n >= unit.size {
			text, n = text+fmt.Sprint(n/unit.size, unit.name), n%unit.size
		}
	}
	return text
}

// commas takes a slice of any type, since a template cannot call a generic function.
func commas(list reflect.Value) string {
	var items []string
	for _, item := range list.Seq2() {
		items = append(items, fmt.Sprint(item))
	}
	return strings.Join(items, ", ")
}

func indent(value events.JSON) string {
	var text bytes.Buffer
	if json.Indent(&text, []byte(value), "", "  ") != nil {
		return string(value)
	}
	return text.String()
}

// sentence gives a message a capital and a full stop.
func sentence(text string) string {
	if text == "" {
		return ""
	}
	first, size := utf8.DecodeRuneInString(text)
	if !strings.ContainsAny(text[len(text)-1:], ".?!") {
		text += "."
	}
	return string(unicode.ToUpper(first)) + text[size:]
}

var runIDs = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(run [0-9a-f]{8})(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}`) })

// prose escapes a message, shortens runs' ids, sets what is in backticks as code, and has times shown in the viewer's zone.
func prose(text string) template.HTML {
	parts := strings.Split(template.HTMLEscapeString(runIDs().ReplaceAllString(text, "$1")), "`")
	for i := 1; i < len(parts); i += 2 {
		if i == len(parts)-1 {
			parts[i] = "`" + parts[i]
		} else {
			parts[i] = "<code>" + parts[i] + "</code>"
		}
	}
	return template.HTML(words.Retime(strings.Join(parts, ""), func(t time.Time) string { return string(timeTag(t, "at")) }))
}

// targetPath is empty for a profile or a ping, which has no page.
func targetPath(target events.Target) string {
	switch target.Kind {
	case events.TargetProfile, events.TargetPing:
		return ""
	case events.TargetEndpoint:
		return "endpoint?" + routeQuery(target.Route())
	}
	return string(target.Kind) + "s/" + target.Name
}

func routeQuery(route events.Route) string {
	return url.Values{"method": {route.Method}, "path": {route.Path}}.Encode()
}

func runName(run wire.Run) string {
	return cmp.Or(string(run.Schedule), run.Target.Name, run.Target.Route().String())
}

var causes = map[events.Cause]string{
	events.CauseSchedule: "its schedule", events.CauseManual: "started", events.CauseRerun: "rerun", events.CauseBackfill: "backfilled",
	events.CauseCard: "a card", events.CauseEndpoint: "called", events.CauseAlert: "an alert", events.CauseLaunch: "sandbox launch", events.CauseHostSchedule: "host schedule",
	events.CauseAfter: "after another schedule", events.CauseNATS: "a message",
}

func cause(run wire.Run) string {
	text := cmp.Or(causes[run.Cause], string(run.Cause))
	switch {
	case run.Cause == events.CauseRetry:
		return fmt.Sprint("attempt ", run.Attempt)
	case run.By != "" && run.Cause != events.CauseHostSchedule:
		return text + " by " + string(run.By)
	}
	return text
}
