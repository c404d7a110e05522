package runner

import (
	"context"
	"path/filepath"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/trigger"
)

const eventFile, bodyFile = "event.json", "event-body"

func bodyIn(dir string) string {
	return filepath.Join(dir, string(events.BodyStep), events.BodyFileName)
}

// writeEvent gives a process the event that started its run: $BELFRY_EVENT_FILE describes it, and $BELFRY_EVENT_BODY_FILE has the raw body.
func writeEvent(_ context.Context, l *launch) error {
	event, user := l.job.Work.Event, l.task.Account.Credential
	if event == nil {
		return nil
	}
	described, err := events.Marshal(event.WithoutBody())
	if err != nil {
		return err
	}
	l.variables["BELFRY_EVENT_FILE"] = l.files.root() + eventFile
	switch {
	case event.BodyFile != nil:
		l.variables["BELFRY_EVENT_BODY_FILE"] = bodyIn(l.files.filesIn())
	case event.Kind != trigger.After:
		l.variables["BELFRY_EVENT_BODY_FILE"] = l.files.root() + bodyFile
		if err := l.files.write(bodyFile, string(event.Body), 0o600, user); err != nil {
			return err
		}
	}
	return l.files.write(eventFile, string(described), 0o600, user)
}
