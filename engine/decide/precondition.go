package decide

import (
	"time"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/internal/words"
)

// Precondition keeps a save from overwriting an edit that its sender has not seen. The zero value always holds.
type Precondition struct {
	IfUpdatedAt time.Time
	IfAbsent    bool
}

// check takes the zero time for something that does not exist.
func (c Precondition) check(what string, updatedAt time.Time) error {
	switch {
	case c.IfAbsent && !updatedAt.IsZero():
		return events.Problemf(events.Conflict, "", "%s exists already", what).Try("choose another name, or edit that one")
	case c.IfUpdatedAt.IsZero() || c.IfUpdatedAt.Equal(updatedAt):
		return nil
	case updatedAt.IsZero():
		return stale(what + " was deleted")
	}
	return stale(what + " changed at " + words.Clock(updatedAt) + ",")
}

func stale(how string) error {
	return events.Problemf(events.Conflict, "", "%s after it was read", how).Try("read it again and repeat the edit")
}
