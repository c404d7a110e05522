package crontab

import (
	"cmp"
	"fmt"
	"hash/crc32"
	"slices"
	"strconv"
	"strings"
)

type timeField struct {
	name     string
	min, max int
}

var timeFields = [...]timeField{{"minute", 0, 59}, {"hour", 0, 23}, {"day", 1, 31}, {"month", 1, 12}, {"weekday", 0, 6}}

// translate writes a job's times so that Belfry reads them as cron did.
func (im *importer) translate(e entry) (string, error) {
	if len(e.times) == 1 {
		return strings.ToLower(e.times[0]), nil
	}
	var fields []string
	for i, field := range timeFields {
		items := strings.Split(e.times[i], ",")
		for j, item := range items {
			var err error
			items[j], err = im.translateItem(field, item, e.command)
			if err != nil {
				return "", err
			}
		}
		fields = append(fields, strings.Join(items, ","))
	}
	return strings.Join(fields, " "), nil
}

func (im *importer) translateItem(field timeField, item, command string) (string, error) {
	span, stepText, stepped := strings.Cut(item, "/")
	first, last, isRange := strings.Cut(strings.ToLower(span), "-")
	sunday := []string{"0", "00", "sun", "sunday"}
	step, _ := strconv.Atoi(stepText)
	switch size := field.max - field.min + 1; {
	case strings.ContainsAny(item, "#?") || field.name == "day" && strings.ContainsAny(item, "LlWw") || field.name == "weekday" && strings.HasSuffix(first, "l"):
		return "", fmt.Errorf("cron does not know %s %q, so the job never ran as written; Belfry does, so create it as a new schedule", field.name, item)
	case im.Dialect == Debian && field.name == "weekday" && isRange && slices.Contains(sunday, last) && !slices.Contains(sunday, first):
		return "", fmt.Errorf("to Debian's cron the weekdays %s are no days at all; end the range with 7 to run on them", span)
	case strings.Contains(item, "~"):
		return im.pick(field, item, command)
	case stepped && !isRange && span != "*":
		return "", fmt.Errorf("cron refuses %s %q, a step with no range, so the job never ran; write %s-%d/%s", field.name, item, span, field.max, stepText)
	case step > size:
		im.note("a step counts within its field, so cron read %s %s as its first value alone; the import does too", field.name, item)
		return span + "/" + strconv.Itoa(size), nil
	}
	return item, nil
}

// pick settles cronie's random range, the same way at every import.
func (im *importer) pick(field timeField, item, command string) (string, error) {
	lowText, highText, _ := strings.Cut(item, "~")
	low, badLow := strconv.Atoi(cmp.Or(lowText, strconv.Itoa(field.min)))
	high, badHigh := strconv.Atoi(cmp.Or(highText, strconv.Itoa(field.max)))
	if badLow != nil || badHigh != nil || low < 0 || low > high || high > field.max+1 {
		return "", fmt.Errorf("%s %q is not a random range of numbers; write it like 6~15", field.name, item)
	}
	picked := low + int(crc32.ChecksumIEEE([]byte(string(im.Host)+field.name+command))%uint32(high-low+1))
	im.note("the random %s %s is now always %d", field.name, item, picked)
	return strconv.Itoa(picked), nil
}
