package transfer

import (
	"archive/zip"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"syscall"

	"golang.org/x/sync/errgroup"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/hostproto"
)

// ErrFetch is part of every error of Fetch that concerns an archive.
var ErrFetch = errors.New("cannot be fetched")

var errDamaged = errors.New("they do not match their checksum")

// Fetch makes dir, with a directory in it for each step's files, and gives it all to user, unless that is nil.
func (c *Client) Fetch(ctx context.Context, id events.DispatchID, given []hostproto.StepFiles, dir string, user *syscall.Credential) error {
	// No other user can enter until it is complete.
	if err := os.Mkdir(dir, 0o700); err != nil {
		return err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	fetches, ctx := errgroup.WithContext(ctx)
	fetches.SetLimit(hostproto.MaxFileRequests)
	for _, files := range given {
		fetches.Go(func() error {
			if err := c.fetchStep(ctx, id, files, root, user); err != nil {
				return fmt.Errorf("the files of step %s %w: %w", files.Step, ErrFetch, err)
			}
			return nil
		})
	}
	if err := fetches.Wait(); err != nil {
		return err
	}
	return giveTo(user, root, ".")
}

func (c *Client) fetchStep(ctx context.Context, id events.DispatchID, files hostproto.StepFiles, parent *os.Root, user *syscall.Credential) error {
	path, release, err := c.cache.get(ctx, files.Files, func(f *os.File) error { return c.download(ctx, id, files.Files, f) })
	if err != nil {
		return err
	}
	defer release()
	archive, err := zip.OpenReader(path)
	if err != nil {
		return err
	}
	defer archive.Close()
	// Entries that overlap could fill the disk from a small archive.
	left := uint64(files.Bytes)
	for _, f := range archive.File {
		if f.UncompressedSize64 > left {
			return errDamaged
		}
		left -= f.UncompressedSize64
	}
	return Unpack(ctx, &archive.Reader, parent, string(files.Step), user)
}

// download writes an archive to f, and checks it.
func (c *Client) download(ctx context.Context, id events.DispatchID, files events.Files, f *os.File) error {
	// The size of the last chunk is not known yet. An archive has about this much beside its files' bytes.
	const perFile = 256
	likely := int(min(files.Bytes+perFile*int64(files.Count+1), hostproto.FileChunkBytes))
	lastChunk := hostproto.FileChunk{Of: files.Dispatch, Seq: files.Seq}
	last, err := c.begin(ctx, hostproto.FileRequest{Dispatch: id, Fetch: &lastChunk, Bytes: c.down.cut(likely)}, nil)()
	if err != nil {
		return err
	}
	lastAt := int64(len(last.Earlier)) * hostproto.FileChunkBytes
	if lastAt > files.Bytes+2*hostproto.MaxArchiveIndexBytes {
		return errDamaged
	}
	if _, err := f.WriteAt(last.chunk, lastAt); err != nil {
		return err
	}
	chunks, fetching := errgroup.WithContext(ctx)
	fetch := func(chunk hostproto.FileChunk, at int64, from, size int) {
		for from < size && fetching.Err() == nil {
			request := hostproto.FileRequest{Dispatch: id, Fetch: &chunk, From: from, Bytes: c.down.cut(size - from)}
			finish := c.begin(fetching, request, nil)
			chunks.Go(func() error {
				got, err := finish()
				if err == nil {
					_, err = f.WriteAt(got.chunk, at+int64(request.From))
				}
				return err
			})
			from += request.Bytes
		}
	}
	chunks.SetLimit(hostproto.MaxFileRequests)
	for i, seq := range last.Earlier {
		fetch(hostproto.FileChunk{Of: files.Dispatch, Seq: seq}, int64(i)*hostproto.FileChunkBytes, 0, hostproto.FileChunkBytes)
	}
	fetch(lastChunk, lastAt, len(last.chunk), last.Size)
	if err := chunks.Wait(); err != nil {
		return err
	}
	hash := sha256.New()
	if _, err := io.Copy(hash, cancellable{ctx, f}); err != nil {
		return err
	}
	if hex.EncodeToString(hash.Sum(nil)) != files.SHA256 {
		return errDamaged
	}
	return nil
}
