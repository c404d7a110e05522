package transfer

import (
	"context"

	"github.com/belfry/belfry/events"
)

// Discard deletes what StoreFile stored, which no run may have been given. It outlasts ctx.
func (s *Service) Discard(ctx context.Context, files events.Files) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), chunkTimeout)
	defer cancel()
	archive, err := s.OpenArchive(ctx, files)
	if err != nil {
		return err
	}
	return s.Stream.Delete(ctx, append(archive.last.Earlier, files.Seq))
}
