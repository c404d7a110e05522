package files

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/belfry/belfry/engine/decide"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/internal/userfile"
)

// MaxFiles bounds a checkout.
const MaxFiles = 1_000_000

// Progress is told how many files are done. It may be nil, and is called from several goroutines.
type Progress func(done, total int)

// Checkout is a directory of project files as it was read.
type Checkout struct {
	Dir   string
	Files map[events.ItemKey]*File
	// Faults are in the order of their files, which are not in Files.
	Faults   Faults
	Warnings Faults

	broken map[string]*File
	vars   userfile.Vars
}

// File is one item's file.
type File struct {
	Path string // relative to the checkout, with slashes
	Item events.Item

	kind        events.ItemKind
	version     events.Digest
	data        []byte
	fault       *userfile.Error
	usesVars    bool
	renamedFrom events.ScheduleName
}

// Read reads and checks each file by itself. A cron with no zone gets defaultZone.
// Links that lead out of the directory are refused, so a push cannot be made to upload other files.
func Read(dir, defaultZone string, now time.Time, vars userfile.Vars, progress Progress) (*Checkout, error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, fmt.Errorf("read the project's directory: %w", err)
	}
	defer root.Close()
	c := &Checkout{Dir: dir, Files: map[events.ItemKey]*File{}, broken: map[string]*File{}, vars: vars}
	files, err := c.list(root.FS())
	if err != nil {
		return nil, fmt.Errorf("list %s: %w", dir, err)
	}
	_ = inParallel(files, progress, func(f *File) error {
		f.fault = c.load(root, f, defaultZone, now)
		return nil
	})
	for _, f := range files {
		if other := c.Files[f.Item.Key()]; f.fault == nil && other != nil {
			f.fault = &userfile.Error{File: c.shown(f.Path), Message: fmt.Sprintf("%s is also in %s; keep one of the two", f.Item.Key(), c.shown(other.Path))}
		}
		if f.fault != nil {
			c.Faults, c.broken[brokenKey(f.kind, f.Path)] = append(c.Faults, f.fault), f
		} else {
			c.Files[f.Item.Key()] = f
		}
	}
	return c, nil
}

// brokenKey is the same for the paths at which one item's file could be.
func brokenKey(kind events.ItemKind, relative string) string {
	if kind != events.ItemScript {
		relative, _ = cutFormat(relative)
	}
	if kind == events.ItemSchedule {
		return string(kind) + " " + strings.ToLower(path.Base(relative))
	}
	return relative
}

func (c *Checkout) shown(relative string) string { return filepath.Join(c.Dir, relative) }

func (c *Checkout) list(dir fs.FS) (files []*File, _ error) {
	top, err := fs.ReadDir(dir, ".")
	if err != nil {
		return nil, err
	}
	for _, entry := range top {
		kind, known := c.kindAtTop(entry)
		if !known {
			continue
		}
		err := fs.WalkDir(dir, entry.Name(), func(relative string, entry fs.DirEntry, err error) error {
			switch {
			case err != nil:
				return err
			case entry.IsDir() && entry.Name()[0] == '.':
				return fs.SkipDir
			case entry.IsDir() || ignored(kind, relative):
			case len(files) == MaxFiles:
				return fmt.Errorf("it has more than the limit of %d files; split the project", MaxFiles)
			default:
				files = append(files, &File{Path: relative, kind: kind})
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	return files, nil
}

// kindAtTop leaves the rest of a repository alone, but warns of a name that is nearly one of ours.
func (c *Checkout) kindAtTop(entry fs.DirEntry) (events.ItemKind, bool) {
	name, isDocument := cutFormat(strings.ToLower(entry.Name()))
	for _, kind := range events.ItemKinds {
		if isDocument != (kind == events.ItemSettings) {
			continue
		}
		if name == folder(kind) {
			return kind, true
		}
		if len(name) <= len(folder(kind))+1 && userfile.Nearest(name, []string{folder(kind)}) != "" {
			c.Warnings = append(c.Warnings, &userfile.Error{File: c.shown(entry.Name()), Message: fmt.Sprintf("is not read; did you mean %q?", folder(kind))})
		}
	}
	return "", false
}

func (c *Checkout) load(root *os.Root, f *File, defaultZone string, now time.Time) *userfile.Error {
	var err error
	f.data, err = readRegular(root, f.Path)
	if err != nil {
		return &userfile.Error{File: c.shown(f.Path), Message: err.Error()}
	}
	_, err = f.decode(c.shown(f.Path), c.vars)
	if err == nil {
		f.Item, err = f.Item.Normalize(defaultZone, now)
	}
	if err == nil && f.Item.Workflow != nil {
		err = decide.CheckExpressions(f.Item.Workflow.WorkflowSpec)
	}
	if err == nil && f.Item.Schedule != nil {
		err = decide.CheckTrigger(f.Item.Schedule.Trigger)
	}
	if err != nil {
		return c.place(f, err)
	}
	f.version = f.Item.Version()
	return nil
}

func readRegular(root *os.Root, relative string) ([]byte, error) {
	// Without O_NONBLOCK, opening a named pipe would wait for a writer.
	file, err := root.OpenFile(relative, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, cmp.Or(errors.Unwrap(err), err)
	}
	defer file.Close()
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		return nil, cmp.Or(err, errors.New("is not a regular file; move it away"))
	}
	return userfile.ReadAll(file)
}

// place gives an error about an item its file and line. It parses again, because keeping
// every file's tree would take far more memory than the files do.
func (c *Checkout) place(f *File, err error) *userfile.Error {
	if fault, placed := errors.AsType[*userfile.Error](err); placed {
		return fault
	}
	fault := &userfile.Error{File: c.shown(f.Path), Message: err.Error()}
	if problem, ok := errors.AsType[*events.Problem](err); ok {
		fault.Field, fault.Message = problem.Field, strings.TrimPrefix(problem.Error(), problem.Field+": ")
		again := File{Path: f.Path, kind: f.kind, data: f.data}
		if parsed, _ := again.decode(fault.File, c.vars); parsed != nil {
			fault.Line = parsed.Line(problem.Field)
		}
	}
	return fault
}

// Keys are those of Files, in the order of saving.
func (c *Checkout) Keys() []events.ItemKey {
	return slices.SortedFunc(maps.Keys(c.Files), events.ItemKey.Compare)
}

func inParallel[T any](items []T, progress Progress, do func(T) error) error {
	var group errgroup.Group
	var taken, done atomic.Int64
	for range runtime.GOMAXPROCS(0) {
		group.Go(func() error {
			for i := taken.Add(1) - 1; i < int64(len(items)); i = taken.Add(1) - 1 {
				if err := do(items[i]); err != nil {
					return err
				}
				if progress != nil {
					progress(int(done.Add(1)), len(items))
				}
			}
			return nil
		})
	}
	return group.Wait()
}
