package words

import (
	"regexp"
	"sync"
	"time"
)

const clockLayout = "2006-01-02 15:04:05 UTC"

// Clock writes an instant in a sentence, in the form that Retime finds again.
func Clock(t time.Time) string { return t.UTC().Format(clockLayout) }

var clockPattern = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\d{4}-\d\d-\d\d \d\d:\d\d:\d\d UTC`) })

// Retime writes the instants in a sentence another way, such as in the reader's zone.
func Retime(sentence string, format func(time.Time) string) string {
	return clockPattern().ReplaceAllStringFunc(sentence, func(text string) string {
		if t, err := time.Parse(clockLayout, text); err == nil {
			return format(t)
		}
		return text
	})
}
