package fsutil

import (
	"net"
	"os"
	"path/filepath"
)

// maxPath is what a socket address holds on macOS, the stricter platform.
const maxPath = 103

// ListenSocket replaces whatever is at path with a socket for its owner alone. Closing leaves the file in place.
func ListenSocket(path string) (*net.UnixListener, error) {
	if err := os.Remove(path); err != nil && !os.IsNotExist(err) {
		return nil, err
	}
	listener, err := byShortPath(path, func(at *net.UnixAddr) (*net.UnixListener, error) { return net.ListenUnix("unix", at) })
	if err != nil {
		return nil, err
	}
	listener.SetUnlinkOnClose(false)
	if err := os.Chmod(path, 0o600); err != nil {
		listener.Close()
		return nil, err
	}
	return listener, nil
}

// DialSocket connects to the socket at path.
func DialSocket(path string) (*net.UnixConn, error) {
	return byShortPath(path, func(at *net.UnixAddr) (*net.UnixConn, error) { return net.DialUnix("unix", nil, at) })
}

// byShortPath reaches a deep directory through a link that lasts only for the call.
func byShortPath[T any](path string, open func(*net.UnixAddr) (*T, error)) (*T, error) {
	if len(path) > maxPath {
		dir, err := filepath.Abs(filepath.Dir(path))
		if err != nil {
			return nil, err
		}
		short, err := os.MkdirTemp("/tmp", "belfry")
		if err != nil {
			return nil, err
		}
		defer os.RemoveAll(short)
		link := filepath.Join(short, "d")
		if err := os.Symlink(dir, link); err != nil {
			return nil, err
		}
		path = filepath.Join(link, filepath.Base(path))
	}
	return open(&net.UnixAddr{Net: "unix", Name: path})
}
