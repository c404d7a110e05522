package console

import (
	"cmp"
	"net/url"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/internal/words"
)

// form reads what was typed. It only turns text into values; the API says whether those are allowed.
type form struct {
	values url.Values
	zone   *time.Location
	// err is about the first field that could not be read.
	err error
}

func (f *form) fail(name, rule, remedy string) {
	f.err = cmp.Or[error](f.err, events.Problemf(events.Invalid, name, "%.60q %s", f.text(name), rule).Try("%s", remedy))
}

func (f *form) text(name string) string { return strings.TrimSpace(f.values.Get(name)) }

func (f *form) checked(name string) bool { return f.text(name) != "" }

func textOf[S ~string](f *form, name string) S { return S(f.text(name)) }

// listOf splits at commas and spaces.
func listOf[S ~string](f *form, name string) (items []S) {
	for item := range strings.FieldsFuncSeq(f.text(name), func(r rune) bool { return r == ',' || unicode.IsSpace(r) }) {
		items = append(items, S(item))
	}
	return items
}

// object takes an empty field as the empty object.
func (f *form) object(name string) events.JSON {
	return cmp.Or(textOf[events.JSON](f, name), events.EmptyObject)
}

// ifGiven is nil for an empty field, which leaves the value to its default.
func (f *form) ifGiven(name string, read func(string) int) *int {
	if f.text(name) == "" {
		return nil
	}
	return new(read(name))
}

func (f *form) number(name string) int { return f.whole(name, cmp.Or(f.text(name), "0")) }

func (f *form) numbers(name string) (numbers []int) {
	for _, text := range listOf[string](f, name) {
		numbers = append(numbers, f.whole(name, text))
	}
	return numbers
}

func (f *form) whole(name, text string) int {
	n, err := strconv.Atoi(text)
	if err != nil {
		f.fail(name, "is not a whole number", "write it in digits, like 3")
	}
	return n
}

// seconds reads a number of seconds, or a length of time with units.
func (f *form) seconds(name string) int {
	text := cmp.Or(f.text(name), "0")
	if n, err := strconv.Atoi(text); err == nil {
		return n
	}
	length, err := words.ParseDuration(text)
	if err != nil || length%time.Second != 0 {
		f.fail(name, "is not a length of time in whole seconds", "write it like 90s, 15m, 1h30m or 2d")
	}
	return int(length / time.Second)
}

// localLayout is that of a datetime-local control.
const localLayout = "2006-01-02T15:04:05"

// exact reads the instant that a field was given to show, if it was given one.
func (f *form) exact(name string) time.Time {
	t, _ := time.Parse(time.RFC3339Nano, f.text(name+".exact"))
	return t
}

// instant reads a time in the viewer's zone. One that was left as it was shown keeps its exact value.
func (f *form) instant(name string) time.Time {
	text := f.text(name)
	if strings.Count(text, ":") == 1 {
		text += ":00"
	}
	switch exact := f.exact(name); {
	case text == "":
		return time.Time{}
	case exact.In(f.zone).Format(localLayout) == text:
		return exact
	}
	t, err := time.ParseInLocation(localLayout, text, f.zone)
	if err != nil {
		f.fail(name, "is not a date and time", "write it like 2030-01-31T09:00")
	} else if t.Format(localLayout) != text {
		f.fail(name, "does not exist in "+f.zone.String()+", where the clocks go forward then", "choose a time before or after the change")
	}
	return t.UTC()
}
