package console

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/belfry/belfry/engine/api/client"
	"github.com/belfry/belfry/engine/api/op"

	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
)

func (v *visit) hostID() events.HostID { return events.HostID(v.r.PathValue("host")) }

// serving keeps the hosts of the project that is being viewed.
func (v *visit) serving(hosts []wire.Host) []wire.Host {
	return slices.DeleteFunc(hosts, func(h wire.Host) bool { return !slices.Contains(h.Projects, v.project) })
}

// offers names the first few things that a host can run, and counts the rest.
func offers(host wire.Host, most int) (names []string) {
	if host.AllowScripts {
		names = append(names, "scripts")
	}
	for _, profile := range slices.Concat(host.Profiles, host.Crews) {
		names = append(names, string(profile.Name))
	}
	if extra := len(names) - most; extra > 1 {
		names = append(names[:most], fmt.Sprint("+", extra))
	}
	return names
}

// hosts lists all that the viewer can see, whatever their project, since the fleet is shared.
func (v *visit) hosts() error {
	page, err := v.api.Hosts(v.ctx, v.paging("cursor"))
	if err != nil {
		return err
	}
	return v.render("hosts", "Hosts", listingOf(v, "cursor", page))
}

func (v *visit) host() error {
	host, noHost := v.api.Host(v.ctx, v.hostID())
	own, noOwn := v.hostScheduleListing(v.hostID())
	if err := cmp.Or(noHost, noOwn); err != nil {
		return err
	}
	return v.render("host", string(host.ID), struct {
		wire.Host
		Own listing[hostScheduleRow]
	}{host, own})
}

type eligibilityPage struct {
	Verdicts    listing[events.HostVerdict]
	Problem     string
	Suggestions []*field
}

func (v *visit) eligibility() error {
	verdicts, err := client.Do(v.ctx, v.api, op.HostEligibility, op.Path{}, wire.EligibilityQuery{
		Paging: v.paging("cursor"), Project: v.project, Kind: textOf[events.WorkKind](v.form, "kind"),
		Profile: textOf[events.ProfileName](v.form, "profile"), Repo: textOf[events.RepoName](v.form, "repo"), RunOn: textOf[events.RunOn](v.form, "runOn"),
	})
	page := eligibilityPage{Verdicts: listingOf(v, "cursor", verdicts), Suggestions: v.fleetSuggestions().lists()}
	page.Problem, err = filterProblem(err)
	if err != nil {
		return err
	}
	return v.render("eligibility", "Who can run it?", page)
}

// filterProblem separates what is wrong with a page's filters, which the page itself shows, from any other error.
func filterProblem(err error) (string, error) {
	if wire.Is(err, events.Invalid) || wire.Is(err, events.NotFound) {
		return sentence(err.Error()), nil
	}
	return "", err
}

func (v *visit) joinHost() error {
	joined, err := v.api.JoinHost(v.ctx, wire.NewHost{ID: textOf[events.HostID](v.form, "id"), Projects: listOf[events.ProjectName](v.form, "projects"), Rejoin: v.form.checked("rejoin")})
	if err != nil {
		return err
	}
	return v.fragment("joined", joined)
}

func (v *visit) createSandbox() error {
	f := v.form
	spec := events.SandboxSpec{
		ID: textOf[events.HostID](f, "id"), Launcher: textOf[events.ProfileName](f, "launcher"), Projects: listOf[events.ProjectName](f, "projects"),
		Repos: listOf[events.RepoName](f, "repos"), Profiles: listOf[events.ProfileName](f, "profiles"),
	}
	return v.done(errorOf(v.api.CreateSandbox(v.ctx, spec)), "Launching "+string(spec.ID), "hosts/"+string(spec.ID))
}

func (v *visit) driveHost() error {
	id := v.hostID()
	switch v.r.PathValue("verb") {
	case "drain":
		return v.done(errorOf(v.api.DrainHost(v.ctx, id)), string(id)+" takes no new work", "")
	case "undrain":
		return v.done(errorOf(v.api.UndrainHost(v.ctx, id)), string(id)+" takes work again", "")
	case "start":
		return v.done(errorOf(v.api.StartSandbox(v.ctx, id)), "Launching "+string(id), "")
	case "stop":
		return v.done(errorOf(v.api.StopSandbox(v.ctx, id)), "Stopped "+string(id), "")
	case "remove":
		return v.done(v.api.RemoveHost(v.ctx, id, v.form.checked("force")), "Removed "+string(id), "hosts")
	}
	return v.noPage()
}
