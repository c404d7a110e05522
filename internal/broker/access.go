package broker

import (
	"crypto/subtle"
	"errors"
	"time"

	"github.com/nats-io/nats-server/v2/server"
)

// Grant is what the holder of a token may do on the embedded server.
type Grant struct {
	Holder    string // names the token without revealing it
	Publish   []string
	Subscribe []string
	// Until, if set, is when the connection is ended.
	Until time.Time
}

// Gate decides what a token is good for. It returns ErrRefused for a bad token,
// and any other error if it cannot tell yet.
type Gate func(token string) (Grant, error)

// ErrRefused is a Gate's answer to a token that is unknown or revoked.
var ErrRefused = errors.New("the token is unknown or revoked")

const ownUser = "belfry server"

type authenticator struct{ *Embedded }

func (a authenticator) Check(client server.ClientAuthentication) bool {
	token := client.GetOpts().Token
	// NATS logs the user of a refused connection, which is where some clients put a token.
	client.GetOpts().Username, client.GetOpts().Nkey, client.GetOpts().JWT = "", "", ""
	if subtle.ConstantTimeCompare([]byte(token), []byte(a.ownKey)) == 1 {
		client.RegisterUser(&server.User{Username: ownUser})
		return true
	}
	if a.config.Gate == nil || client.Kind() != server.CLIENT {
		return false
	}
	a.admitting.RLock()
	defer a.admitting.RUnlock()
	grant, err := a.config.Gate(token)
	if err != nil {
		if !errors.Is(err, ErrRefused) {
			// Hanging up makes a client try again; a refusal would tell it that its token is bad.
			_ = a.running.Load().DisconnectClientByID(client.GetID())
		}
		return false
	}
	client.RegisterUser(&server.User{
		Username:           grant.Holder,
		ConnectionDeadline: grant.Until,
		Permissions:        &server.Permissions{Publish: only(grant.Publish), Subscribe: only(grant.Subscribe)},
	})
	return true
}

// only allows the given subjects. To NATS, an empty list would allow all.
func only(subjects []string) *server.SubjectPermission {
	if len(subjects) == 0 {
		return &server.SubjectPermission{Deny: []string{">"}}
	}
	return &server.SubjectPermission{Allow: subjects}
}

// Sweep drops every connection whose holder is no longer valid.
func (e *Embedded) Sweep(valid func(holder string) bool) error {
	e.admitting.Lock()
	defer e.admitting.Unlock()
	s := e.running.Load()
	connections, err := s.Connz(&server.ConnzOptions{Username: true, Limit: s.NumClients() + 1024})
	if err != nil {
		return err
	}
	for _, c := range connections.Conns {
		if holder := c.AuthorizedUser; holder != "" && holder != ownUser && !valid(holder) {
			_ = s.DisconnectClientByID(c.Cid) // It fails only if the client has gone already.
		}
	}
	return nil
}
