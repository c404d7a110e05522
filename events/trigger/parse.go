package trigger

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// MaxCronBytes leaves room to list every value of every field.
const MaxCronBytes = 1024

const (
	firstYear = 1970
	lastYear  = 2099
	cronForm  = `write minute, hour, day, month and weekday, as in "30 2 * * MON-FRI"`
)

// unit describes one position of a cron.
type unit struct {
	name     string
	min, max int
	names    []string // of the values from min up
}

var (
	minuteUnit = &unit{name: "minute", max: 59}
	hourUnit   = &unit{name: "hour", max: 23}
	dayUnit    = &unit{name: "day", min: 1, max: 31}
	monthUnit  = &unit{name: "month", min: 1, max: 12, names: []string{
		"January", "February", "March", "April", "May", "June", "July", "August", "September", "October", "November", "December"}}
	weekdayUnit = &unit{name: "weekday", max: 6, names: []string{
		"Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday"}}
	yearUnit = &unit{name: "year", min: firstYear, max: lastYear}
)

// sundayAsSeven is the second number for Sunday, which lets it end a range.
const sundayAsSeven = 7

// cronFields is a checked cron. cronexpr accepts much that it then misreads, so it only
// ever sees fields written out again as plain lists.
type cronFields struct{ minute, hour, day, month, weekday, year field }

// needsBothDays applies crontab's rule: day and weekday are alternatives unless one starts with a star.
func (c cronFields) needsBothDays() bool {
	return (c.day.starred() || c.weekday.starred()) && !c.day.unrestricted() && !c.weekday.unrestricted()
}

type field struct {
	unit     *unit
	text     string
	values   []int // ascending; nil if unrestricted
	relative []relativeDay
}

// relativeDay is a day that depends on the month: L, LW and 15W as a day, 5L and 5#3 as a weekday.
type relativeDay struct {
	value   int // the day or weekday; unused in L and LW
	last    bool
	workday bool
	nth     int
}

func (f field) starred() bool      { return f.text[0] == '*' || f.text[0] == '?' }
func (f field) unrestricted() bool { return f.text == "*" || f.text == "?" }

func (f field) bits() bitSet {
	if f.unrestricted() {
		return 1<<(f.unit.max+1) - 1
	}
	var set bitSet
	for _, value := range f.values {
		set |= 1 << value
	}
	return set
}

// plain writes the field with no names, ranges or steps.
func (f field) plain() string {
	if f.unrestricted() {
		return "*"
	}
	var items []string
	for _, value := range f.values {
		items = append(items, strconv.Itoa(value))
	}
	for _, r := range f.relative {
		item := strconv.Itoa(r.value)
		if r.last && f.unit == dayUnit {
			item = ""
		}
		if r.last {
			item += "L"
		}
		if r.workday {
			item += "W"
		}
		if r.nth > 0 {
			item += "#" + strconv.Itoa(r.nth)
		}
		items = append(items, item)
	}
	return strings.Join(items, ",")
}

func parseCron(text string) (cronFields, error) {
	if len(text) > MaxCronBytes {
		return cronFields{}, &Error{"cron", fmt.Sprintf("is %d bytes long, over the limit of %d", len(text), MaxCronBytes), "use ranges and steps"}
	}
	words, problem := cronWords(text)
	var c cronFields
	units := [...]*unit{minuteUnit, hourUnit, dayUnit, monthUnit, weekdayUnit, yearUnit}
	for i, into := range [...]*field{&c.minute, &c.hour, &c.day, &c.month, &c.weekday, &c.year} {
		if problem == nil {
			*into, problem = units[i].parse(words[i])
		}
	}
	if problem == nil {
		return c, nil
	}
	// A cron that starts with seconds fails in whichever field has shifted, which would not name the cause.
	if given := strings.Fields(text); len(given) == 6 && words != nil && isCron(given[1:]) {
		problem = refuseSixFields(given)
	} else if len(given) == 7 && !strings.Contains(given[0], "=") && isCron(given[1:6]) {
		problem.Remedy = fmt.Sprintf("if it starts with seconds and ends with the year, as in Quartz, write %q, with any weekdays as names", strings.Join(given[1:6], " "))
	}
	return cronFields{}, problem.about(text)
}

func isCron(words []string) bool {
	_, err := parseCron(strings.Join(words, " "))
	return err == nil
}

func (e *Error) about(cron string) error {
	return &Error{"cron", fmt.Sprintf("%q: %s", cron, e.Rule), e.Remedy}
}

func refuse(remedy, rule string, args ...any) *Error {
	return &Error{Rule: fmt.Sprintf(rule, args...), Remedy: remedy}
}

// cronWords splits a cron into exactly six fields.
func cronWords(text string) ([]string, *Error) {
	words := strings.Fields(strings.ToUpper(text))
	switch {
	case len(words) == 0:
		return nil, refuse(cronForm, "it is empty")
	case strings.HasPrefix(words[0], "CRON_TZ="), strings.HasPrefix(words[0], "TZ="):
		return nil, refuse("put the zone in timezone", "a cron takes no zone prefix")
	case words[0] == "@REBOOT":
		return nil, refuse("start the job from the machine's service manager, or use a once trigger", "@reboot is not a time")
	case words[0] == "@EVERY":
		return nil, refuse("use an interval trigger with every_secs", "@every is not a cron")
	case words[0][0] == '@':
		return expandMacro(words)
	case len(words) == 5:
		return append(words, "*"), nil
	case len(words) != 6:
		return nil, refuse(cronForm+"; a sixth field is the year, and there are no seconds", "a cron has 5 or 6 fields, not %d", len(words))
	}
	return words, nil
}

