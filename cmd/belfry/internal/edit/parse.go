package edit

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/belfry/belfry/cmd/belfry/internal/display"
	"github.com/belfry/belfry/cmd/belfry/internal/when"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/internal/userfile"
	"github.com/belfry/belfry/internal/words"
)

// Text takes a value as it is.
func Text[S ~string](text string) (S, error) { return S(text), nil }

// Word takes one of a set of lower-case words, in any case.
func Word[S ~string](text string) (S, error) { return S(strings.ToLower(text)), nil }

// Int reads a whole number.
func Int(text string) (int, error) {
	n, err := strconv.Atoi(text)
	if err != nil {
		return 0, fmt.Errorf("%.80q is not a whole number", text)
	}
	return n, nil
}

// Bool reads a switch.
func Bool(text string) (bool, error) {
	on, err := strconv.ParseBool(text)
	if err != nil {
		return false, fmt.Errorf("%.80q is neither true nor false", text)
	}
	return on, nil
}

// Not reads a switch that turns something off.
func Not(text string) (bool, error) {
	on, err := Bool(text)
	return !on, err
}

// Seconds reads a duration for a field that ends in _secs.
func Seconds(text string) (int, error) {
	d, err := words.ParseDuration(text)
	if err == nil && d%time.Second != 0 {
		err = fmt.Errorf("%s is not a whole number of seconds", text)
	}
	return int(d / time.Second), err
}

// NotZero adapts a parser to a field in which 0 stands for a default that is not 0.
func NotZero(parse func(string) (int, error)) func(string) (int, error) {
	return func(text string) (int, error) {
		n, err := parse(text)
		if err == nil && n == 0 {
			err = errors.New("must be more than 0; leave it out for the default")
		}
		return n, err
	}
}

// FutureTime reads a time. One such as 02:00 is the next to come.
func FutureTime(text string) (time.Time, error) {
	return when.Time(text, time.Now(), when.Future)
}

// Pointer adapts a parser to an optional field.
func Pointer[V any](parse func(string) (V, error)) func(string) (*V, error) {
	return func(text string) (*V, error) {
		value, err := parse(text)
		return &value, err
	}
}

// Commas adapts a parser to a list.
func Commas[V any](parse func(string) (V, error)) func(string) ([]V, error) {
	return func(text string) (values []V, err error) {
		for item := range strings.SplitSeq(text, ",") {
			value, err := parse(strings.TrimSpace(item))
			if err != nil {
				return nil, err
			}
			values = append(values, value)
		}
		return values, nil
	}
}

// Route reads "POST /reports".
func Route(text string) (events.Route, error) {
	parts := strings.Fields(text)
	if len(parts) != 2 {
		return events.Route{}, fmt.Errorf(`%.80q is not a method and a path; write it like "POST /reports"`, text)
	}
	return events.Route{Method: parts[0], Path: parts[1]}.Normalize()
}

// standardInput is kept, because an update that meets a conflict applies its flags again.
var standardInput = sync.OnceValues(func() ([]byte, error) {
	if display.IsTerminal(os.Stdin) {
		fmt.Fprintln(os.Stderr, "Reading what you type; end it with Ctrl-D.")
	}
	return userfile.ReadAll(os.Stdin)
})

// ReadFile reads a file, or standard input for "-".
func ReadFile(path string) ([]byte, error) {
	if path == "-" {
		return standardInput()
	}
	return userfile.ReadFile(path)
}

// TextOrFile takes a value as it is, or for @FILE, that file's text.
func TextOrFile(text string) (string, error) {
	path, inFile := strings.CutPrefix(text, "@")
	if !inFile {
		return text, nil
	}
	data, err := ReadFile(path)
	if err == nil {
		data, err = userfile.Text(path, data)
	}
	return string(data), err
}

// JSON reads a JSON value, or @FILE.
func JSON(text string) (events.JSON, error) {
	text, err := TextOrFile(text)
	if err != nil {
		return "", err
	}
	if strings.TrimSpace(text) == "" {
		text = " " // The empty string would mean that no value was given.
	}
	return events.JSON(text).Canonical(userfile.MaxBytes)
}

// Windows reads one window: "2027-12-25", "0 22 * * 5 for 48h", either followed by "in ZONE", or "FROM..TO".
func Windows(text string) ([]events.Window, error) {
	var window events.Window
	var err error
	if from, to, ranged := strings.Cut(text, ".."); ranged {
		window.From, err = FutureTime(from)
		if err == nil {
			// The end is read from the start, so that 22:00..02:00 spans one night.
			window.To, err = when.Time(to, window.From.Local(), when.Future)
		}
		return []events.Window{window}, err
	}
	stretch, zone, _ := strings.Cut(strings.TrimSpace(text), " in ")
	window.Timezone = strings.TrimSpace(zone)
	if cron, length, recurs := strings.Cut(stretch, " for "); recurs {
		window.Cron = cron
		window.DurationSecs, err = Seconds(length)
	} else if !strings.Contains(stretch, " ") {
		window.Date = stretch
	} else {
		err = fmt.Errorf(`%.80q is not a window; write it like 2027-12-25, "0 22 * * 5 for 48h" or "2027-03-01 18:00..2027-03-02 06:00"`, text)
	}
	return []events.Window{window}, err
}
