package api

import (
	"slices"
	"strings"

	"github.com/belfry/belfry/projections"
)

// targetsMentioning names the project's scripts, workflows and endpoints, and its hosts' profiles and crews, that have some text
// in any case. The text itself is among them, for a target that is gone.
func (c *call) targetsMentioning(text string) (map[string]bool, error) {
	names, err := read(c, func(s *projections.State) (names []string, _ error) {
		p := s.Projects[c.Project]
		if p == nil {
			return nil, nil
		}
		for name := range p.Scripts {
			names = append(names, string(name))
		}
		for name := range p.Workflows {
			names = append(names, string(name))
		}
		for _, endpoint := range p.Endpoints {
			names = append(names, endpoint.Spec.Path)
		}
		for _, h := range s.Fleet {
			if h.Offer != nil && h.Serves(c.Project) {
				for _, profile := range slices.Concat(h.Offer.Profiles, h.Offer.Crews) {
					names = append(names, string(profile.Name))
				}
			}
		}
		return names, nil
	})
	found, lowercase := map[string]bool{text: true}, strings.ToLower(text)
	for _, name := range names {
		if strings.Contains(strings.ToLower(name), lowercase) {
			found[name] = true
		}
	}
	return found, err
}
