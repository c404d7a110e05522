package files

import (
	"maps"
	"os"
	"slices"
	"time"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/internal/userfile"
)

// PullOptions allow a pull to destroy local work.
type PullOptions struct {
	// Force overwrites files that were edited here.
	Force bool
	// Prune removes the files of items that were deleted on the server; with Force, every file that the server lacks.
	Prune    bool
	Vars     userfile.Vars
	Progress Progress
}

// PullReport lists files by what a pull did with them.
type PullReport struct {
	Written   []string `json:"written"`
	Removed   []string `json:"removed"`
	Unchanged int      `json:"unchanged"`
	// Kept were edited or added here, and have not changed on the server.
	Kept []string `json:"kept"`
	// Orphaned were deleted on the server, and left here.
	Orphaned []string `json:"orphaned"`
	// Conflicts differ from the server, and were left alone because both may hold edits.
	Conflicts []string `json:"conflicts"`
}

// Pull makes a directory mirror an export, as far as it can without losing a local edit.
// A file that already says the same is not touched, however it is laid out.
func Pull(dir string, export events.Export, now time.Time, options PullOptions) (PullReport, error) {
	report := PullReport{Written: []string{}, Removed: []string{}, Kept: []string{}, Orphaned: []string{}, Conflicts: []string{}}
	c, err := readOrEmpty(dir, export.DefaultZone, now, options.Vars, options.Progress)
	if err != nil {
		return report, err
	}
	remote, err := indexExport(export, c)
	if err != nil {
		return report, err
	}
	base, err := readSynced(dir, export)
	if err != nil {
		return report, err
	}
	if len(c.Faults) > 0 && !options.Force {
		return report, c.Faults
	}
	versions := map[string]events.Digest{}
	outputs := schemaOutputs()
	for _, key := range slices.SortedFunc(maps.Keys(remote), events.ItemKey.Compare) {
		s, f, was := remote[key], c.fileFor(key), base.version(key)
		switch {
		case f != nil && (f.version == s.fileVersion || f.usesVars && f.fault == nil && s.agreesWith(f)):
			report.Unchanged++
			was = s.fileVersion
		// Rewriting a file would put one server's values in place of its variables.
		case f == nil || options.Force || !f.usesVars && (f.version == was || s.agreesWith(f)):
			out := outputFor(s.Item, f)
			if s.Schedule != nil {
				out.item = s.asFile
			}
			outputs, report.Written = append(outputs, out), append(report.Written, c.shown(out.path))
			was = s.fileVersion
		case s.unchangedSince(was):
			report.Kept = append(report.Kept, c.shown(f.Path))
		default:
			report.Conflicts = append(report.Conflicts, c.shown(f.Path))
		}
		if was != "" {
			versions[key.String()] = was
		}
	}
	for _, key := range c.Keys() {
		path, was := c.shown(c.Files[key].Path), base.version(key)
		switch {
		case remote[key] != nil:
		case options.Prune && (options.Force || c.Files[key].version == was):
			if err := os.Remove(path); err != nil {
				return report, err
			}
			report.Removed = append(report.Removed, path)
		case was == "":
			report.Kept = append(report.Kept, path)
		case c.Files[key].version == was:
			report.Orphaned, versions[key.String()] = append(report.Orphaned, path), was
		default:
			report.Conflicts, versions[key.String()] = append(report.Conflicts, path), was
		}
	}
	if err := writeFiles(dir, options.Progress, outputs); err != nil {
		return report, err
	}
	return report, base.replace(dir, versions)
}
