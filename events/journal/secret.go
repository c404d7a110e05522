package journal

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/internal/timing"
)

const (
	// BundlePrefix starts the name of each bundle's stream.
	BundlePrefix  = "BELFRY_SECRETS_"
	bundleSubject = "belfry.secrets."
)

// ErrNoBundle means that a bundle was erased or lost, or is still being written.
var ErrNoBundle = errors.New("the bundle of secrets is not in the store")

// Bundle names one version of a project's encrypted secrets.
type Bundle struct {
	Project  events.ProjectName
	Revision uint64
	ID       events.BundleID
}

// Name is that of the bundle's stream.
func (b Bundle) Name() string {
	return fmt.Sprintf("%s%d_%s_%s", BundlePrefix, b.Revision, b.ID, b.Project)
}

// ParseBundle reads a bundle's Name.
func ParseBundle(stream string) (Bundle, bool) {
	rest, found := strings.CutPrefix(stream, BundlePrefix)
	number, rest, _ := strings.Cut(rest, "_")
	id, project, _ := strings.Cut(rest, "_")
	revision, err := strconv.ParseUint(number, 10, 64)
	return Bundle{events.ProjectName(project), revision, events.BundleID(id)}, found && err == nil
}

// Bundles keeps each bundle as the only message of a stream of its own. NATS can overwrite a message in a stream's
// blocks, but not its copy in the Raft log; deleting the stream removes both from every replica.
type Bundles struct{ beside stream }

// Bundles are in the same JetStream as the journal.
func (j *Journal) Bundles() Bundles { return Bundles{j.stream} }

// Put returns once the bundle is durable. It may be repeated.
func (all Bundles) Put(ctx context.Context, b Bundle, data []byte) error {
	s, subject := all.beside.sibling(b.Name()), bundleSubject+string(b.ID)
	if err := s.ensure(ctx, jetstream.StreamConfig{Description: "A Belfry project's secrets, encrypted", Subjects: []string{subject}}); err != nil {
		return err
	}
	err := s.manage(ctx, func(ctx context.Context, _ jetstream.Stream) error {
		_, err := s.js.Publish(ctx, subject, data, jetstream.WithExpectLastSequence(0), jetstream.WithRetryAttempts(0))
		return err
	})
	if hasCode(err, jetstream.JSErrCodeStreamWrongLastSequence) {
		if found, unread := all.Get(ctx, b); unread != nil || bytes.Equal(found, data) {
			return unread
		}
	}
	return asNoBundle(err)
}

func asNoBundle(err error) error {
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return ErrNoBundle
	}
	return err
}

// Get reads a bundle.
func (all Bundles) Get(ctx context.Context, b Bundle) (data []byte, err error) {
	err = all.beside.sibling(b.Name()).manage(ctx, func(ctx context.Context, handle jetstream.Stream) error {
		if handle.CachedInfo().State.Msgs == 0 {
			return ErrNoBundle
		}
		m, err := handle.GetMsg(ctx, 1)
		if errors.Is(err, jetstream.ErrMsgNotFound) {
			return errNotCurrent
		}
		if err == nil {
			data = m.Data
		}
		return err
	})
	return data, asNoBundle(err)
}

// GetKnown is Get for a bundle that is known to have been stored. In a cluster, a replaced leader may say that it is
// not there, so that answer is believed only if it lasts, or once the bundle is no longer wanted.
func (all Bundles) GetKnown(ctx context.Context, b Bundle, wanted func() bool) ([]byte, error) {
	for began := time.Now(); ; {
		data, err := all.Get(ctx, b)
		if !errors.Is(err, ErrNoBundle) || all.beside.replicas <= 1 || !wanted() || time.Since(began) > lossWindow {
			return data, err
		}
		if !timing.Sleep(ctx, retryPause) {
			return nil, context.Cause(ctx)
		}
	}
}

// List names the stored bundles of all projects.
func (all Bundles) List(ctx context.Context) (found []Bundle, err error) {
	err = retry(ctx, func(ctx context.Context) error {
		found = nil
		names := all.beside.js.StreamNames(ctx, jetstream.WithStreamListSubject(bundleSubject+"*"))
		for name := range names.Name() {
			if b, ok := ParseBundle(name); ok {
				found = append(found, b)
			}
		}
		return names.Err()
	})
	return found, err
}

// Erase removes a bundle's files. A replica that is down removes its own when it returns.
func (all Bundles) Erase(ctx context.Context, b Bundle) error {
	err := retry(ctx, func(ctx context.Context) error { return all.beside.js.DeleteStream(ctx, b.Name()) })
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return nil
	}
	return err
}

// readInto adds the stored bundles to those that it has.
func (all Bundles) readInto(ctx context.Context, read map[Bundle][]byte) error {
	stored, err := all.List(ctx)
	if err != nil {
		return err
	}
	for _, b := range stored {
		if read[b] != nil {
			continue
		}
		data, err := all.Get(ctx, b)
		if err == nil {
			read[b] = data
		} else if !errors.Is(err, ErrNoBundle) {
			return err
		}
	}
	return nil
}

// around reads the bundles just before and just after the end of the messages is fixed, which is before the first is yielded.
// So it has those that the journal names at that end, though they may be replaced while the journal is copied.
func (all Bundles) around(ctx context.Context, messages Messages, read map[Bundle][]byte) Messages {
	return func(yield func([]byte, error) bool) {
		if err := all.readInto(ctx, read); err != nil {
			yield(nil, err)
			return
		}
		first := true
		for raw, err := range messages {
			if first && err == nil {
				first, err = false, all.readInto(ctx, read)
			}
			if !yield(raw, err) {
				return
			}
		}
	}
}

// eachBundle reads the backup's bundles, which checks their checksums.
func (b *Backup) eachBundle(use func(Bundle, []byte) error) error {
	for _, file := range b.zipFile.File {
		bundle, ok := ParseBundle(strings.TrimPrefix(file.Name, bundleEntries))
		if !ok {
			continue
		}
		data, err := fs.ReadFile(b.zipFile, file.Name)
		if err == nil {
			err = use(bundle, data)
		}
		if err != nil {
			return fmt.Errorf("the secrets of project %s: %w", bundle.Project, err)
		}
	}
	return nil
}
