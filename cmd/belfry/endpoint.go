package main

import (
	"cmp"

	"github.com/spf13/cobra"

	"github.com/belfry/belfry/cmd/belfry/internal/edit"
	"github.com/belfry/belfry/cmd/belfry/internal/render"
	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/internal/words"
)

func init() { addCommand(groupWork, endpointCommand) }

func endpointCommand() *cobra.Command {
	return parentCommand(&cobra.Command{
		Use: "endpoint", Aliases: []string{"endpoints"}, Short: "Publish a frozen script or workflow at a method and path",
		Example: `  belfry endpoint save POST /reports --script reports/nightly --roles member,scheduler --publish
  belfry endpoint call POST /reports --input team=ops -f`,
	},
		endpointSaveCommand(),
		routeCommand("publish", "Freeze the target as it is now, for calls and schedules", func(s *session, route events.Route) error {
			return s.showEndpoint(s.api.PublishEndpoint(s.ctx, s.project, route))
		}),
		listCommand(listOf("List endpoints"), pages(listEndpoints), render.Endpoints, try("No endpoints yet.", "endpoint save POST /PATH --script FOLDER/NAME --publish")),
		routeCommand("show", "Show an endpoint's draft and publication", func(s *session, route events.Route) error {
			endpoint, err := s.api.Endpoint(s.ctx, s.project, route)
			if err != nil {
				return err
			}
			return s.Result(endpoint, func() { render.Endpoint(s.Printer, endpoint) })
		}),
		endpointCallCommand(), endpointDeleteCommand())
}

func listEndpoints(s *session, paging wire.Paging) (wire.Page[wire.Endpoint], error) {
	return s.api.Endpoints(s.ctx, s.project, paging)
}

var completeRoute = completeEach(completeWords("GET", "POST", "PUT", "PATCH", "DELETE"), completeList(listEndpoints,
	func(e wire.Endpoint) (string, string) { return e.Path, e.Target.String() }))

func routeOf(args []string) (events.Route, error) {
	return events.Route{Method: args[0], Path: args[1]}.Normalize()
}

func routeCommand(name, short string, run func(*session, events.Route) error) *cobra.Command {
	return clientCommand(&cobra.Command{Use: name + " METHOD PATH", Short: short, Args: argsAsInUse, ValidArgsFunction: completeRoute}, func(s *session, args []string) error {
		route, err := routeOf(args)
		if err != nil {
			return err
		}
		return run(s, route)
	})
}

func (s *session) showEndpoint(endpoint wire.Endpoint, err error) error {
	if err != nil {
		return err
	}
	return s.Result(endpoint, func() {
		if published := endpoint.Published; published != nil && published.Version == endpoint.DraftVersion {
			s.Line("%s is published, with version %s of %s.", endpoint.Route, words.ShortID(published.Version), published.Target)
			s.Hint("Call it with `%s`, or over HTTP at /projects/%s/call%s.", s.suggest("endpoint call %s", endpoint.Route), s.project, endpoint.Path)
			return
		}
		s.Line("Saved the draft of %s.", endpoint.Route)
		s.Hint("Put it into effect with `%s`.", s.suggest("endpoint publish %s", endpoint.Route))
	})
}

func endpointSaveCommand() *cobra.Command {
	var flags *edit.Flags[events.EndpointSpec]
	var publish bool
	cmd := routeCommand("save", "Create an endpoint's draft, or change what the flags name", func(s *session, route events.Route) error {
		endpoint, err := s.api.EditEndpoint(s.ctx, s.project, route, func(spec *events.EndpointSpec, exists bool) error {
			return cmp.Or(edit.OneOf(flags.Given(edit.TargetFlags...), !exists, "say what it runs, with --script or --workflow"), flags.Apply(spec))
		})
		if err == nil && publish {
			endpoint, err = s.api.PublishEndpoint(s.ctx, s.project, route)
		}
		return s.showEndpoint(endpoint, flags.Blame(err))
	})
	cmd.Aliases = []string{"put", "create", "update"}
	flags = edit.AddWithUnset(cmd, edit.Endpoint())
	cmd.Flags().BoolVar(&publish, "publish", false, "also publish it")
	completeWorkFlags(cmd)
	return cmd
}

func endpointCallCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "call METHOD PATH", Short: "Start a run of a published endpoint", ValidArgsFunction: completeRoute}
	flags := edit.Add(cmd, edit.Inputs())
	return startCommand(cmd, func(s *session, args []string) (wire.Started, error) {
		var inputs events.JSON
		route, err := routeOf(args)
		if err = cmp.Or(err, flags.Apply(&inputs)); err != nil {
			return wire.Started{}, err
		}
		return s.api.CallEndpoint(s.ctx, s.project, route, s.api.TypeInputs(s.ctx, s.project, route.Target(), inputs))
	})
}

func endpointDeleteCommand() *cobra.Command {
	var force bool
	cmd := routeCommand("delete", "Delete an endpoint's draft and publication", func(s *session, route events.Route) error {
		if err := s.api.DeleteEndpoint(s.ctx, s.project, route, force); err != nil {
			return err
		}
		return s.Result(deleted{[]string{route.String()}}, func() { s.Line("Deleted endpoint %s.", route) })
	})
	cmd.Flags().BoolVar(&force, "force", false, "even if a schedule calls it")
	return cmd
}
