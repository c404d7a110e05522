package events

import (
	"reflect"
	"strconv"
	"strings"
	"sync"
)

// ScheduleOption describes a switch, count or duration in Options. It is read from the field's tags, and the
// range check, the schemas, the CLI's flag and row, and the console's input and row all follow from it.
type ScheduleOption struct {
	// Name is the field's in JSON. One that ends in _secs is a duration.
	Name string
	// Flag has no dashes in front, and Section is a part of the console's editor: retries, calendar or brakes.
	Flag, Label, Doc, Section string

	maximum int
	index   []int
}

// ScheduleOptions lists the fields of Options that have a flag tag.
var ScheduleOptions = sync.OnceValue(func() (all []ScheduleOption) {
	for field := range reflect.TypeFor[Options]().Fields() {
		tag := field.Tag.Get
		if tag("flag") != "" {
			name, _, _ := strings.Cut(tag("json"), ",")
			maximum, _ := strconv.Atoi(tag("maximum"))
			all = append(all, ScheduleOption{name, tag("flag"), tag("label"), tag("doc"), tag("section"), maximum, field.Index})
		}
	}
	return all
})

// IsSwitch reports whether Switch applies to the option. If not, Number does.
func (f ScheduleOption) IsSwitch() bool { return f.maximum == 0 }

// IsDuration reports whether the option's number counts seconds.
func (f ScheduleOption) IsDuration() bool { return strings.HasSuffix(f.Name, "_secs") }

// Switch points to the option's field.
func (f ScheduleOption) Switch(o *Options) *bool { return f.field(o).(*bool) }

// Number points to the option's field.
func (f ScheduleOption) Number(o *Options) *int { return f.field(o).(*int) }

func (f ScheduleOption) field(o *Options) any {
	return reflect.ValueOf(o).Elem().FieldByIndex(f.index).Addr().Interface()
}

func (o *Options) checkRanges() error {
	for _, option := range ScheduleOptions() {
		if option.IsSwitch() {
			continue
		}
		if err := checkRange(option.Name, *option.Number(o), 0, option.maximum); err != nil {
			return err
		}
	}
	return nil
}
