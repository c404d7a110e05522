package decide

import (
	"context"
	"time"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/projections"
)

// CheckedPush forwards to PreviewPush.
type CheckedPush struct {
	changes []events.Change
	zone    string
	now     time.Time
}

// CheckPush forwards to PreviewPush.
func CheckPush(changes []events.Change, zone string, now time.Time) CheckedPush {
	return CheckedPush{changes, zone, now}
}

// Preview forwards to PreviewPush.
func (c CheckedPush) Preview(state *projections.State, p *projections.Project) events.PushPreview {
	preview, _ := PreviewPush(context.Background(), p.Name, c.changes, c.zone, c.now, func(_ context.Context, look func(*projections.State)) error { look(state); return nil })
	return preview
}
