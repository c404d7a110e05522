package client

import (
	"cmp"
	"context"
	"strings"
	"unicode/utf8"

	"github.com/belfry/belfry/engine/api/op"
	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
)

// ReplaceSchedule resets what the draft leaves out. To keep it, start from wire.Schedule.Draft.
func (c Operations) ReplaceSchedule(ctx context.Context, project events.ProjectName, draft events.ScheduleDraft) (wire.Schedule, error) {
	return Do(ctx, c, op.ReplaceSchedule, op.Path{Project: project, Schedule: draft.Name}, op.Both(wire.Precondition{}, draft))
}

// Run reads one run with its steps.
func (c Operations) Run(ctx context.Context, project events.ProjectName, id events.RunID) (wire.Run, error) {
	return Do(ctx, c, op.GetRun, op.Path{Project: project, Run: id}, wire.RunWait{})
}

// CancelRun returns at once; the run ends when its work has.
func (c Operations) CancelRun(ctx context.Context, project events.ProjectName, id events.RunID) (wire.Run, error) {
	return Do(ctx, c, op.CancelRun, op.Path{Project: project, Run: id}, wire.CancelOptions{})
}

// Rerun starts a run with this one's inputs and the current target.
func (c Operations) Rerun(ctx context.Context, project events.ProjectName, id events.RunID) (wire.Started, error) {
	return Do(ctx, c, op.Rerun, op.Path{Project: project, Run: id}, wire.RerunOptions{})
}

// TypeInputs turns inputs that were given as text into the numbers and booleans that the target declares.
// A target that cannot be read leaves them as they are, for the request that uses them to be refused.
func (c Operations) TypeInputs(ctx context.Context, project events.ProjectName, target events.Target, inputs events.JSON) events.JSON {
	var specs events.InputSpecs
	switch target.Kind {
	case events.TargetWorkflow:
		workflow, _ := c.Workflow(ctx, project, events.SourceName(target.Name))
		specs = workflow.Inputs
	case events.TargetEndpoint:
		endpoint, _ := c.Endpoint(ctx, project, target.Route())
		specs = wire.OrZero(wire.OrZero(endpoint.Published).Plan).Inputs
	}
	return specs.FromText(inputs)
}

// AwaitRun returns the run once it has finished.
func (c Operations) AwaitRun(ctx context.Context, project events.ProjectName, id events.RunID) (wire.Run, error) {
	for {
		run, err := Do(ctx, c, op.GetRun, op.Path{Project: project, Run: id}, wire.RunWait{Secs: 30})
		if err != nil || run.Status != events.Running {
			return run, err
		}
	}
}

// SaveScript creates or replaces a script's draft.
func (c Operations) SaveScript(ctx context.Context, project events.ProjectName, name events.SourceName, source string) (wire.Script, error) {
	return Do(ctx, c, op.SaveScript, op.Path{Project: project, Source: name}, op.Both(wire.SavePrecondition{}, wire.ScriptSource{Source: source}))
}

// DeleteScript leaves runs and publications with the copy they have. Unless forced, it refuses one that is in use.
func (c Operations) DeleteScript(ctx context.Context, project events.ProjectName, name events.SourceName, force bool) error {
	return errorOf(Do(ctx, c, op.DeleteScript, op.Path{Project: project, Source: name}, wire.Removal{Force: force}))
}

// SaveWorkflow creates or replaces a workflow's draft.
func (c Operations) SaveWorkflow(ctx context.Context, project events.ProjectName, name events.SourceName, spec events.WorkflowSpec) (wire.Workflow, error) {
	return Do(ctx, c, op.SaveWorkflow, op.Path{Project: project, Source: name}, op.Both(wire.SavePrecondition{}, spec))
}

// DeleteWorkflow leaves runs and publications with the copy they have. Unless forced, it refuses one that is in use.
func (c Operations) DeleteWorkflow(ctx context.Context, project events.ProjectName, name events.SourceName, force bool) error {
	return errorOf(Do(ctx, c, op.DeleteWorkflow, op.Path{Project: project, Source: name}, wire.Removal{Force: force}))
}

