package api

import "github.com/belfry/belfry/projections/history"

// OriginWriter is implemented by a ResponseWriter, given to Session.Stream, that draws the headings of output itself.
type OriginWriter interface {
	// SetOrigin says where the bytes of the next write come from.
	SetOrigin(history.Origin)
}

// origin is nil for a writer that wants plain text.
func (s *stream) origin() func(history.Origin) {
	if w, wanted := s.w.(OriginWriter); wanted {
		return w.SetOrigin
	}
	return nil
}
