package catalogue

import (
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/internal/fsutil"
)

// ErrSlowDirectory says that it is not yet known whether a directory is on offer.
var ErrSlowDirectory error = events.Problemf(events.Invalid, "dir", "its file system does not answer").Try("check the mount")

// Directory is AwaitDirectory for a caller that cannot wait.
func (c *Catalogue) Directory(dir string) (string, error) {
	type finding struct {
		real string
		err  error
	}
	found, answered := fsutil.Promptly(dir, func() (f finding) {
		f.real, f.err = c.AwaitDirectory(dir)
		return f
	})
	if !answered {
		return "", ErrSlowDirectory
	}
	return found.real, found.err
}

// AwaitDirectory resolves dir's links, provided that it then is exactly one of the directories on offer.
func (c *Catalogue) AwaitDirectory(dir string) (string, error) {
	real, err := realDirectory(dir)
	listed := slices.Contains(c.Directories, dir)
	leadsThere := func(offered string) bool { return offered == real || leadsTo(offered) == real }
	if err == nil && (listed || slices.ContainsFunc(c.Directories, leadsThere)) {
		return real, nil
	} else if listed {
		return "", events.Problemf(events.Invalid, "dir", "cannot be used: %v", err).Try("create or mount it")
	}
	return "", events.Problemf(events.Invalid, "dir", "host %s does not offer %.200q", c.ID, dir).Try("add it under directories in the host's file")
}

func realDirectory(dir string) (string, error) {
	info, err := os.Stat(dir)
	if err != nil {
		return "", err
	} else if !info.IsDir() {
		return "", &os.PathError{Op: "stat", Path: dir, Err: syscall.ENOTDIR}
	}
	return filepath.EvalSymlinks(dir)
}

// leadsTo is empty for a directory that is missing or does not answer.
func leadsTo(dir string) string {
	real, _ := fsutil.Promptly(dir, func() string {
		real, _ := realDirectory(dir)
		return real
	})
	return real
}

// withTargets adds to directories what their links lead to.
func withTargets(directories []string) []string {
	all := slices.Clone(directories)
	for _, dir := range directories {
		if real := leadsTo(dir); real != "" && !slices.Contains(all, real) && len(all) < events.MaxOfferItems {
			all = append(all, real)
		}
	}
	return all
}
