package console

import (
	"cmp"

	"github.com/belfry/belfry/engine/api/client"
	"github.com/belfry/belfry/engine/api/op"
	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
)

func init() {
	inProject["GET projects"] = (*visit).projects
	inProject["POST new/project"] = (*visit).createProject
	inProject["POST project/{verb}"] = (*visit).driveProject
	inProject["POST firing/hold"] = (*visit).holdFiring
	inProject["POST hosts/{host}/projects"] = (*visit).grantHost
}

// AdminTabs are the pages under Settings that the viewer may open.
func (f *frame) AdminTabs() []choice {
	pages := []string{"settings=This project", "tokens=Tokens"}
	if f.ServerAdmin {
		pages = append(pages, "projects=All projects", "server-tokens=Server tokens", "people=People")
	}
	return f.Tabs(pages...)
}

func (v *visit) projects() error {
	firing, noFiring := v.api.Firing(v.ctx)
	page, noPage := v.api.Projects(v.ctx, v.paging("cursor"))
	if err := cmp.Or(noFiring, noPage); err != nil {
		return err
	}
	return v.render("projects", "Projects", struct {
		listing[wire.Project]
		Firing wire.Firing
	}{listingOf(v, "cursor", page), firing})
}

func (v *visit) createProject() error {
	created, err := client.Do(v.ctx, v.api, op.CreateProject, op.Path{}, wire.NewProject{Name: textOf[events.ProjectName](v.form, "name"), Reuse: v.form.checked("reuse")})
	if err != nil {
		return err
	}
	return v.answer(outcome{Location: projectPath(created.Name), Notice: "Created " + string(created.Name)})
}

func (v *visit) driveProject() error {
	switch v.r.PathValue("verb") {
	case "pause":
		return v.done(errorOf(v.api.PauseProject(v.ctx, v.project)), "Paused "+string(v.project), "settings")
	case "resume":
		return v.done(errorOf(v.api.ResumeProject(v.ctx, v.project)), "Resumed "+string(v.project), "settings")
	case "delete":
		return v.deleteProject()
	}
	return v.noPage()
}

func (v *visit) deleteProject() error {
	if err := v.session.May("", events.RoleAdmin); err != nil {
		return err
	}
	if v.form.text("name") != string(v.project) {
		return events.Problemf(events.Invalid, "name", "is not this project's name").Try("type %s", v.project)
	}
	if err := v.api.DeleteProject(v.ctx, v.project, wire.Removal{Force: v.form.checked("force")}); err != nil {
		return err
	}
	return v.answer(outcome{Location: projectPath(events.DefaultProject) + "projects", Notice: "Deleted " + string(v.project)})
}

func (v *visit) holdFiring() error {
	return v.done(errorOf(v.api.HoldFiring(v.ctx, wire.FiringHold{Detail: v.form.text("detail")})), "Nothing fires until you release it", "")
}

func (v *visit) grantHost() error {
	grant := wire.HostGrant{AllProjects: v.form.checked("all_projects")}
	if !grant.AllProjects {
		grant.Projects = listOf[events.ProjectName](v.form, "projects")
	}
	host, err := v.api.GrantHost(v.ctx, v.hostID(), grant)
	return v.done(err, "Saved the projects of "+string(host.ID), "hosts/"+string(host.ID))
}
