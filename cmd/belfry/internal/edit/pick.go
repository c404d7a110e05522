package edit

import (
	"strings"

	"github.com/belfry/belfry/events"
)

// Pick finds the one item whose id starts with what was typed, or whose other name it is. The list command shows them.
func Pick[T any](items []T, typed, noun, list string, names func(T) (id, other string)) (picked T, err error) {
	const shortestPrefix = 4
	matches := 0
	for _, item := range items {
		switch id, other := names(item); {
		case id == typed:
			return item, nil
		case other == typed || len(typed) >= shortestPrefix && strings.HasPrefix(id, typed):
			picked = item
			matches++
		}
	}
	switch matches {
	case 0:
		err = events.Problemf(events.NotFound, "", "there is no %s %.80q", noun, typed).Try("`%s` shows them", list)
	case 1:
	default:
		err = events.Problemf(events.Invalid, "", "%.80q fits %d %ss", typed, matches, noun).Try("give an id from `%s`", list)
	}
	return picked, err
}
