package archive

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/journal"
	"github.com/belfry/belfry/projections"
)

// The archive has each bundle of secrets as the servers do, encrypted, followed by its SHA-256. One that the servers
// have erased is removed from the archive too, so that a deleted secret is gone.

func (r *Archiver) mirrorSecrets(ctx context.Context) error {
	// The archive is listed first, so that a deposed leader cannot remove what its successor has just stored.
	if r.bundles == nil {
		stored, err := r.archive.store.list(ctx, secretsDir, "")
		if err != nil {
			return err
		}
		r.bundles = []string{}
		for _, o := range stored {
			if _, ok := journal.ParseBundle(o.name); ok {
				r.bundles = append(r.bundles, o.name)
			}
		}
	}
	live, err := r.Journal.Bundles().List(ctx)
	if err != nil {
		return err
	}
	names, whole := []string{}, true
	for _, b := range live {
		if !slices.Contains(r.bundles, b.Name()) {
			data, err := r.Journal.Bundles().Get(ctx, b)
			if errors.Is(err, journal.ErrNoBundle) { // It is being written or erased.
				whole = false
				continue
			}
			if err == nil {
				sum := sha256.Sum256(data)
				err = r.archive.store.put(ctx, secretsDir+"/"+b.Name(), slices.Concat(data, sum[:]), true)
			}
			if err != nil {
				return err
			}
		}
		names = append(names, b.Name())
	}
	for _, name := range r.bundles {
		switch {
		case slices.Contains(names, name):
		case !whole: // What replaces it may not be in the archive yet.
			names = append(names, name)
		default:
			if err := r.archive.store.remove(ctx, secretsDir+"/"+name); err != nil {
				return err
			}
		}
	}
	r.bundles = names
	return nil
}

// readBundle returns fs.ErrNotExist for one that has just been replaced.
func (a *Archive) readBundle(ctx context.Context, b journal.Bundle) ([]byte, error) {
	data, err := a.store.get(ctx, secretsDir+"/"+b.Name(), 0, 0)
	if err != nil {
		return nil, err
	}
	size := len(data) - sha256.Size
	if size < 0 || sha256.Sum256(data[:size]) != events.Hash(data[size:]) {
		return nil, fmt.Errorf("%s/%s of the archive fails its checksum; remove it to restore without the secrets of project %s", secretsDir, b.Name(), b.Project)
	}
	return data[:size], nil
}

// bundlesFor returns the secrets that a state names. Where its bundle has been replaced, the latest stands in,
// and those projects are listed as changed. Those with no bundle at all are listed as lost.
func (a *Archive) bundlesFor(ctx context.Context, state *projections.State) (bundles map[journal.Bundle][]byte, changed, lost []events.ProjectName, err error) {
	stored, err := a.store.list(ctx, secretsDir, "")
	if err != nil {
		return nil, nil, nil, err
	}
	bundles = map[journal.Bundle][]byte{}
	for name, p := range state.Projects {
		if p.Secrets.Bundle == "" {
			continue
		}
		wanted := journal.Bundle{Project: name, Revision: p.Secrets.Revision, ID: p.Secrets.Bundle}
		var best journal.Bundle
		for _, o := range stored {
			if b, _ := journal.ParseBundle(o.name); b == wanted || best != wanted && b.Project == name && b.Revision > best.Revision {
				best = b
			}
		}
		if best.ID == "" {
			lost = append(lost, name)
			continue
		}
		bundles[wanted], err = a.readBundle(ctx, best)
		if errors.Is(err, fs.ErrNotExist) {
			err = errors.New("a server is still writing to the archive; stop it, and try again")
		}
		if err != nil {
			return nil, nil, nil, err
		}
		if best != wanted {
			changed = append(changed, name)
		}
	}
	slices.Sort(changed)
	slices.Sort(lost)
	return bundles, changed, lost, nil
}