// Endpoints lists a project's endpoints.
func (c Operations) Endpoints(ctx context.Context, project events.ProjectName, paging wire.Paging) (wire.Page[wire.Endpoint], error) {
	return Do(ctx, c, op.ListEndpoints, op.Path{Project: project}, wire.EndpointQuery{Paging: paging})
}

// Endpoint reads one endpoint, with the steps and scripts that are published.
func (c Operations) Endpoint(ctx context.Context, project events.ProjectName, route events.Route) (wire.Endpoint, error) {
	return Do(ctx, c, op.GetEndpoint, op.Path{Project: project}, wire.RouteQuery(route))
}

// SaveEndpoint creates or replaces an endpoint's draft.
func (c Operations) SaveEndpoint(ctx context.Context, project events.ProjectName, spec events.EndpointSpec) (wire.Endpoint, error) {
	return Do(ctx, c, op.SaveEndpoint, op.Path{Project: project}, op.Both(wire.SavePrecondition{}, spec))
}

// PublishEndpoint freezes what an endpoint's target is now.
func (c Operations) PublishEndpoint(ctx context.Context, project events.ProjectName, route events.Route) (wire.Endpoint, error) {
	return Do(ctx, c, op.PublishEndpoint, op.Path{Project: project}, op.Both(wire.PublishPrecondition{}, route))
}

// DropCard takes a card off the board, whoever holds it.
func (c Operations) DropCard(ctx context.Context, project events.ProjectName, card events.CardID) error {
	return errorOf(Do(ctx, c, op.DropCard, op.Path{Project: project, Card: card}, wire.CardRemoval{}))
}

// DeleteEndpoint removes the draft and the publication. Unless forced, it refuses one that is in use.
func (c Operations) DeleteEndpoint(ctx context.Context, project events.ProjectName, route events.Route, force bool) error {
	return errorOf(Do(ctx, c, op.DeleteEndpoint, op.Path{Project: project}, wire.EndpointRemoval{RouteQuery: wire.RouteQuery(route), Removal: wire.Removal{Force: force}}))
}

// CallEndpoint starts a run of a published endpoint.
func (c *Client) CallEndpoint(ctx context.Context, project events.ProjectName, route events.Route, inputs events.JSON) (wire.Started, error) {
	route, err := route.Normalize()
	if err != nil {
		return wire.Started{}, err
	}
	path := op.Path{Project: project}.Fill(strings.TrimSuffix(op.CallEndpoint[route.Method].Pattern, "/{path...}")) + route.Path
	response, err := c.send(ctx, request{method: route.Method, path: path, body: []byte(cmp.Or(inputs, events.EmptyObject)), effects: true})
	var started wire.Started
	if err == nil {
		err = readAnswer(response, &started)
	}
	return started, err
}

// Push makes all of the changes or none.
func (c Operations) Push(ctx context.Context, project events.ProjectName, changes []events.Change) error {
	return errorOf(Do(ctx, c, op.Push, op.Path{Project: project}, wire.Push{Changes: changes}))
}

// PreviewPush says what Push would refuse or bring about, and changes nothing.
func (c Operations) PreviewPush(ctx context.Context, project events.ProjectName, changes []events.Change) (events.PushPreview, error) {
	return Do(ctx, c, op.PreviewPush, op.Path{Project: project}, wire.Push{Changes: changes})
}

// RemoveHost forgets a host, its schedules and its token. Unless forced, it refuses one that is in use.
func (c Operations) RemoveHost(ctx context.Context, id events.HostID, force bool) error {
	return errorOf(Do(ctx, c, op.RemoveHost, op.Path{Host: id}, wire.Removal{Force: force}))
}

// Eligibility says of each host whether it could take some work, closest first.
func (c Operations) Eligibility(ctx context.Context, query wire.EligibilityQuery) ([]events.HostVerdict, error) {
	return whole(func(paging wire.Paging) (wire.Page[events.HostVerdict], error) {
		query.Paging = paging
		return Do(ctx, c, op.HostEligibility, op.Path{}, query)
	})
}

