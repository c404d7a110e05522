package archive

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/journal"
	"github.com/belfry/belfry/internal/words"
	"github.com/belfry/belfry/projections/history"
)

// WindowBytes is how much of the journal a server keeps beside an archive, and how much a restore brings back.
const WindowBytes = 128 << 20

// Point is what a restore starts from.
type Point struct {
	// Latest says that no commit follows it, so the restored server can go on writing to the archive.
	Latest bool `json:"latest"`
	// ChangedSecrets are the projects whose secrets have the values that they were given later, and LostSecrets those whose secrets have none.
	ChangedSecrets []events.ProjectName `json:"changed_secrets,omitempty"`
	LostSecrets    []events.ProjectName `json:"lost_secrets,omitempty"`
	// Damage, if set, is why less of the history was restored than usual.
	Damage string `json:"damage,omitempty"`

	span    Span
	bundles map[journal.Bundle][]byte
}

// PointAt finds the last commit made by a time, or with none the archive's last, and checks that the state there can be read.
func (a *Archive) PointAt(ctx context.Context, at time.Time) (*Point, error) {
	p, err := a.pointAt(ctx, at)
	return p, a.withRemedy(ctx, err)
}

// withRemedy says how much a damaged archive can still restore.
func (a *Archive) withRemedy(ctx context.Context, err error) error {
	damage, damaged := errors.AsType[*journal.DamageError](err)
	if !damaged {
		return err
	}
	err = fmt.Errorf("the archive is damaged at commit %d, and nothing was restored: %s", damage.Seq, damage.Problem)
	if before, unread := a.Commit(ctx, max(damage.Seq, 2)-1); unread == nil && before.Seq < damage.Seq {
		err = fmt.Errorf("%w; to restore all before that, add --at %s", err, before.At.Format(time.RFC3339Nano))
	}
	return err
}

func (a *Archive) pointAt(ctx context.Context, at time.Time) (*Point, error) {
	whole, err := a.Whole(ctx)
	if err != nil && (at.IsZero() || !journal.IsDamage(err)) {
		return nil, err
	}
	p := &Point{Latest: true, span: whole}
	if !at.IsZero() {
		commit, err := a.LastBy(ctx, at, openEnded)
		if err != nil {
			return nil, err
		}
		if commit.Seq == 0 {
			return nil, fmt.Errorf("the archive %s has nothing from %s or before; give a later --at", a.url, words.Clock(at))
		}
		p.span.End, p.Latest = commit.Head, commit.Head == whole.End
	}
	p.span, err = p.span.Recent(ctx)
	if err != nil {
		return nil, err
	}
	state, from, err := history.Start(ctx, p.span)
	if err != nil {
		return nil, err
	}
	for commit, err := range history.Commits(ctx, p.span, from) {
		if err == nil {
			_, err = history.Fold(state, commit)
		}
		if err != nil {
			return nil, err
		}
	}
	p.bundles, p.ChangedSecrets, p.LostSecrets, err = a.bundlesFor(ctx, state)
	return p, err
}

// Save writes a backup with the state at the point and a window of the history before it, or with less if that is damaged.
func (p *Point) Save(ctx context.Context, path string) (journal.Manifest, error) {
	save := func(span Span) (journal.Manifest, error) {
		manifest, _, err := journal.SaveBackup(ctx, path, func(w io.Writer) error { return journal.WriteBackupOf(ctx, w, span, p.bundles) })
		return manifest, err
	}
	var manifest journal.Manifest
	var err error
	window := p.span
	window.Start, err = window.archive.snapshotBefore(ctx, window.End.Seq, WindowBytes)
	if err == nil {
		manifest, err = save(window)
	}
	if damage, damaged := errors.AsType[*journal.DamageError](err); damaged {
		p.Damage = damage.Problem
		manifest, err = save(p.span)
	}
	return manifest, p.span.archive.withRemedy(ctx, err)
}
