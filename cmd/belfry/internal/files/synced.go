package files

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"time"

	"github.com/belfry/belfry/events"
)

const (
	syncedDir    = ".belfry-sync"
	syncedFile   = syncedDir + "/state.json"
	syncedFormat = 1
)

// synced remembers each item's version from when its file and the server last agreed.
// That is what tells a local edit from one made on the server.
type synced struct {
	Format int `json:"format"`
	// Origin is the project that the versions are of.
	Origin   string                   `json:"origin"`
	Versions map[string]events.Digest `json:"versions"`
}

// readSynced starts afresh if the stored versions are of another project.
func readSynced(dir string, export events.Export) (synced, error) {
	origin := string(export.ProjectID) + " " + export.CreatedAt.UTC().Format(time.RFC3339Nano)
	stored, err := loadSynced(dir)
	if stored.Origin != origin {
		stored = synced{Format: syncedFormat, Origin: origin}
	}
	return stored, err
}

func loadSynced(dir string) (stored synced, err error) {
	path := filepath.Join(dir, syncedFile)
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return stored, nil
	}
	if err := cmp.Or(err, events.Unmarshal(data, &stored)); err != nil {
		return stored, fmt.Errorf("read %s: %w; delete it, which loses no definition", path, err)
	}
	if stored.Format > syncedFormat {
		return stored, fmt.Errorf("%s has format %d, and this belfry knows %d; upgrade belfry", path, stored.Format, syncedFormat)
	}
	return stored, nil
}

func (s synced) version(key events.ItemKey) events.Digest { return s.Versions[key.String()] }

// replace stores new versions, in a folder that git ignores.
func (s synced) replace(dir string, versions map[string]events.Digest) error {
	if maps.Equal(s.Versions, versions) {
		return nil
	}
	s.Versions = versions
	data, err := events.Marshal(s)
	if err != nil {
		return err
	}
	return writeFiles(dir, nil, []output{{path: syncedDir + "/.gitignore", data: []byte("*\n")}, {path: syncedFile, data: data}})
}

// stored is an item on the server, and how its file would read.
type stored struct {
	events.StoredItem
	asFile      events.Item
	fileVersion events.Digest
	// switchedVersion is, for a paused schedule, the version of asFile with the opposite value of enabled.
	switchedVersion events.Digest
	// renamedFrom is its name on the server, if the plan gives it another.
	renamedFrom events.ScheduleName
	// unrenamed is then the schedule under that name.
	unrenamed *stored
}

func indexExport(export events.Export, c *Checkout) (map[events.ItemKey]*stored, error) {
	all := make(map[events.ItemKey]*stored, len(export.Items))
	for _, item := range export.Items {
		// Names become paths, so they are checked again. Instants are not: this clock may be behind the server's.
		normal, err := item.Normalize(export.DefaultZone, export.CreatedAt.AddDate(1000, 0, 0))
		if err != nil || normal.Version() != item.Version {
			return nil, fmt.Errorf("this belfry cannot read all of the server's %q, and would lose part of it; use the server's version of belfry", item.Key())
		}
		item.Item = normal
		s := &stored{StoredItem: item, asFile: normal, fileVersion: item.Version}
		if item.Script != nil {
			f := File{Path: pathFor(item.Key()), kind: events.ItemScript, data: []byte(item.Script.Source)}
			_, _ = f.decode("", c.vars)
			s.asFile, s.fileVersion = f.Item, f.Item.Version()
		}
		if item.Paused != nil && !item.Spent {
			s.separatePause(c.Files[item.Key()])
		}
		all[item.Key()] = s
	}
	return all, nil
}

// separatePause keeps a pause out of the schedule's file, which may be nil. Written there
// as enabled: false, it would switch the schedule off again at the first push after a resume.
func (s *stored) separatePause(f *File) {
	enabled := s.Paused.Source == events.PausedByEvent || s.Paused.Reason != ""
	if f != nil {
		enabled = *f.Item.Schedule.Enabled
	}
	s.asFile = withEnabled(s.Item, enabled)
	s.fileVersion, s.switchedVersion = s.asFile.Version(), withEnabled(s.Item, !enabled).Version()
}

func withEnabled(schedule events.Item, enabled bool) events.Item {
	draft := *schedule.Schedule
	draft.Enabled = &enabled
	return events.Item{Schedule: &draft}
}

// unchangedSince reports whether the server's copy still has a version, apart from a pause.
func (s *stored) unchangedSince(version events.Digest) bool {
	return version != "" && (version == s.fileVersion || version == s.switchedVersion)
}

// editedSince reports whether the server's copy is known to have changed since the last pull or push.
func (s *stored) editedSince(base synced) bool {
	s = cmp.Or(s.unrenamed, s)
	version := base.version(s.Key())
	return version != "" && !s.unchangedSince(version)
}

// effect is what the server would hold after saving a file's item. Saving can neither
// arm a once that has fired nor withdraw a publication.
func (s *stored) effect(local events.Item) events.Item {
	switch {
	case s.Spent && !*s.Schedule.Enabled && local.Schedule.Trigger == s.Schedule.Trigger:
		local = withEnabled(local, false)
	case s.Endpoint != nil && s.Endpoint.Published:
		local.Endpoint = &events.EndpointItem{EndpointSpec: local.Endpoint.EndpointSpec, Published: true}
	}
	return local
}

// agreesWith reports whether pushing the file would change nothing.
func (s *stored) agreesWith(f *File) bool {
	return f.version == s.fileVersion || s.effect(f.Item).Version() == s.fileVersion
}
