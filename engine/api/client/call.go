package client

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"iter"
	"net/http"
	"net/url"
	"reflect"
	"sync"
	"time"

	"github.com/gorilla/schema"

	"github.com/belfry/belfry/engine/api/op"
	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
)

type none = op.None

// Operations has a method for each operation that answers once, and makes each as an op.Call.
// A Client's go over HTTP; the console's go straight to the server's handlers.
// Those in methods.go are generated from the declarations. Those in shorthand.go take other arguments, or do more.
type Operations func(context.Context, op.Call) error

// Do calls any operation that answers once.
func Do[In, Out any](ctx context.Context, c Operations, o op.Operation[In, Out], path op.Path, in In) (Out, error) {
	return slowly(ctx, c, o, path, in, nil)
}

func slowly[In, Out any](ctx context.Context, c Operations, o op.Operation[In, Out], path op.Path, in In, progress func(wire.Progress)) (Out, error) {
	var out Out
	err := c(ctx, op.Call{Route: o.Route, Path: path, In: &in, Out: &out, Progress: progress})
	return out, err
}

func errorOf(_ none, err error) error { return err }

// ifNamed chooses between the operation for one project or host and the one for the server.
func ifNamed[Name ~string, Operation any](name Name, named, unnamed Operation) Operation {
	if name == "" {
		return unnamed
	}
	return named
}

var queryEncoder = sync.OnceValue(func() *schema.Encoder {
	encoder := schema.NewEncoder()
	encoder.SetAliasTag("query")
	encoder.RegisterEncoder(time.Time{}, func(v reflect.Value) string { return v.Interface().(time.Time).Format(time.RFC3339Nano) })
	return encoder
})

// begin sends a call and returns its answer as that arrives. The caller closes the body.
func (c *Client) begin(ctx context.Context, call op.Call) (_ *http.Response, err error) {
	query, body := call.Split(call.In)
	r := request{method: call.Method, path: call.Fill(call.Pattern), query: url.Values{}}
	if call.Slow {
		r.query.Set("progress", "true")
	}
	if wait, waits := query.(*wire.RunWait); waits {
		r.slow = events.Seconds(wait.Secs)
	}
	if _, empty := body.(*none); !empty {
		r.body, err = events.Marshal(body)
	}
	if err := cmp.Or(err, queryEncoder().Encode(query, r.query)); err != nil {
		return nil, fmt.Errorf("encode the request: %w", err)
	}
	return c.send(ctx, r)
}

// perform makes a call over HTTP.
func (c *Client) perform(ctx context.Context, call op.Call) error {
	response, err := c.begin(ctx, call)
	if err != nil {
		return err
	}
	if call.Slow {
		return readProgress(response.Body, call)
	}
	return readAnswer(response, call.Out)
}

func readAnswer(response *http.Response, out any) error {
	defer response.Body.Close()
	if page, paged := out.(wire.AnyPage); paged {
		items, next := page.Parts()
		out, *next = items, response.Header.Get(wire.NextCursorHeader)
	}
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusNoContent {
		err = events.Unmarshal(body, &out)
	}
	if err != nil {
		return fmt.Errorf("read the answer to %s %s, which succeeded: %w", response.Request.Method, response.Request.URL.Path, err)
	}
	return nil
}

// readProgress reads an answer that comes after reports of its progress.
func readProgress(body io.ReadCloser, call op.Call) error {
	for line, err := range lines[wire.Progressing[events.JSON]](body) {
		switch {
		case err != nil:
			return err
		case line.Problem != nil:
			return line.Problem
		case line.Result != nil:
			return events.Unmarshal([]byte(*line.Result), &call.Out)
		case line.Progress != nil && call.Progress != nil:
			call.Progress(*line.Progress)
		}
	}
	return errBrokeOff
}

// stream returns an answer as it arrives. The caller closes it.
func stream[In any](ctx context.Context, c *Client, o op.Operation[In, none], path op.Path, in In) (io.ReadCloser, error) {
	response, err := c.begin(ctx, op.Call{Route: o.Route, Path: path, In: &in})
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
			if page.Next == "" {
				return
			}
			paging.Cursor = page.Next
		}
	}
}
