package server

import "net/http"

// routes is everything that the HTTP listener serves.
func (s *Server) routes() http.Handler {
	mux := http.NewServeMux()
	return mux
}
