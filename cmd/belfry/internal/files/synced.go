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

func readSynced(dir string, export events.Export) (synced, error) {
	fresh := synced{syncedFormat, string(export.ProjectID) + " " + export.CreatedAt.UTC().Format(time.RFC3339Nano), map[string]events.Digest{}}
	path := filepath.Join(dir, syncedFile)
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return fresh, nil
	}
	var stored synced
	if err = cmp.Or(err, events.Unmarshal(data, &stored)); err != nil {
		return fresh, fmt.Errorf("read %s: %w; delete it, which loses no definition", path, err)
	}
	if stored.Format > syncedFormat {
		return fresh, fmt.Errorf("%s has format %d, and this belfry knows %d; upgrade belfry", path, stored.Format, syncedFormat)
	}
	if stored.Origin != fresh.Origin {
		return fresh, nil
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
}

func indexExport(export events.Export) (map[events.ItemKey]*stored, error) {
	all := make(map[events.ItemKey]*stored, len(export.Items))
	for _, item := range export.Items {
		// Names become paths, so they are checked again. Instants are not: this clock may be behind the server's.
		normal, err := item.Normalize(export.DefaultZone, export.CreatedAt.AddDate(1000, 0, 0))
		if err != nil || normal.Version() != item.Version {
			return nil, fmt.Errorf("this belfry cannot read all of the server's %q, and would lose part of it; use the server's version of belfry", item.Key())
		}
		item.Item = normal
		s := &stored{item, normal, item.Version}
		if item.Script != nil {
			s.asFile, _, _ = decodeItem(events.ItemScript, pathFor(item.Key()), "", []byte(item.Script.Source))
			s.fileVersion = s.asFile.Version()
		}
		all[item.Key()] = s
	}
	return all, nil
}

// effect is what the server would hold after saving a file's item. Saving can neither
// arm a once that has fired nor withdraw a publication.
func (s *stored) effect(local events.Item) events.Item {
	switch {
	case s.Spent && !*s.Schedule.Enabled && local.Schedule.Trigger == s.Schedule.Trigger:
		local.Schedule = new(*local.Schedule)
		local.Schedule.Enabled = s.Schedule.Enabled
	case s.Endpoint != nil && s.Endpoint.Published:
		local.Endpoint = &events.EndpointItem{EndpointSpec: local.Endpoint.EndpointSpec, Published: true}
	}
	return local
}

// agreesWith reports whether pushing the file would change nothing.
func (s *stored) agreesWith(f *File) bool {
	return f.version == s.fileVersion || s.effect(f.Item).Version() == s.fileVersion
}
