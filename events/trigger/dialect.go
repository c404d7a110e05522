package trigger

import (
	"fmt"
	"strings"
)

// CheckDialect refuses a valid cron that another widely used dialect would read differently. It is for
// crons that are being written: one that is stored keeps its meaning.
func CheckDialect(cron string) error {
	words := strings.Fields(cron)
	if len(words) != 6 {
		return nil
	}
	c, err := parseCron(cron)
	switch {
	case err != nil:
		return err
	case strings.ContainsAny(words[5], "*?"):
		return refuseSixFields(words).about(cron)
	case words[2] == "?" && numbersDays(words[4]):
		return refuseWeekdayNumbers(words, c.weekday).about(cron)
	}
	return nil
}

// refuseWeekdayNumbers is for the form that AWS uses: ? as the day, and a year.
func refuseWeekdayNumbers(words []string, weekday field) *Error {
	var day int
	if len(weekday.values) > 0 {
		day = weekday.values[0]
	} else {
		day = weekday.relative[0].value
	}
	names := weekdayUnit.names
	return refuse(fmt.Sprintf("write weekdays as names such as MON, or keep crontab's numbers with %q", strings.Replace(strings.Join(words, " "), " ? ", " * ", 1)),
		"the weekday that is %s in crontab is %s in AWS, which counts from 1 for Sunday", names[day], names[(day+len(names)-1)%len(names)])
}

// refuseSixFields gives each reading of a six-field cron whose last field is no year, with its five-field spelling.
func refuseSixFields(words []string) *Error {
	var readings, spellings []string
	read := func(form, seconds string, five []string) {
		cron := strings.Join(five, " ")
		meaning := Trigger{Kind: Cron, Cron: cron}.Words()
		if meaning == "" {
			return
		}
		readings = append(readings, fmt.Sprintf("%s it means %q%s", form, meaning, seconds))
		spellings = append(spellings, fmt.Sprintf("%q", strings.ReplaceAll(cron, "?", "*")))
	}
	var seconds, remedy string
	if strings.Trim(words[0], "0") != "" {
		seconds = " at second " + words[0]
	}
	read("with seconds first, as in Spring and Quartz,", seconds, words[1:])
	if seconds != "" && len(readings) > 0 {
		remedy = "; a cron here has no seconds, so for a period under a minute use an interval trigger"
	}
	if words[5] == "*" || words[5] == "?" {
		read("with the year last", "", words[:5])
	}
	if len(readings) == 0 {
		return refuse(cronForm+", and add a year such as 2030 only to limit it", "a sixth field must name a year")
	}
	if words[3] == "?" && numbersDays(words[5]) || words[2] == "?" && numbersDays(words[4]) {
		remedy += "; Quartz and AWS count weekdays from 1 for Sunday and crontab from 0, so write them as names such as MON"
	}
	return refuse("write five fields: "+strings.Join(spellings, " or ")+remedy, "a sixth field must name a year: %s", strings.Join(readings, ", and "))
}

// numbersDays reports whether a weekday field gives a day by its number, as in 2-6, 6L or 2#1.
func numbersDays(field string) bool {
	for item := range strings.SplitSeq(field, ",") {
		days, _, _ := strings.Cut(strings.ReplaceAll(item, "#", "/"), "/")
		if strings.ContainsAny(days, "01234567") {
			return true
		}
	}
	return false
}
