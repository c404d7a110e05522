package events

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/belfry/belfry/events/trigger"
)

// ProblemKind says why a request was refused.
type ProblemKind string

const (
	Invalid   ProblemKind = "invalid"
	NotFound  ProblemKind = "not_found"
	Conflict  ProblemKind = "conflict"
	Forbidden ProblemKind = "forbidden"
	// Busy asks the sender to try again later.
	Busy ProblemKind = "busy"
)

// Problem is a refusal that its reader can act on.
type Problem struct {
	Kind ProblemKind `json:"kind"`
	// Field is a path such as "steps[2].needs".
	Field  string `json:"field,omitempty"`
	Rule   string `json:"rule"`
	Remedy string `json:"remedy,omitempty"`
}

func (p *Problem) Error() string {
	text := p.Rule
	if p.Field != "" {
		text = p.Field + ": " + text
	}
	if p.Remedy != "" {
		text += "; " + p.Remedy
	}
	return text
}

// Problemf starts a Problem.
func Problemf(kind ProblemKind, field, rule string, args ...any) *Problem {
	return &Problem{Kind: kind, Field: field, Rule: fmt.Sprintf(rule, args...)}
}

// Try adds the remedy.
func (p *Problem) Try(remedy string, args ...any) *Problem {
	p.Remedy = fmt.Sprintf(remedy, args...)
	return p
}

// Within turns an error about a part, or about a trigger, into a Problem whose
// field starts with parent. It passes nil and other errors through.
func Within(parent string, err error) error {
	var p Problem
	if inner, ok := errors.AsType[*Problem](err); ok {
		p = *inner
	} else if inner, ok := errors.AsType[*trigger.Error](err); ok {
		p = Problem{Invalid, inner.Field, inner.Rule, inner.Remedy}
	} else {
		return err
	}
	p.Field = strings.Trim(parent+"."+p.Field, ".")
	return &p
}

func checkRange[N int | float64](field string, value, least, most N) error {
	if value >= least && value <= most {
		return nil
	}
	return Problemf(Invalid, field, "%v is outside %v to %v", value, least, most).Try("give a value in that range")
}

// CheckInstant reports a time that could not be stored. The zero time means none.
func CheckInstant(field string, t time.Time) error {
	if year := t.UTC().Year(); !t.IsZero() && (year < 1900 || year > 9000) {
		return Problemf(Invalid, field, "the year %d is outside 1900 to 9000", year).Try("check the date")
	}
	return nil
}

func checkOneOf[S ~string](field string, value S, allowed ...S) error {
	if slices.Contains(allowed, value) {
		return nil
	}
	names := make([]string, len(allowed))
	for i, name := range allowed {
		names[i] = string(name)
	}
	rule := fmt.Sprintf("%.80q is not a known value", value)
	if value == "" {
		rule = "is required"
	}
	return Problemf(Invalid, field, "%s", rule).Try("use one of %s", strings.Join(names, ", "))
}

func checkLength(field string, length, most int, unit string) error {
	if length <= most {
		return nil
	}
	return Problemf(Invalid, field, "has %d %s, and the limit is %d", length, unit, most).Try("make it smaller")
}

// checkEach bounds a list and checks its items, naming the first bad one.
func checkEach[T any](field string, items []T, most int, check func(T) error) error {
	err := checkLength(field, len(items), most, "items")
	for i := 0; i < len(items) && err == nil; i++ {
		if err = check(items[i]); err != nil {
			err = Within(fmt.Sprintf("%s[%d]", field, i), err)
		}
	}
	return err
}

// ifSet checks an optional value.
func ifSet[T interface {
	comparable
	Check() error
}](field string, value T) error {
	var unset T
	if value == unset {
		return nil
	}
	return Within(field, value.Check())
}

// first returns the first error that is not nil.
func first(errs ...error) error { return cmp.Or(errs...) }
