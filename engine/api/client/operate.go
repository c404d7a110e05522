package client

import (
	"context"
	"io"

	"github.com/belfry/belfry/engine/doctor"
)

// Backup streams a backup of the whole system. The caller closes it. It takes a server admin.
func (c *Client) Backup(ctx context.Context) (io.ReadCloser, error) {
	return stream(ctx, c, "/v1/backup", none{})
}

// Diagnose has the servers check themselves. It takes a server admin.
func (c *Client) Diagnose(ctx context.Context) ([]doctor.Check, error) {
	return get[[]doctor.Check](ctx, c, "/v1/doctor", none{})
}
