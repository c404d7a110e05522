package decide

import (
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/projections"
)

// ChangeSecrets makes a stored bundle the project's. With no name, the bundle has the same values under another key.
// The answer is false, and nothing is recorded, if the project's secrets have changed since the revision that it was made from.
type ChangeSecrets struct {
	Project events.ProjectName
	From    uint64
	Bundle  events.BundleID
	Name    events.SecretName
	Delete  bool
}

func (c ChangeSecrets) decide(e *Engine) (bool, error) {
	return inProject(e, c.Project, func(p *projections.Project) (bool, error) {
		switch {
		case p.Secrets.Revision != c.From:
			return false, nil
		case c.Name == "":
			e.emit(&events.SecretsReencrypted{About: e.about(p), Bundle: c.Bundle})
		case c.Delete:
			e.emit(&events.SecretDeleted{About: e.about(p), Name: c.Name, Bundle: c.Bundle})
		default:
			e.emit(&events.SecretSet{About: e.about(p), Name: c.Name, Bundle: c.Bundle})
		}
		return true, nil
	})
}

// failWithoutSecret ends a step that names a secret which is not set, and reports whether it did.
func (e *Engine) failWithoutSecret(p *projections.Project, step *projections.Step) bool {
	name := p.Secrets.Missing(step.Secrets)
	if name != "" {
		e.giveUp(step, failure(events.SecretMissing, "%v", events.NoSecret(p.Name, name)), events.PassedOver{})
	}
	return name != ""
}
