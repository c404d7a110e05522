package server

import (
	"context"
	"fmt"

	"github.com/belfry/belfry/engine/archive"
)

// openArchive does not reach the store, so one that is down delays no start.
func (s *Server) openArchive(context.Context) (err error) {
	if s.config.Archive == "" {
		return nil
	}
	s.archive, err = archive.Open(s.config.Archive, s.config.Getenv)
	if err == nil && s.archive.Within(s.Data) {
		err = fmt.Errorf("--archive %s is inside the data directory, and would be lost with it; put it on another disk", s.archive)
	}
	return err
}
