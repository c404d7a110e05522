package client

import (
	"context"
	"fmt"
	"io"
	"iter"
	"net/http"
	"net/url"
	"reflect"
	"strings"
	"sync"
	"time"

	"github.com/gorilla/schema"

	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
)

// none stands for a query, a body or an answer that a call does not have.
type none = struct{}

// segment escapes a name for a path. A server would clean away an empty or
// dotted segment and reach another route, so those become names that nothing has.
func segment[S ~string](name S) string {
	if strings.Trim(string(name), ".") == "" {
		return "%20" + string(name)
	}
	return url.PathEscape(string(name))
}

func projectPath(project events.ProjectName) string { return "/projects/" + segment(project) }

var queryEncoder = sync.OnceValue(func() *schema.Encoder {
	encoder := schema.NewEncoder()
	encoder.SetAliasTag("query")
	encoder.RegisterEncoder(time.Time{}, func(v reflect.Value) string { return v.Interface().(time.Time).Format(time.RFC3339Nano) })
	return encoder
})

// queryOf encodes a struct by its query tags.
func queryOf[Q any](query Q) url.Values {
	values := url.Values{}
	if err := queryEncoder().Encode(query, values); err != nil {
		panic(err) // A field of a type that no query string can hold.
	}
	return values
}

// exchange sends a request and decodes its answer, unless it has none.
func exchange[Out any](ctx context.Context, c *Client, r request) (out Out, _ http.Header, err error) {
	response, err := c.send(ctx, r)
	if err != nil {
		return out, nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusNoContent {
		err = events.Unmarshal(body, &out)
	}
	if err != nil {
		err = fmt.Errorf("read the answer to %s %s, which succeeded: %w", r.method, r.path, err)
	}
	return out, response.Header, err
}

func get[Out, Q any](ctx context.Context, c *Client, path string, query Q) (Out, error) {
	out, _, err := exchange[Out](ctx, c, request{method: http.MethodGet, path: path, query: queryOf(query)})
	return out, err
}

func list[Item, Q any](ctx context.Context, c *Client, path string, query Q) (wire.Page[Item], error) {
	items, header, err := exchange[[]Item](ctx, c, request{method: http.MethodGet, path: path, query: queryOf(query)})
	return wire.Page[Item]{Items: items, Next: header.Get(wire.NextCursorHeader)}, err
}

// stream returns the body of a GET as it arrives. The caller closes it.
func stream[Q any](ctx context.Context, c *Client, path string, query Q) (io.ReadCloser, error) {
	response, err := c.send(ctx, request{method: http.MethodGet, path: path, query: queryOf(query)})
	if err != nil {
		return nil, err
	}
	return response.Body, nil
}

// whole reads a short list to its end.
func whole[Item any](fetch func(wire.Paging) (wire.Page[Item], error)) ([]Item, error) {
	items := []Item{}
	for item, err := range All(fetch) {
		if err != nil {
			return nil, err
		}
		items = append(items, item)
	}
	return items, nil
}

// submit sends a request with a body.
func submit[Out, In any](ctx context.Context, c *Client, r request, in In) (out Out, err error) {
	if r.body, err = events.Marshal(in); err != nil {
		return out, fmt.Errorf("encode the request: %w", err)
	}
	out, _, err = exchange[Out](ctx, c, r)
	return out, err
}

func write[Out, In any](ctx context.Context, c *Client, method, path string, in In) (Out, error) {
	return submit[Out](ctx, c, request{method: method, path: path}, in)
}

func writeWith[Out, Q, In any](ctx context.Context, c *Client, method, path string, query Q, in In) (Out, error) {
	return submit[Out](ctx, c, request{method: method, path: path, query: queryOf(query)}, in)
}

// untilUnrivalled repeats a read, an edit and a conditional save while others save in between.
func untilUnrivalled[Out any](attempt func() (Out, error)) (Out, error) {
	for triesLeft := 10; ; triesLeft-- {
		if saved, err := attempt(); !wire.Is(err, events.Conflict) || triesLeft == 1 {
			return saved, err
		}
	}
}

func post[Out, In any](ctx context.Context, c *Client, path string, in In) (Out, error) {
	return write[Out](ctx, c, http.MethodPost, path, in)
}

func remove[Q any](ctx context.Context, c *Client, path string, query Q) error {
	_, _, err := exchange[none](ctx, c, request{method: http.MethodDelete, path: path, query: queryOf(query)})
	return err
}

// All yields every item of a list, fetching its pages as they are needed. An error ends it.
func All[Item any](fetch func(wire.Paging) (wire.Page[Item], error)) iter.Seq2[Item, error] {
	return func(yield func(Item, error) bool) {
		for paging := (wire.Paging{Limit: wire.MaxPage}); ; {
			page, err := fetch(paging)
			if err != nil {
				var nothing Item
				yield(nothing, err)
				return
			}
			for _, item := range page.Items {
				if !yield(item, nil) {
					return
				}
			}
			if paging.Cursor = page.Next; page.Next == "" {
				return
			}
		}
	}
}
