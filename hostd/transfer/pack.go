package transfer

import (
	"archive/zip"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"unicode/utf8"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/hostproto"
)

// BadFilesError says what is wrong with the files that work left. It follows the directory's name in a sentence.
type BadFilesError struct{ text string }

func (e *BadFilesError) Error() string { return e.text }

func badFiles(format string, args ...any) error { return &BadFilesError{fmt.Sprintf(format, args...)} }

func unreadable(name string, err error) error {
	return badFiles("has %.200q, which cannot be read: %v", name, cmp.Or(errors.Unwrap(err), err))
}

// source is a directory that one process filled.
type source struct {
	root *os.Root
	// owner is the user that the process ran as.
	owner uint32
}

type entry struct {
	*source
	name string
	info fs.FileInfo
	link string
}

// listing is all that is to be packed, each directory before its contents.
type listing struct {
	entries []entry
	isDir   map[string]bool
	bytes   int64
}

// Store packs the directories into one archive of at most room bytes of files, and returns once the servers have it.
// The parent of each directory belongs to the user that filled it.
func (c *Client) Store(ctx context.Context, id events.DispatchID, dirs []string, room int64) (events.Files, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	return pack(dirs, room, hostproto.NewArchiveWriter(id, func(chunk []byte, earlier []uint64) <-chan hostproto.StoredChunk {
		finish := c.storeChunk(ctx, id, chunk, earlier)
		stored := make(chan hostproto.StoredChunk, 1)
		go func() {
			got, err := finish()
			stored <- hostproto.StoredChunk{Seq: got.Seq, Err: err}
		}()
		return stored
	}))
}

func pack(dirs []string, room int64, archive *hostproto.ArchiveWriter) (events.Files, error) {
	all := listing{isDir: map[string]bool{}}
	for _, dir := range dirs {
		from, err := openSource(dir)
		if err != nil {
			return events.Files{}, err
		}
		defer from.root.Close()
		if err := all.add(from, "."); err != nil {
			return events.Files{}, err
		}
	}
	if all.bytes > room {
		return events.Files{}, badFiles("has %d bytes, and this run has room for %d more of its 1 GiB; keep larger data on one host with same_host_as", all.bytes, room)
	}
	for _, e := range all.entries {
		if err := e.write(archive); err != nil {
			return events.Files{}, err
		}
	}
	return archive.Close()
}

func openSource(dir string) (*source, error) {
	parent, err := os.OpenRoot(filepath.Dir(dir))
	if err != nil {
		return nil, unreadable(".", err)
	}
	defer parent.Close()
	parentInfo, err := parent.Stat(".")
	if err != nil {
		return nil, unreadable(".", err)
	}
	if info, err := parent.Lstat(filepath.Base(dir)); err != nil || !info.IsDir() {
		return nil, badFiles("is no longer a directory")
	}
	root, err := parent.OpenRoot(filepath.Base(dir) + "/.")
	if err != nil {
		return nil, unreadable(".", err)
	}
	return &source{root, parentInfo.Sys().(*syscall.Stat_t).Uid}, nil
}

// open does not wait, should the name have become a pipe.
func (s *source) open(name string) (*os.File, error) {
	return s.root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
}

func (l *listing) add(from *source, dir string) error {
	f, err := from.open(dir)
	if err != nil {
		return unreadable(dir, err)
	}
	names, err := f.Readdirnames(hostproto.MaxFiles + 1)
	f.Close()
	if err != nil && !errors.Is(err, io.EOF) {
		return unreadable(dir, err)
	}
	slices.Sort(names)
	for _, name := range names {
		e, err := from.inspect(path.Join(dir, name))
		if err != nil {
			return err
		}
		wasDir, taken := l.isDir[e.name]
		switch {
		case taken && (!wasDir || !e.info.IsDir()):
			return badFiles("has %.200q from two members of the crew; put $BELFRY_MEMBER in the name", e.name)
		case len(l.entries) == hostproto.MaxFiles && !taken:
			return badFiles("has over %d files and directories; put them in one file, such as a tar archive", hostproto.MaxFiles)
		case !taken:
			l.entries, l.isDir[e.name] = append(l.entries, e), e.info.IsDir()
		}
		if !e.info.IsDir() {
			l.bytes += e.info.Size()
		} else if err := l.add(from, e.name); err != nil {
			return err
		}
	}
	return nil
}

func (s *source) inspect(name string) (e entry, err error) {
	if len(name) > hostproto.MaxFilePathBytes || !utf8.ValidString(name) {
		return e, badFiles("has %.200q, whose path is not UTF-8 of at most %d bytes", name, hostproto.MaxFilePathBytes)
	}
	e = entry{source: s, name: name}
	e.info, err = s.root.Lstat(name)
	if err == nil && e.info.Mode().Type() == fs.ModeSymlink {
		e.link, err = s.root.Readlink(name)
	}
	switch {
	case err != nil:
		return e, unreadable(name, err)
	case e.link != "" && !staysInside(name, e.link):
		return e, badFiles("has %.200q, a link to %.200q; a link must be relative and stay in the directory, so copy the file instead", name, e.link)
	case e.link != "" || e.info.IsDir():
		return e, nil
	}
	return e, s.checkFile(name, e.info)
}

// checkFile keeps the daemon from reading for a process what that could only link to or move.
func (s *source) checkFile(name string, info fs.FileInfo) error {
	if !info.Mode().IsRegular() {
		return badFiles("has %.200q, which is not a plain file, a directory or a link", name)
	}
	if stat := info.Sys().(*syscall.Stat_t); stat.Uid != s.owner && (stat.Nlink > 1 || int(s.owner) != os.Geteuid()) {
		return badFiles("has %.200q, which is another user's file; copy it instead", name)
	}
	return nil
}

// staysInside reports whether a link leads to a place in its tree, whatever other links that passes, if they all pass
// this test. That is why ".." may come only at the start of the target, where it climbs real directories.
func staysInside(name, target string) bool {
	depth, descended := strings.Count(name, "/"), false
	for part := range strings.SplitSeq(target, "/") {
		switch {
		case part == "" || part == ".":
		case part != "..":
			descended = true
		case descended || depth == 0:
			return false
		default:
			depth--
		}
	}
	return !path.IsAbs(target)
}

func (e entry) write(archive *hostproto.ArchiveWriter) error {
	header := &zip.FileHeader{Name: e.name, Modified: e.info.ModTime().UTC()}
	header.SetMode(e.info.Mode() & (fs.ModeType | fs.ModePerm))
	if e.info.IsDir() {
		header.Name += "/"
	}
	if !e.info.Mode().IsRegular() {
		_, err := archive.Add(header, strings.NewReader(e.link))
		return err
	}
	f, err := e.open(e.name)
	if err != nil {
		return unreadable(e.name, err)
	}
	defer f.Close()
	// A process that the work left behind may have put something else there since it was listed.
	changed := badFiles("has %.200q, which changed while it was read; wait for whatever writes it", e.name)
	if !e.matches(f) {
		return changed
	}
	size, err := archive.Add(header, io.LimitReader(f, e.info.Size()))
	if err == nil && (size != e.info.Size() || !e.matches(f)) {
		return changed
	}
	return err
}

func (e entry) matches(f *os.File) bool {
	now, err := f.Stat()
	return err == nil && os.SameFile(now, e.info) && e.checkFile(e.name, now) == nil && now.Size() == e.info.Size() && now.ModTime().Equal(e.info.ModTime())
}
