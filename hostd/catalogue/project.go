package catalogue

import (
	"fmt"
	"maps"
	"slices"

	"github.com/belfry/belfry/events"
)

// Permit reports why the project may not run the work. shared says that the host serves several projects.
func (w *Work) Permit(project events.ProjectName, shared bool) error {
	for _, task := range w.Tasks {
		switch {
		case len(task.Projects) > 0 && !slices.Contains(task.Projects, project):
			return events.Problemf(events.Invalid, "profile", "%s is not for project %s", task.Name, project).Try("add the project to its projects in the host's file")
		case task.Name != "" && task.NeedsProjects() && (shared || task.shared):
			return events.Problemf(events.Invalid, "profile", "%s has secrets or a user, and the host serves several projects", task.Name).Try(addProjects)
		}
	}
	return nil
}

const addProjects = "add projects: [NAME] to the profile, naming those that may run it"

// Unassigned reports each profile that must name its projects if the host serves several.
func (c *Catalogue) Unassigned() (problems []error) {
	serves := "the host's token may be for several projects, in which case it cannot run"
	if len(c.Projects) > 1 {
		serves = fmt.Sprintf("the host serves the projects %v", c.Projects)
	}
	for _, name := range slices.Sorted(maps.Keys(c.Profiles)) {
		if profile := c.Profiles[name]; profile.NeedsProjects() {
			problems = append(problems, c.Place(events.Problemf(events.Invalid, "profiles."+string(name), "has secrets or a user, and %s", serves).Try(addProjects)))
		}
	}
	return problems
}
