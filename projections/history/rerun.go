package history

import (
	"context"
	"maps"
	"slices"

	"github.com/cockroachdb/pebble/v2"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/projections"
)

func rerunsKey(original events.RunID) key { return in(tableRerun).id(string(original)) }

// Reruns lists the runs that repeat this one, oldest first. Of more than events.MaxListItems, it lists the latest.
func (v View) Reruns(ctx context.Context, original *projections.Run) ([]events.RunID, error) {
	byPlace := map[string]events.RunID{}
	err := v.Look(ctx, func(s *projections.State) {
		for _, run := range s.Projects[original.Project].Reruns(original.ID) {
			byPlace[string(key(nil).place(run.Cursor()))] = run.ID
		}
	})
	if err != nil {
		return nil, err
	}
	finished := 0
	err = v.History.read(ctx, func(db *pebble.DB) error {
		return descend(db, []key{rerunsKey(original.ID)}, nil, func(k key, id []byte) (bool, error) {
			byPlace[string(k[len(k)-placeBytes:])] = events.RunID(id)
			finished++
			return finished < events.MaxListItems, nil
		})
	})
	var ids []events.RunID
	for _, place := range slices.Sorted(maps.Keys(byPlace)) {
		ids = append(ids, byPlace[place])
	}
	return ids[max(0, len(ids)-events.MaxListItems):], err
}
