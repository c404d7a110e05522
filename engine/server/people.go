package server

import (
	"context"
	"net"
	"os"
	"time"

	"github.com/belfry/belfry/engine/decide"
	"github.com/belfry/belfry/engine/node"
	"github.com/belfry/belfry/engine/signin"
)

// readOIDC comes before anything listens.
func (s *Server) readOIDC(context.Context) (err error) {
	if s.config.OIDC != "" {
		s.oidc, err = signin.ReadConfig(s.config.OIDC, s.config.env(signin.SecretVariable))
	}
	return err
}

const (
	// A token's first use is recorded within recordUsesEvery, and later ones once per recordedUseAge.
	recordUsesEvery = time.Minute
	recordedUseAge  = time.Hour
)

// tendTokens ends what expired tokens have open, records uses in batches, and has expiries warned of.
func (s *Server) tendTokens(ctx context.Context) {
	ticker := time.NewTicker(time.Second)
	defer ticker.Stop()
	for recorded := s.Node.Now(); ; {
		select {
		case <-ticker.C:
		case <-ctx.Done():
			s.recordUses(0)
			return
		}
		s.Node.NoteExpiries()
		if now := s.Node.Now(); now.Sub(recorded).Abs() >= recordUsesEvery {
			recorded = now
			s.recordUses(recordedUseAge)
			if s.Node.WarningDue() {
				_, _ = node.Submit(ctx, s.Node, "", decide.WarnOfExpiry{}) // It stays due until it is recorded.
			}
		}
	}
}

func (s *Server) recordUses(age time.Duration) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	if uses := s.Node.UnrecordedUses(age); len(uses) > 0 {
		_, _ = node.Submit(ctx, s.Node, "", decide.NoteTokenUses{LastUsed: uses}) // What is not recorded goes in the next batch.
	}
}

// guessedHost is the machine's name, if NATS listens on every address and none was named for hosts.
func (s *Server) guessedHost() string {
	host, _, _ := net.SplitHostPort(s.config.NATS)
	if s.embedded == nil || len(s.config.TLS.Names) > 0 || host != "" && !net.ParseIP(host).IsUnspecified() {
		return ""
	}
	name, _ := os.Hostname()
	return name
}
