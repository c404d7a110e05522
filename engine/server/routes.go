package server

import (
	"net/http"
	"strings"

	"github.com/belfry/belfry/engine/api"
	"github.com/belfry/belfry/engine/console"
	"github.com/belfry/belfry/engine/signin"
)

type site struct {
	http.Handler
	console *console.Console
}

// routes is everything that the HTTP listener serves.
func (s *Server) routes() http.Handler {
	service := api.New(s.Node, api.Config{
		Version: s.config.Version, Log: s.config.Log, People: signin.New(s.oidc, s.Node, s.creds.secret, s.config.Log), GuessedHost: s.guessedHost(),
		ExternalNATS: s.config.mode() == external,
	})
	web := console.New(console.Config{
		Node: s.Node, API: service, Secret: s.creds.secret,
		Hosts: append(strings.Fields(strings.ReplaceAll(s.config.env(console.HostsVariable), ",", " ")), s.publicHost()),
	})
	return site{service.Handler(web), web}
}

// SignInOnce returns a link that signs its first visitor in to the console as a server admin.
func (s *Server) SignInOnce() string {
	token, _ := s.AdminToken() // Without one, the link leads to a refusal and then to the sign-in page.
	return s.URL + s.web.prepared.(site).console.SignInLink(token)
}
