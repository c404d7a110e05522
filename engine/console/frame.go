package console

import (
	"cmp"
	"context"
	"maps"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
)

// frame is what a template is given: all that surrounds a page, and the page's own Data.
type frame struct {
	Title string
	Data  any
	// Base is what the page's links are relative to, and Here is its own address.
	Base, Here string
	Query      url.Values
	Now        time.Time
	// Seq is no later than anything on the page. A Live page asks for itself again once the journal is past it.
	Seq  uint64
	Live bool

	Theme string
	Zone  *time.Location
	Who   wire.Identity
	// These say what the viewer may do, so that pages can leave out the rest.
	Member, Editor, ServerAdmin bool

	Project  wire.Project
	Projects []wire.Project
	Needs    []wire.Need
	Section  section
	// page is the path below Base.
	page string
}

// section is an entry in the navigation.
type section struct{ Name, Path, Icon, Key string }

var sections = []section{
	{"Overview", "", "overview", "o"},
	{"Schedules", "schedules", "schedules", "s"},
	{"Runs", "runs", "runs", "r"},
	{"Hosts", "hosts", "hosts", "h"},
	{"Workflows", "workflows", "workflows", "w"},
	{"Board", "board", "board", "b"},
	{"Alerts", "alerts", "alert", "l"},
	{"Secrets", "secrets", "secrets", "e"},
	{"Audit", "audit", "audit", "a"},
	{"Settings", "settings", "settings", "t"},
}

// Sections are those that the viewer may open.
func (f *frame) Sections() []section {
	return slices.DeleteFunc(slices.Clone(sections), func(s section) bool {
		return (s.Path == "secrets" || s.Path == "settings") && f.Who.Role != events.RoleAdmin
	})
}

// sectionOf finds a page's section by the first word of its path.
func sectionOf(page string) section {
	word, _, _ := strings.Cut(strings.TrimPrefix(page, "new/"), "/")
	switch word {
	case "schedule":
		word = "schedules"
	case "search-output":
		word = "runs"
	case "cards":
		word = "board"
	case "tokens", "server-tokens", "projects", "people":
		word = "settings"
	case "eligibility":
		word = "hosts"
	case "workflow", "script", "scripts", "endpoint", "endpoints", "all-schedules":
		word = "workflows"
	case "replay", "definition":
		word = "audit"
	}
	return sections[max(0, slices.IndexFunc(sections, func(s section) bool { return s.Path == word }))]
}

func (v *visit) fillFrame() error {
	v.Seq, _ = v.console.Node.Changed()
	project, noProject := v.api.Project(v.ctx, v.project)
	projects, noList := v.api.Projects(v.ctx, wire.Paging{})
	needs, noNeeds := v.api.NeedsYou(v.ctx)
	if err := cmp.Or(noProject, noList, noNeeds); err != nil {
		return err
	}
	v.Project, v.Projects, v.Needs, v.Who = project, projects.Items, needs, v.session.WhoAmI()
	v.Member, v.Editor, v.ServerAdmin = v.session.Has(v.project, events.RoleMember), v.session.Has(v.project, events.RoleEditor), v.session.IsServerAdmin()
	v.Who.Role = v.session.RoleIn(v.project)
	v.Base, v.Live = projectPath(v.project), true
	v.page = strings.TrimPrefix(v.r.URL.Path, v.Base)
	v.Section = sectionOf(v.page)
	return nil
}

// NeedCount includes the needs that the list only sums up.
func (f *frame) NeedCount() int { return events.CountNeeds(f.Needs) }

// With is the page's address with one parameter set, or with an empty value, removed.
func (f *frame) With(name, value string) string {
	query := maps.Clone(f.Query)
	query.Set(name, value)
	if value == "" {
		query.Del(name)
	}
	return (&url.URL{Path: f.Base + f.page, RawQuery: query.Encode()}).String()
}

// choice is one of a row of links.
type choice struct {
	Label, Link string
	Current     bool
}

// Tabs are sibling pages, each given as "path=Label".
func (f *frame) Tabs(pages ...string) (tabs []choice) {
	for _, page := range pages {
		path, label, _ := strings.Cut(page, "=")
		tabs = append(tabs, choice{label, path, path == f.page})
	}
	return tabs
}

const pageSize = 50

// listing is a page of a list, with links to the first and the next.
type listing[T any] struct {
	Items       []T
	First, Next string
}

// paging is the place that a query parameter names.
func (v *visit) paging(parameter string) wire.Paging {
	return wire.Paging{Limit: pageSize, Cursor: v.Query.Get(parameter)}
}

func listingOf[T any](v *visit, parameter string, page wire.Page[T]) listing[T] {
	list := listing[T]{Items: page.Items}
	if v.Query.Get(parameter) != "" {
		list.First = v.With(parameter, "")
	}
	if page.Next != "" {
		list.Next = v.With(parameter, page.Next)
	}
	return list
}

// renderList draws a page that is one of the project's lists and nothing else.
func renderList[T any](v *visit, name, title string, list func(context.Context, events.ProjectName, wire.Paging) (wire.Page[T], error)) error {
	page, err := list(v.ctx, v.project, v.paging("cursor"))
	if err != nil {
		return err
	}
	return v.render(name, title, listingOf(v, "cursor", page))
}
