// Package console is Belfry's web console. Each page is drawn on the server
// from the API's own operations, so it shows and allows just what the API would.
package console

import (
	"crypto/cipher"
	"net/http"
	"strings"
	"sync"

	"github.com/belfry/belfry/engine/api"
	"github.com/belfry/belfry/engine/node"
	"github.com/belfry/belfry/events"
)

// Root is the path under which the console lives.
const Root = "/console/"

// Config describes a console.
type Config struct {
	Node *node.Node
	API  *api.Service
	// Secret seals cookies. Servers that share it take each other's.
	Secret string
	// Hosts are the names, besides localhost and IP addresses, under which it answers over plain HTTP.
	Hosts []string
}

// Console is an http.Handler for Root and all below it. It sends "/" there.
type Console struct {
	Config
	// These wait for the first request, so that a server with no viewer pays nothing.
	routes func() http.Handler
	seal   func() cipher.AEAD
	// links holds the credential of each unused sign-in link, by the hash of its code.
	links sync.Map
}

// New returns a console.
func New(config Config) *Console {
	c := &Console{Config: config}
	c.routes, c.seal = sync.OnceValue(c.newRoutes), sync.OnceValue(c.newSeal)
	return c
}

func (c *Console) ServeHTTP(w http.ResponseWriter, r *http.Request) { c.routes().ServeHTTP(w, r) }

func projectPath(project events.ProjectName) string { return Root + "p/" + string(project) + "/" }

// inProject are the routes below a project's path. A page changes nothing; a POST is a form's action.
var inProject = map[string]func(*visit) error{
	"GET {$}": (*visit).overview,

	"GET schedules":                (*visit).schedules,
	"GET schedules/{name}":         (*visit).schedule,
	"GET schedules/{name}/edit":    (*visit).editSchedule,
	"GET new/schedule":             (*visit).newSchedule,
	"POST new/schedule":            (*visit).createSchedule,
	"POST schedules/{name}/edit":   (*visit).replaceSchedule,
	"POST schedules/{name}/{verb}": (*visit).driveSchedule,
	"POST bulk/{verb}":             (*visit).driveSchedules,
	"POST firing/release":          (*visit).releaseFiring,
	"POST preview":                 (*visit).previewSchedule,

	"GET runs":               (*visit).runs,
	"GET search-output":      (*visit).searchOutput,
	"GET runs/{run}":         (*visit).run,
	"GET runs/{run}/output":  (*visit).output,
	"POST runs/{run}/{verb}": (*visit).driveRun,

	"GET runs/{run}/files":                (*visit).runFiles,
	"GET runs/{run}/steps":                (*visit).steps,
	"GET runs/{run}/steps/{step}/files":   (*visit).stepFiles,
	"POST runs/{run}/steps/{step}/{verb}": (*visit).reviewStep,

	"GET hosts":                               (*visit).hosts,
	"GET hosts/{host}":                        (*visit).host,
	"GET eligibility":                         (*visit).eligibility,
	"POST new/host":                           (*visit).joinHost,
	"POST new/sandbox":                        (*visit).createSandbox,
	"POST hosts/{host}/{verb}":                (*visit).driveHost,
	"GET hosts/{host}/schedules/{id}":         (*visit).hostSchedule,
	"GET hosts/{host}/schedules/{id}/edit":    (*visit).editHostSchedule,
	"GET hosts/{host}/new-schedule":           (*visit).editHostSchedule,
	"POST hosts/{host}/new-schedule":          (*visit).createHostSchedule,
	"POST hosts/{host}/schedules/{id}/edit":   (*visit).patchHostSchedule,
	"POST hosts/{host}/schedules/{id}/{verb}": (*visit).driveHostSchedule,
	"POST hosts/{host}/preview":               (*visit).previewHostSchedule,

	"GET all-schedules":                     (*visit).allSchedules,
	"GET scripts":                           (*visit).scripts,
	"GET scripts/{folder}/{file}":           scripts.show,
	"GET scripts/{folder}/{file}/edit":      scripts.edit,
	"GET new/script":                        scripts.edit,
	"POST new/script":                       scripts.save,
	"POST scripts/{folder}/{file}/edit":     scripts.save,
	"POST scripts/{folder}/{file}/{verb}":   scripts.drive,
	"GET workflows":                         (*visit).workflows,
	"GET workflows/{folder}/{file}":         workflows.show,
	"GET workflows/{folder}/{file}/edit":    workflows.edit,
	"GET new/workflow":                      workflows.edit,
	"POST new/workflow":                     workflows.save,
	"POST workflows/{folder}/{file}/edit":   workflows.save,
	"POST workflows/{folder}/{file}/{verb}": workflows.drive,
	"GET endpoints":                         (*visit).endpoints,
	"GET endpoint":                          (*visit).endpoint,
	"GET endpoint/edit":                     (*visit).editEndpoint,
	"GET new/endpoint":                      (*visit).editEndpoint,
	"POST new/endpoint":                     (*visit).saveEndpoint,
	"POST endpoint/edit":                    (*visit).saveEndpoint,
	"POST endpoint/{verb}":                  (*visit).driveEndpoint,

	"GET board":                (*visit).board,
	"POST new/card":            (*visit).addCard,
	"GET cards/{card}":         (*visit).card,
	"GET cards/{card}/output":  (*visit).cardOutput,
	"POST cards/{card}/cancel": (*visit).cancelCard,
	"POST cards/{card}/retry":  (*visit).retryCard,
	"POST cards/{card}/drop":   (*visit).dropCard,

	"GET secrets":                  (*visit).secrets,
	"POST new/secret":              (*visit).setSecret,
	"POST secrets/{secret}/delete": (*visit).deleteSecret,

	"GET alerts":                  (*visit).alerts,
	"POST new/sink":               (*visit).addSink,
	"POST sinks/test":             (*visit).testSink,
	"POST sinks/remove":           (*visit).removeSink,
	"POST new/silence":            (*visit).silence,
	"POST silences/{silence}/end": (*visit).unsilence,

	"GET audit":      (*visit).eventLog,
	"GET replay":     (*visit).replay,
	"GET definition": (*visit).pastDefinition,

	"GET ": (*visit).noPage,
}

func (c *Console) newRoutes() http.Handler {
	mux := http.NewServeMux()
	for route, serve := range inProject {
		method, path, _ := strings.Cut(route, " ")
		mux.Handle(method+" "+projectPath("{project}")+path, c.handle(func(v *visit) error {
			if err := v.enterProject(); err != nil {
				return err
			}
			return serve(v)
		}))
	}
	mux.Handle("GET /{$}", http.RedirectHandler(Root, http.StatusFound))
	mux.Handle("GET "+Root+"{$}", c.handle((*visit).home))
	mux.Handle("GET "+Root+"sign-in", c.handle((*visit).signInPage))
	mux.Handle("POST "+Root+"sign-in", c.handle((*visit).signIn))
	mux.Handle("GET "+Root+"sign-in/provider", c.handle((*visit).goToProvider))
	mux.Handle("GET "+Root+"sign-in/callback", c.handle((*visit).returnFromProvider))
	mux.Handle("GET "+Root+"welcome", c.handle((*visit).welcomePage))
	mux.Handle("POST "+Root+"welcome", c.handle((*visit).redeemLink))
	mux.Handle("POST "+Root+"sign-out", c.handle((*visit).signOut))
	mux.HandleFunc("GET "+Root+"assets/{version}/{file}", serveAsset)
	mux.Handle("GET /", c.handle((*visit).noPage))
	mux.Handle("GET "+Root, c.handle((*visit).noPage))
	return c.guard(mux)
}
