package secrets

import (
	"context"
	"crypto/rand"
	"errors"

	"github.com/belfry/belfry/engine/decide"
	"github.com/belfry/belfry/events"
)

// pingName is no variable's name, so no step can ask for it and no admin can set it.
const pingName events.SecretName = "belfry.ping"

// PingSecret returns the random value from which a project's ping keys derive. With create, it makes one if there is none.
func (s *Store) PingSecret(ctx context.Context, project events.ProjectName, create bool) (events.SecretValue, error) {
	value, err := s.Get(ctx, project, pingName)
	if problem, lasting := errors.AsType[*events.Problem](err); !create || !lasting || problem.Kind != events.NotFound {
		return value, err
	}
	err = s.change(ctx, "", decide.ChangeSecrets{Project: project, Name: pingName}, func(v *version, entries map[events.SecretName]entry) error {
		if _, set := v.Names[pingName]; set {
			return errUnchanged
		}
		entries[pingName] = s.keys.encrypt(project, pingName, events.SecretValue(rand.Text()+rand.Text()))
		return nil
	})
	if err != nil && !errors.Is(err, errUnchanged) {
		return "", err
	}
	return s.Get(ctx, project, pingName)
}
