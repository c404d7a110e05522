package journal

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/belfry/belfry/events"
)

// The base snapshot stands in for trimmed commits, so it is replicated as they were. Each is
// named by its commit and the latest counts, so a slow trim cannot undo a later one.
const baseBucket = "BELFRY_BASE"

// BaseStream is the name of the stream that holds the base snapshot.
const BaseStream = "OBJ_" + baseBucket

func baseName(head events.Head) string { return fmt.Sprintf("%020d", head.Seq) }

// bases lists the stored base snapshots, oldest first.
func (j *Journal) bases(ctx context.Context) (bucket jetstream.ObjectStore, names []string, err error) {
	var objects []*jetstream.ObjectInfo
	err = retry(ctx, func(ctx context.Context) (err error) {
		bucket, err = j.stream.js.ObjectStore(ctx, baseBucket)
		if err == nil {
			objects, err = bucket.List(ctx)
		}
		return err
	})
	if errors.Is(err, jetstream.ErrBucketNotFound) || errors.Is(err, jetstream.ErrNoObjectsFound) {
		err = ErrNoSnapshot
	}
	for _, object := range objects {
		names = append(names, object.Name)
	}
	slices.Sort(names)
	return bucket, names, err
}

// Base opens the snapshot that a trimmed journal starts from. It returns ErrNoSnapshot if the journal is whole.
func (j *Journal) Base(ctx context.Context) (*Snapshot, error) {
	bucket, names, err := j.bases(ctx)
	if err != nil {
		return nil, err
	}
	return openBase(ctx, bucket, names[len(names)-1])
}

func openBase(ctx context.Context, bucket jetstream.ObjectStore, name string) (*Snapshot, error) {
	object, err := bucket.Get(ctx, name)
	if err != nil {
		return nil, fmt.Errorf("open the journal's base snapshot: %w", err)
	}
	return OpenSnapshot(object)
}

func (j *Journal) putBase(ctx context.Context, snapshot *Snapshot) (bucket jetstream.ObjectStore, err error) {
	err = retry(ctx, func(ctx context.Context) (err error) {
		bucket, err = j.stream.js.ObjectStore(ctx, baseBucket)
		if errors.Is(err, jetstream.ErrBucketNotFound) {
			bucket, err = j.stream.js.CreateObjectStore(ctx, jetstream.ObjectStoreConfig{
				Bucket: baseBucket, Description: "The state that Belfry's trimmed journal starts from", Replicas: j.stream.replicas,
			})
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	r, w := io.Pipe()
	defer r.Close()
	go func() { w.CloseWithError(snapshot.Copy(w)) }()
	_, err = bucket.Put(ctx, jetstream.ObjectMeta{Name: baseName(snapshot.Head)}, r)
	return bucket, err
}

// Trim makes snapshot the journal's base and drops the commits that it covers, all but the last.
// It drops nothing until the stored copy has been read back and verify has accepted it.
func (j *Journal) Trim(ctx context.Context, snapshot *Snapshot, verify func(*Snapshot) error) error {
	if err := j.Holds(ctx, snapshot.Head); err != nil {
		return fmt.Errorf("the snapshot does not fit the journal: %w", err)
	}
	name := baseName(snapshot.Head)
	_, older, err := j.bases(ctx)
	if err != nil && !errors.Is(err, ErrNoSnapshot) {
		return err
	}
	if len(older) > 0 && older[len(older)-1] >= name {
		return fmt.Errorf("the journal already has a base at or past commit %d", snapshot.Head.Seq)
	}
	bucket, err := j.putBase(ctx, snapshot)
	if err != nil {
		return fmt.Errorf("store the base snapshot: %w", err)
	}
	stored, err := openBase(ctx, bucket, name)
	if err == nil {
		err = errors.Join(verify(stored), stored.Close())
	}
	if err != nil {
		return errors.Join(fmt.Errorf("verify the base snapshot: %w", err), bucket.Delete(context.WithoutCancel(ctx), name))
	}
	err = j.stream.purge(ctx, snapshot.Head.Seq)
	for _, name := range older {
		err = errors.Join(err, bucket.Delete(ctx, name))
	}
	return err
}
