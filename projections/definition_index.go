package projections

import (
	"cmp"
	"iter"

	"github.com/tidwall/btree"

	"github.com/belfry/belfry/events"
)

// listed is a project's scripts, workflows and endpoints in the order of their lists.
type listed struct {
	scripts   btree.Map[events.SourceName, *Script]
	workflows btree.Map[events.SourceName, *Workflow]
	endpoints btree.Map[string, *Endpoint]
}

// EndpointCursor sorts by path and then by method.
func EndpointCursor(route events.Route) string { return route.Path + "!" + route.Method }

// ScriptsAfter yields the scripts whose names sort after the given one.
func (p *Project) ScriptsAfter(name events.SourceName) iter.Seq[*Script] {
	return ascend(&p.listed.scripts, name)
}

// WorkflowsAfter yields the workflows whose names sort after the given one.
func (p *Project) WorkflowsAfter(name events.SourceName) iter.Seq[*Workflow] {
	return ascend(&p.listed.workflows, name)
}

// EndpointsAfter yields the endpoints that follow an EndpointCursor.
func (p *Project) EndpointsAfter(cursor string) iter.Seq[*Endpoint] {
	return ascend(&p.listed.endpoints, cursor)
}

// setScript and the two like it delete what is nil.
func (p *Project) setScript(name events.SourceName, script *Script) {
	p.plans = nil
	setListed(p.Scripts, name, &p.listed.scripts, name, script)
}

func (p *Project) setWorkflow(name events.SourceName, workflow *Workflow) {
	p.plans = nil
	setListed(p.Workflows, name, &p.listed.workflows, name, workflow)
}

func (p *Project) setEndpoint(route events.Route, endpoint *Endpoint) {
	setListed(p.Endpoints, route.String(), &p.listed.endpoints, EndpointCursor(route), endpoint)
}

func setListed[K cmp.Ordered, T any](stored map[K]*T, key K, list *btree.Map[K, *T], cursor K, item *T) {
	if item == nil {
		delete(stored, key)
		list.Delete(cursor)
	} else {
		stored[key] = item
		list.Set(cursor, item)
	}
}

func (p *Project) adoptDefinitions() {
	for name, script := range p.Scripts {
		p.setScript(name, script)
	}
	for name, workflow := range p.Workflows {
		p.setWorkflow(name, workflow)
	}
	for _, endpoint := range p.Endpoints {
		p.setEndpoint(endpoint.Spec.Route, endpoint)
	}
}
