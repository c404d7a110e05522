package events

import (
	"fmt"
	"reflect"
	"strconv"
	"strings"
	"sync"
)

// ScheduleOption describes a field of Options. It is read from the field's type and tags, and the range
// check, the schemas, the CLI's flag and row, and the console's input and row all follow from it.
type ScheduleOption struct {
	// Name is the field's in JSON.
	Name string
	// Flag has no dashes in front, and Section is a part of the console's editor: retries, calendar or brakes.
	Flag, Label, Doc, Section string
	Kind                      OptionKind
	// Choices are the words of an OptionChoice, the default first.
	Choices []string

	maximum int
	index   []int
}

// OptionKind says which of a ScheduleOption's methods points to its field.
type OptionKind int

const (
	OptionSwitch   OptionKind = iota // Switch
	OptionCount                      // Number
	OptionDuration                   // Number, in a field whose name ends in _secs
	OptionChoice                     // Word
	OptionList                       // Numbers
)

// ScheduleOptions lists the fields of Options that have a flag tag.
var ScheduleOptions = sync.OnceValue(func() (all []ScheduleOption) {
	kinds := map[reflect.Kind]OptionKind{reflect.Bool: OptionSwitch, reflect.Int: OptionCount, reflect.String: OptionChoice, reflect.Slice: OptionList}
	for field := range reflect.TypeFor[Options]().Fields() {
		tag := field.Tag.Get
		if tag("flag") == "" {
			continue
		}
		o := ScheduleOption{
			Flag: tag("flag"), Label: tag("label"), Doc: tag("doc"), Section: tag("section"),
			Kind: kinds[field.Type.Kind()], Choices: strings.Split(tag("enum"), ","), index: field.Index,
		}
		o.Name, _, _ = strings.Cut(tag("json"), ",")
		o.maximum, _ = strconv.Atoi(tag("maximum"))
		if strings.HasSuffix(o.Name, "_secs") {
			o.Kind = OptionDuration
		}
		all = append(all, o)
	}
	return all
})

// Switch points to the option's field.
func (f ScheduleOption) Switch(o *Options) *bool { return optionIn[bool](f, o) }

// Number points to the option's field.
func (f ScheduleOption) Number(o *Options) *int { return optionIn[int](f, o) }

// Word points to the option's field.
func (f ScheduleOption) Word(o *Options) *string { return optionIn[string](f, o) }

// Numbers points to the option's field.
func (f ScheduleOption) Numbers(o *Options) *[]int { return optionIn[[]int](f, o) }

func optionIn[T any](f ScheduleOption, o *Options) *T {
	return reflect.ValueOf(o).Elem().FieldByIndex(f.index).Addr().Convert(reflect.TypeFor[*T]()).Interface().(*T)
}

// Text is the option's value as one would read it, or nothing if it is not set.
func (f ScheduleOption) Text(o *Options, duration func(secs int) string) string {
	switch value := reflect.ValueOf(o).Elem().FieldByIndex(f.index); {
	case value.IsZero():
		return ""
	case f.Kind == OptionSwitch:
		return "yes"
	case f.Kind == OptionDuration:
		return duration(*f.Number(o))
	default:
		return strings.ReplaceAll(strings.Trim(fmt.Sprint(value), "[]"), " ", ", ")
	}
}

func (o *Options) checkRanges() error {
	for _, option := range ScheduleOptions() {
		if option.Kind != OptionCount && option.Kind != OptionDuration {
			continue
		}
		if err := checkRange(option.Name, *option.Number(o), 0, option.maximum); err != nil {
			return err
		}
	}
	return nil
}
