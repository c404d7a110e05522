package api

import (
	"context"
	"io"
	"net/http"
)

// Stream sends each of serve's writes at once, and ends if the token is revoked.
// It returns only an error that came before the first write, which may be empty.
func (s *Session) Stream(ctx context.Context, w http.ResponseWriter, contentType string, serve func(context.Context, io.Writer) error) error {
	ctx, stop := s.WhileValid(ctx)
	defer stop()
	w.Header().Set("Content-Type", contentType)
	out := &flusher{w: w}
	err := serve(ctx, out)
	if err != nil && out.begun {
		// Break the connection, so that the client cannot take a part for the whole.
		panic(http.ErrAbortHandler)
	}
	return err
}

type flusher struct {
	w     http.ResponseWriter
	begun bool
}

func (f *flusher) Write(p []byte) (int, error) {
	f.begun = true
	n, err := f.w.Write(p)
	if err != nil {
		return n, err
	}
	return n, http.NewResponseController(f.w).Flush()
}