// ReplaceSandbox replaces a sandbox's whole definition.
func (c Operations) ReplaceSandbox(ctx context.Context, spec events.SandboxSpec) (wire.Sandbox, error) {
	return Do(ctx, c, op.ReplaceSandbox, op.Path{Host: spec.ID}, op.Both(wire.SandboxPrecondition{}, spec))
}

// DeleteSandbox forgets a sandbox. Unless forced, it refuses one that is in use.
func (c Operations) DeleteSandbox(ctx context.Context, id events.HostID, force bool) error {
	return errorOf(Do(ctx, c, op.DeleteSandbox, op.Path{Host: id}, wire.Removal{Force: force}))
}

// HostSchedules lists a host's own schedules, or with no host, every host's.
func (c Operations) HostSchedules(ctx context.Context, host events.HostID, paging wire.Paging) (wire.Page[wire.HostSchedule], error) {
	return Do(ctx, c, ifNamed(host, op.ListHostSchedules, op.ListAllHostSchedules), op.Path{Host: host}, wire.HostScheduleQuery{Paging: paging})
}

// FiringHostSchedules is HostSchedules with the deleted ones that their hosts still have.
func (c Operations) FiringHostSchedules(ctx context.Context, host events.HostID, paging wire.Paging) (wire.Page[wire.HostSchedule], error) {
	return Do(ctx, c, ifNamed(host, op.ListHostSchedules, op.ListAllHostSchedules), op.Path{Host: host}, wire.HostScheduleQuery{Paging: paging, Deleted: true})
}

// CreateProject needs a server admin.
func (c Operations) CreateProject(ctx context.Context, project events.ProjectName) (wire.Project, error) {
	return Do(ctx, c, op.CreateProject, op.Path{}, wire.NewProject{Name: project})
}

// PatchSettings changes the settings that the patch names.
func (c Operations) PatchSettings(ctx context.Context, project events.ProjectName, patch events.SettingsPatch) (events.Settings, error) {
	return c.PatchSettingsWith(ctx, project, patch, wire.SettingsQuery{})
}

// PatchSettingsWith is PatchSettings with a say in how the patch applies.
func (c Operations) PatchSettingsWith(ctx context.Context, project events.ProjectName, patch events.SettingsPatch, query wire.SettingsQuery) (events.Settings, error) {
	return Do(ctx, c, op.PatchSettings, op.Path{Project: project}, op.Both(query, patch))
}

// Tokens lists a project's tokens, or with no project, the server admins'.
func (c Operations) Tokens(ctx context.Context, project events.ProjectName, paging wire.Paging) (wire.Page[wire.Token], error) {
	return Do(ctx, c, ifNamed(project, op.ListTokens, op.ListServerTokens), op.Path{Project: project}, paging)
}

// CreateToken issues a project's token, or with no project, a server admin's.
func (c Operations) CreateToken(ctx context.Context, project events.ProjectName, token wire.NewToken) (wire.IssuedToken, error) {
	return Do(ctx, c, ifNamed(project, op.CreateToken, op.CreateServerToken), op.Path{Project: project}, token)
}

// RevokeToken revokes one of Tokens.
func (c Operations) RevokeToken(ctx context.Context, project events.ProjectName, id events.TokenID) error {
	return errorOf(Do(ctx, c, ifNamed(project, op.RevokeToken, op.RevokeServerToken), op.Path{Project: project, Token: id}, none{}))
}

// SetSecret creates or replaces a secret.
func (c Operations) SetSecret(ctx context.Context, project events.ProjectName, name events.SecretName, value events.SecretValue) error {
	// JSON would silently replace bytes that are not UTF-8.
	if !utf8.ValidString(string(value)) {
		return events.Within("value", value.Check())
	}
	return errorOf(Do(ctx, c, op.SetSecret, op.Path{Project: project, Secret: name}, wire.NewSecret{Value: value}))
}

// AddressOf is the URL of the server that answered the client last.
func AddressOf(c *Client) string { return c.addresses[c.preferred.Load()] }

// NeedsYou lists what a person must act on.
func (c Operations) NeedsYou(ctx context.Context) ([]wire.Need, error) {
	return whole(func(paging wire.Paging) (wire.Page[wire.Need], error) {
		return Do(ctx, c, op.NeedsYou, op.Path{}, paging)
	})
}
