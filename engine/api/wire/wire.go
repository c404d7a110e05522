// Package wire holds what the HTTP API and its clients send each other.
// Definitions that users write, such as events.ScheduleDraft, travel as they are.
package wire

import (
	"errors"
	"net/http"
	"time"

	"github.com/belfry/belfry/events"
)

// The kinds of problem that arise outside the engine.
const (
	Unauthenticated events.ProblemKind = "unauthenticated"
	WrongMethod     events.ProblemKind = "wrong_method"
	TooLarge        events.ProblemKind = "too_large"
	// Unavailable means that nothing was changed, so the request is safe to repeat.
	Unavailable events.ProblemKind = "unavailable"
	// OutcomeUnknown means that a change may or may not have been made.
	OutcomeUnknown events.ProblemKind = "outcome_unknown"
	StorageFull    events.ProblemKind = "storage_full"
	Internal       events.ProblemKind = "internal"
)

var statusOfKind = map[events.ProblemKind]int{
	events.Invalid:   http.StatusBadRequest,
	Unauthenticated:  http.StatusUnauthorized,
	events.Forbidden: http.StatusForbidden,
	events.NotFound:  http.StatusNotFound,
	WrongMethod:      http.StatusMethodNotAllowed,
	events.Conflict:  http.StatusConflict,
	events.Busy:      http.StatusTooManyRequests,
	TooLarge:         http.StatusRequestEntityTooLarge,
	Unavailable:      http.StatusServiceUnavailable,
	OutcomeUnknown:   http.StatusGatewayTimeout,
	StorageFull:      http.StatusInsufficientStorage,
}

// StatusOf is the HTTP status of a kind of problem.
func StatusOf(kind events.ProblemKind) int {
	if status, known := statusOfKind[kind]; known {
		return status
	}
	return http.StatusInternalServerError
}

// Problem is an RFC 9457 problem document.
type Problem struct {
	Type   string `json:"type" doc:"urn:belfry:problem: followed by the kind"`
	Title  string `json:"title"`
	Status int    `json:"status"`
	Detail string `json:"detail" doc:"The field, the rule and the remedy in one sentence"`
	events.Problem
}

// ProblemContentType is the media type of a Problem.
const ProblemContentType = "application/problem+json"

// Document gives a refusal its form on the wire.
func Document(p *events.Problem) Problem {
	status := StatusOf(p.Kind)
	return Problem{"urn:belfry:problem:" + string(p.Kind), http.StatusText(status), status, p.Error(), *p}
}

// Is reports whether err is a refusal of this kind.
func Is(err error, kind events.ProblemKind) bool {
	p, refused := errors.AsType[*events.Problem](err)
	return refused && p.Kind == kind
}

// The sizes of a page. A limit outside its bounds is clamped.
const (
	MaxPage         = 1000
	DefaultRunsPage = 50
	MaxRunsPage     = 200
)

// NextCursorHeader carries Page.Next. The body of a list is a bare array.
const NextCursorHeader = "Next-Cursor"

// Paging asks for one page of a list. The zero value is the first page, at the default size.
type Paging struct {
	Limit  int    `query:"limit,omitempty" doc:"Most items to return. Clamped to 1-1000, default 1000; for runs 1-200, default 50"`
	Cursor string `query:"cursor,omitempty" doc:"The Next-Cursor header of the previous page"`
}

// Page is part of a list. The list goes on while Next is set, even past a filtered page that is empty.
type Page[T any] struct {
	Items []T
	Next  string
}

// AnyPage is a pointer to a Page of any item.
type AnyPage interface {
	// Parts points to the page's items, which it makes non-nil, and to its cursor.
	Parts() (items any, next *string)
}

// Parts implements AnyPage.
func (p *Page[T]) Parts() (items any, next *string) {
	if p.Items == nil {
		p.Items = []T{}
	}
	return &p.Items, &p.Next
}

// Removal says how to delete something.
type Removal struct {
	Force bool `query:"force,omitempty" doc:"Delete it although it is in use"`
}

// TimeOrNull is nil for the zero time, which means never.
func TimeOrNull(t time.Time) *time.Time {
	if t.IsZero() {
		return nil
	}
	return &t
}

// OrNull is nil for the zero value.
func OrNull[T comparable](value T) *T {
	var zero T
	if value == zero {
		return nil
	}
	return &value
}

// OrZero undoes OrNull and TimeOrNull.
func OrZero[T any](value *T) (plain T) {
	if value != nil {
		plain = *value
	}
	return plain
}
