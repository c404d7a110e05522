// Package archive keeps a continuous copy of the journal in a directory or an S3 bucket, and reads it back.
//
// The leader appends a log segment every few seconds. Logs are merged into larger segments, which also have snapshots and
// an index. The archive is one hash chain, and a server writes to it only while its own journal holds that chain's head.
package archive

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"path/filepath"
	"strings"
	"sync"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/journal"
)

// Format is the version of an archive's layout and of its segments.
const Format = 1

const (
	manifestName = "archive.json"
	segmentsDir  = "segments"
	secretsDir   = "secrets"
)

// manifest is written once, by the installation that begins the archive.
type manifest struct {
	Format int `json:"archive"`
	// Base is the commit after which the record starts. It is zero unless the journal had been trimmed by then.
	Base events.Head `json:"base"`
}

// store holds objects by name. Its errors match fs.ErrNotExist and fs.ErrExist where those apply.
type store interface {
	// put stores all of data or none. Unless replace is set, the name must be free.
	put(ctx context.Context, name string, data []byte, replace bool) error
	// get reads size bytes from offset, or the whole object if size is zero.
	get(ctx context.Context, name string, offset, size int64) ([]byte, error)
	// list returns a directory's objects whose names sort after a name, in order.
	list(ctx context.Context, dir, after string) ([]object, error)
	remove(ctx context.Context, name string) error
}

// object has a name within its directory.
type object struct {
	name string
	size int64
}

// Archive is safe for concurrent use.
type Archive struct {
	url   string
	store store
	// dir is set for an archive on a file system.
	dir   string
	cache cache

	mu     sync.Mutex
	listed *catalog
	// shared is the latest base of a live journal that was found in the archive.
	shared events.Head
}

const urlForms = "write file:///DIR or s3://BUCKET/PREFIX"

// Open checks the URL and finds the credentials for it. It does not reach the store.
func Open(location string, getenv func(string) string) (*Archive, error) {
	u, err := url.Parse(strings.TrimSpace(location))
	if err != nil {
		return nil, errors.New("--archive is not a URL; " + urlForms)
	}
	if u.User != nil {
		return nil, errors.New("--archive holds a password, which a list of processes would show; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY")
	}
	a := &Archive{url: strings.TrimRight(u.Scheme+"://"+u.Host+u.Path, "/")}
	switch {
	case u.Scheme == "file" && u.Host == "" && filepath.IsAbs(u.Path) && u.RawQuery == "" && u.Fragment == "":
		a.dir = filepath.Clean(u.Path)
		a.store = dirStore(a.dir)
	case u.Scheme == "s3" && u.Host != "" && u.Fragment == "":
		a.store, err = openBucket(u, getenv)
	default:
		err = errors.New("it is not an archive's URL; " + urlForms)
	}
	if err != nil {
		return nil, fmt.Errorf("--archive %.200s: %w", location, err)
	}
	return a, nil
}

// String is the archive's URL, without its options.
func (a *Archive) String() string { return a.url }

// Within reports whether the archive is in a directory of this machine.
func (a *Archive) Within(dir string) bool {
	relative, err := filepath.Rel(dir, a.dir)
	return a.dir != "" && err == nil && filepath.IsLocal(relative)
}

// Size adds up the segments.
func (a *Archive) Size(ctx context.Context) (bytes int64, err error) {
	objects, err := a.store.list(ctx, segmentsDir, "")
	for _, o := range objects {
		bytes += o.size
	}
	return bytes, err
}

var errNoArchive = errors.New("there is no archive there")

func (a *Archive) readManifest(ctx context.Context) (m manifest, err error) {
	text, err := a.store.get(ctx, manifestName, 0, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return m, errNoArchive
	}
	if err != nil {
		return m, err
	}
	err = events.Unmarshal(text, &m)
	switch {
	case m.Format > Format:
		return m, &journal.NewerFormatError{What: "archive", Found: m.Format, Known: Format}
	case err != nil || m.Format < 1:
		return m, errors.New("its " + manifestName + " is damaged, or is not Belfry's")
	}
	return m, nil
}

// begin claims an empty place. If another server has just done so, its manifest stands.
func (a *Archive) begin(ctx context.Context, base events.Head) error {
	text, err := events.Marshal(manifest{Format, base})
	if err == nil {
		err = a.store.put(ctx, manifestName, append(text, '\n'), false)
	}
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	return err
}

// ReadError is a failure to read the archive.
type ReadError struct {
	URL string
	Err error
}

// Lasting reports that trying again will not help.
func (e *ReadError) Lasting() bool { return journal.IsDamage(e.Err) || errors.Is(e.Err, errForeign) }

func (e *ReadError) Error() string {
	if damage, is := errors.AsType[*journal.DamageError](e.Err); is {
		return fmt.Sprintf("cannot read the archive %s at commit %d: %s", e.URL, damage.Seq, damage.Problem)
	}
	return fmt.Sprintf("cannot read the archive %s: %v", e.URL, e.Err)
}

func (e *ReadError) Unwrap() error { return e.Err }