func expandMacro(words []string) ([]string, *Error) {
	var cron string
	switch words[0] {
	case "@HOURLY":
		cron = "0 * * * *"
	case "@DAILY", "@MIDNIGHT":
		cron = "0 0 * * *"
	case "@WEEKLY":
		cron = "0 0 * * 0"
	case "@MONTHLY":
		cron = "0 0 1 * *"
	case "@YEARLY", "@ANNUALLY":
		cron = "0 0 1 1 *"
	default:
		return nil, refuse("use @hourly, @daily, @midnight, @weekly, @monthly, @yearly or @annually", "there is no such macro")
	}
	if len(words) > 1 {
		return nil, refuse("remove what follows it", "a macro stands alone")
	}
	return cronWords(cron)
}

func (u *unit) parse(text string) (field, *Error) {
	f := field{unit: u, text: text}
	if f.unrestricted() {
		return f, nil
	}
	for item := range strings.SplitSeq(text, ",") {
		if item == "" {
			return f, refuse("remove the extra comma, and put no space in a list", "the %s list has an empty item", u.name)
		}
		if relative, ok := u.parseRelative(item); ok {
			f.relative = append(f.relative, relative)
			continue
		}
		values, problem := u.parseItem(item)
		if problem != nil {
			return f, problem
		}
		f.values = append(f.values, values...)
	}
	slices.Sort(f.values)
	f.values = slices.Compact(f.values)
	return f, nil
}

func (u *unit) parseRelative(item string) (relativeDay, bool) {
	var r relativeDay
	number := item
	switch u {
	case dayUnit:
		number, r.workday = strings.CutSuffix(item, "W")
		if number == "L" {
			r.last = true
			return r, true
		}
	case weekdayUnit:
		if weekday, nth, ok := strings.Cut(item, "#"); ok && len(nth) == 1 && "1" <= nth && nth <= "5" {
			number, r.nth = weekday, int(nth[0]-'0')
		} else {
			number, r.last = strings.CutSuffix(item, "L")
		}
	}
	if number == item {
		return r, false
	}
	value, problem := u.parseValue(number)
	r.value = u.fold(value)
	return r, problem == nil
}

// parseItem reads a value or range with an optional step.
func (u *unit) parseItem(item string) ([]int, *Error) {
	span, stepText, stepped := strings.Cut(item, "/")
	first, last, problem := u.parseSpan(span, stepped)
	if problem != nil {
		return nil, problem
	}
	step, size := 1, u.max-u.min+1
	if stepped {
		var ok bool
		step, ok = digits(stepText)
		if !ok || step < 1 || step > size {
			return nil, refuse("a step counts within its field; for a fixed period use an interval trigger with every_secs",
				"%s step %q is outside 1-%d", u.name, stepText, size)
		}
	}
	if first > last {
		return nil, refuse("write "+u.unwrap(first, last, step)+" instead", "%s range %s runs backwards", u.name, span)
	}
	var values []int
	for value := first; value <= last; value += step {
		values = append(values, u.fold(value))
	}
	return values, nil
}

func (u *unit) parseSpan(span string, stepped bool) (first, last int, problem *Error) {
	if span == "*" || span == "?" {
		return u.min, u.max, nil
	}
	firstText, lastText, isRange := strings.Cut(span, "-")
	first, problem = u.parseValue(firstText)
	if problem != nil {
		return 0, 0, problem
	}
	switch {
	case isRange:
		last, problem = u.parseValue(lastText)
		if u == weekdayUnit && last == 0 && first > 0 {
			last = sundayAsSeven
		}
		return first, last, problem
	case stepped:
		return first, max(first, u.max), nil
	}
	return first, first, nil
}

func (u *unit) parseValue(text string) (int, *Error) {
	for i, name := range u.names {
		if strings.EqualFold(text, name) || strings.EqualFold(text, name[:3]) {
			return u.min + i, nil
		}
	}
	highest := u.max
	if u == weekdayUnit {
		highest = sundayAsSeven
	}
	value, isNumber := digits(text)
	if isNumber && u.min <= value && value <= highest {
		return value, nil
	}
	remedy := fmt.Sprintf("use a number from %d to %d", u.min, highest)
	if u.names != nil {
		remedy += " or a name such as " + strings.ToUpper(u.names[1][:3])
	}
	if u == yearUnit {
		remedy += "; a sixth field is the year, and there are no seconds"
	}
	if isNumber {
		return 0, refuse(remedy, "%s %d is outside %d-%d", u.name, value, u.min, highest)
	}
	return 0, refuse(remedy, "%q is no %s", text, u.name)
}

// fold maps the second number for Sunday onto the first.
func (u *unit) fold(value int) int {
	if u == weekdayUnit {
		return value % sundayAsSeven
	}
	return value
}

// unwrap spells out what a backwards range was probably meant to say.
func (u *unit) unwrap(first, last, step int) string {
	if u == yearUnit {
		return fmt.Sprintf("%d-%d", last, first)
	}
	size := u.max - u.min + 1
	var items []string
	for value := first; value <= last+size; value += step {
		items = append(items, strconv.Itoa(u.min+(value-u.min)%size))
	}
	if step == 1 && len(items) > 7 {
		return spanText(first, u.max) + "," + spanText(u.min, last)
	}
	return strings.Join(items, ",")
}

func spanText(first, last int) string {
	if first == last {
		return strconv.Itoa(first)
	}
	return fmt.Sprintf("%d-%d", first, last)
}

func digits(text string) (int, bool) {
	value, err := strconv.ParseUint(text, 10, 31)
	return int(value), err == nil
}
