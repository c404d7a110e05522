package server

import (
	"net/http"
	"strings"

	"github.com/belfry/belfry/engine/api"
)

// routes is everything that the HTTP listener serves.
func (s *Server) routes() http.Handler {
	service := api.New(s.Node, api.Config{Version: s.config.Version, NATS: strings.Fields(s.NATS), Log: s.config.Log})
	return service.Handler(nil)
}
