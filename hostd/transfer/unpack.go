package transfer

import (
	"archive/zip"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"
	"syscall"

	"github.com/belfry/belfry/events/hostproto"
)

// maxLinkBytes is the longest target that Linux allows.
const maxLinkBytes = 4096

// Unpack makes the directory dir in parent from an archive, and gives what it makes to user, unless that is nil.
// Another host wrote the archive, so this checks again what packing did.
func Unpack(ctx context.Context, archive *zip.Reader, parent *os.Root, dir string, user *syscall.Credential) error {
	if len(archive.File) > hostproto.MaxFiles {
		return fmt.Errorf("the archive has over %d files", hostproto.MaxFiles)
	}
	if err := parent.Mkdir(dir, 0o777); err != nil {
		return err
	}
	root, err := parent.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	u := unpacker{ctx, root, user, map[string]bool{".": true}}
	for _, f := range archive.File {
		if err := u.unpack(f); err != nil {
			return fmt.Errorf("%.200q: %w", f.Name, err)
		}
	}
	return giveTo(user, parent, dir)
}

type unpacker struct {
	ctx  context.Context
	root *os.Root
	user *syscall.Credential
	// dirs are those made so far. An entry must lie in one of them, and so never behind a link.
	dirs map[string]bool
}

func (u unpacker) unpack(f *zip.File) (err error) {
	name, mode := strings.TrimSuffix(f.Name, "/"), f.Mode()
	switch {
	case !fs.ValidPath(name) || !u.dirs[path.Dir(name)] || f.Method != zip.Store:
		return errors.New("it is not a path in the archive's own directories, stored without compression")
	case mode.IsDir():
		err = u.root.Mkdir(name, mode.Perm()|0o700)
		u.dirs[name] = true
	case mode.Type() == fs.ModeSymlink:
		err = u.link(name, f)
	case mode.IsRegular():
		err = u.file(name, f)
	default:
		return errors.New("it is not a plain file, a directory or a link")
	}
	if err != nil {
		return err
	}
	return giveTo(u.user, u.root, name)
}

func giveTo(user *syscall.Credential, root *os.Root, name string) error {
	if user == nil {
		return nil
	}
	return root.Lchown(name, int(user.Uid), int(user.Gid))
}

func (u unpacker) link(name string, f *zip.File) error {
	content, err := f.Open()
	if err != nil {
		return err
	}
	defer content.Close()
	target, err := io.ReadAll(io.LimitReader(content, maxLinkBytes))
	if err != nil {
		return err
	}
	if len(target) == maxLinkBytes || !staysInside(name, string(target)) {
		return errors.New("it is a link that leaves the directory")
	}
	return u.root.Symlink(string(target), name)
}

func (u unpacker) file(name string, f *zip.File) error {
	content, err := f.Open()
	if err != nil {
		return err
	}
	defer content.Close()
	out, err := u.root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, f.Mode().Perm()|0o400)
	if err != nil {
		return err
	}
	_, err = io.Copy(out, cancellable{u.ctx, content})
	if err := errors.Join(err, out.Close()); err != nil {
		return err
	}
	return u.root.Chtimes(name, f.Modified, f.Modified)
}

// cancellable stops reading when its context ends.
type cancellable struct {
	ctx context.Context
	r   io.Reader
}

func (c cancellable) Read(p []byte) (int, error) {
	if c.ctx.Err() != nil {
		return 0, context.Cause(c.ctx)
	}
	return c.r.Read(p)
}
