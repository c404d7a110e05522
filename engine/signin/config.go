// Package signin signs people in through an OpenID Connect provider, and keeps asking it whether they may stay.
package signin

import (
	"cmp"
	"fmt"
	"maps"
	"net/url"
	"slices"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/internal/trust"
	"github.com/belfry/belfry/internal/userfile"
)

// SecretVariable holds the client's secret. A public client has none.
const SecretVariable = "BELFRY_OIDC_CLIENT_SECRET"

// Config is the file that --oidc names.
type Config struct {
	Issuer   string `json:"issuer"`
	ClientID string `json:"client_id"`
	// Scopes are asked for besides openid. By default they are email and profile, with groups and offline_access if the provider lists those.
	Scopes      []string `json:"scopes,omitempty"`
	NameClaim   string   `json:"name_claim,omitempty"`
	GroupsClaim string   `json:"groups_claim,omitempty"`
	// RecheckSecs is how long the provider's word on a person is believed.
	RecheckSecs int                      `json:"recheck_secs,omitempty"`
	Groups      map[string]events.Rights `json:"groups"`

	clientSecret string
}

const (
	emailClaim         = "email"
	defaultRecheckSecs = 15 * 60
	maxRecheckSecs     = 24 * 3600
)

// ReadConfig reads and checks the file. It does not contact the provider, so a server starts while that is down.
func ReadConfig(path, clientSecret string) (*Config, error) {
	data, err := userfile.ReadFile(path)
	if err != nil {
		return nil, err
	}
	c := new(Config)
	file, err := userfile.Parse(path, data, c)
	if err != nil {
		return nil, err
	}
	c.NameClaim, c.GroupsClaim = cmp.Or(c.NameClaim, emailClaim), cmp.Or(c.GroupsClaim, "groups")
	c.RecheckSecs, c.clientSecret = cmp.Or(c.RecheckSecs, defaultRecheckSecs), clientSecret
	if field, fault := c.fault(); fault != "" {
		return nil, file.ErrorAt(field, fault)
	}
	return c, nil
}

func (c *Config) fault() (field, message string) {
	switch issuer, err := url.Parse(c.Issuer); {
	case err != nil || issuer.Host == "" || issuer.Scheme != "https" && (issuer.Scheme != "http" || !trust.IsLoopback(issuer.Hostname())):
		return "issuer", "must be the provider's https:// address, just as its discovery document gives it"
	case c.ClientID == "":
		return "client_id", "is required; register Belfry with the provider to get one"
	case c.RecheckSecs < 1 || c.RecheckSecs > maxRecheckSecs:
		return "recheck_secs", fmt.Sprintf("%d is outside 1 to %d", c.RecheckSecs, maxRecheckSecs)
	case len(c.Groups) == 0:
		return "groups", "is empty, so nobody could sign in; give a group roles, or server_admin: true"
	}
	for _, group := range slices.Sorted(maps.Keys(c.Groups)) {
		rights := c.Groups[group]
		if rights.None() {
			return "groups." + group, "allows nothing; give it roles, or server_admin: true"
		}
		for _, project := range slices.Sorted(maps.Keys(rights.Roles)) {
			err := rights.Roles[project].Check()
			if project != events.EveryProject {
				err = cmp.Or(project.Check(), err)
			}
			if err != nil {
				return "groups." + group + ".roles." + string(project), err.Error()
			}
		}
	}
	return "", ""
}

// rightsOf gives, in each project, the highest role that any of the groups has.
func (c *Config) rightsOf(groups []string) (rights events.Rights) {
	for _, group := range groups {
		if c.Groups[group].ServerAdmin {
			return events.Rights{ServerAdmin: true}
		}
		for project, role := range c.Groups[group].Roles {
			if rights.Roles == nil {
				rights.Roles = events.Roles{}
			}
			rights.Roles[project] = role.OrHigher(rights.Roles[project])
		}
	}
	return rights
}
