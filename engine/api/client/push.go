package client

import (
	"context"

	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
)

// Export reads every definition in a project as it was at one moment.
func (c *Client) Export(ctx context.Context, project events.ProjectName) (events.Export, error) {
	return get[events.Export](ctx, c, projectPath(project)+"/export", none{})
}

// Push makes all of the changes or none.
func (c *Client) Push(ctx context.Context, project events.ProjectName, changes []events.Change) error {
	_, err := post[none](ctx, c, projectPath(project)+"/push", wire.Push{Changes: changes})
	return err
}

// PreviewPush says what Push would refuse or bring about, and changes nothing.
func (c *Client) PreviewPush(ctx context.Context, project events.ProjectName, changes []events.Change) (events.PushPreview, error) {
	return post[events.PushPreview](ctx, c, projectPath(project)+"/push/preview", wire.Push{Changes: changes})
}
