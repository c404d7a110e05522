package projections

import (
	"maps"
	"time"

	"github.com/belfry/belfry/events"
)

// Secrets is what the journal knows of a project's secrets. A copy is safe to keep.
type Secrets struct {
	// Revision counts the changes.
	Revision uint64          `json:"revision"`
	Bundle   events.BundleID `json:"bundle,omitempty"`
	// Names is replaced, never changed.
	Names map[events.SecretName]Secret `json:"names,omitempty"`
}

// Secret says who last set a value.
type Secret struct {
	UpdatedAt time.Time    `json:"updated_at"`
	UpdatedBy events.Actor `json:"updated_by"`
}

// Missing returns the first of the names that is not set, if any.
func (s Secrets) Missing(names []events.SecretName) events.SecretName {
	for _, name := range names {
		if _, set := s.Names[name]; !set {
			return name
		}
	}
	return ""
}

func (s *Secrets) apply(at time.Time, event events.Event) {
	names := map[events.SecretName]Secret{}
	maps.Copy(names, s.Names)
	switch e := event.(type) {
	case *events.SecretSet:
		s.Bundle, names[e.Name] = e.Bundle, Secret{at, e.By}
	case *events.SecretDeleted:
		s.Bundle = e.Bundle
		delete(names, e.Name)
	case *events.SecretsReencrypted:
		s.Bundle = e.Bundle
	}
	s.Revision, s.Names = s.Revision+1, names
}
