package api

import (
	"bufio"
	"context"
	"io"

	"github.com/belfry/belfry/engine/doctor"
	"github.com/belfry/belfry/events/journal"
)

func init() { addRoutes("Operations", operationRoutes) }

func operationRoutes() []route {
	return []route{
		stream(on("backUp", "GET /v1/backup", serverAdmin, "Download a backup of the journal and of runs' output"), "application/zip",
			func(c *call, _ none, w io.Writer) error { return c.BackUp(c.ctx, w) }),
		show(on("diagnose", "GET /v1/doctor", serverAdmin, "Check the servers' clocks, zone data, fsync, replicas, disks and versions"),
			func(c *call) ([]doctor.Check, error) { return c.Diagnose(c.ctx) }),
	}
}

// BackUp writes a backup that has every change acknowledged before the call.
func (s *Session) BackUp(ctx context.Context, w io.Writer) error {
	if err := s.mustBeServerAdmin(); err != nil {
		return err
	}
	// Without a quorum, this says so where the backup would wait for one.
	if err := s.node.Sync(ctx); err != nil {
		return err
	}
	buffered := bufio.NewWriterSize(w, 256<<10)
	if err := journal.WriteBackup(ctx, buffered, s.node.Journal(), s.node.Output()); err != nil {
		return err
	}
	return buffered.Flush()
}

// Diagnose checks every server that this one can reach.
func (s *Session) Diagnose(ctx context.Context) ([]doctor.Check, error) {
	if err := s.mustBeServerAdmin(); err != nil {
		return nil, err
	}
	return s.node.Diagnose(ctx), nil
}
