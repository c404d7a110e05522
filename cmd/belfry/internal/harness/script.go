package harness

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/belfry/belfry/cmd/belfry/internal/launch"
	"github.com/belfry/belfry/events"
)

// Scripts runs each testscript file in dir, in parallel. Beside the standard commands there are:
//
//	belfry ARGS                  run the built binary
//	dev [ARGS]                   start belfry dev with its data in $WORK/dev; sets $URL, $NATS and $TOKEN
//	server [ARGS]                the same in $WORK/server; also sets $BELFRY_URL and $BELFRY_TOKEN
//	host ID FILE [PROJECT...]    join and start a host, its data in $WORK/ID and FILE, with variables expanded, in ID.yaml
//	crash NAME, halt NAME        end dev, server or a host by SIGKILL or SIGTERM; its output is in NAME.log
//	restart [-nowait] NAME       start it again at the same addresses
//	eventually REGEXP CMD ARGS   run a program until it succeeds with output that matches
//	capture VAR REGEXP           set VAR to the first group, or else the match, in the last standard output
//	receiver                     serve HTTP at $RECEIVER, adding each request's path and body to received.log
//
// Processes get the serverSettings that the script has set when they start.
func Scripts(t *testing.T, dir string) {
	binary := Binary(t)
	testscript.Run(t, testscript.Params{
		Dir: dir,
		Setup: func(env *testscript.Env) error {
			site := launch.NewSite(binary, env.WorkDir)
			env.Vars = append(env.Vars, site.Env...)
			env.Values[stageKey{}] = &stage{site: site, base: site.Env, processes: map[string]*launch.Process{}, t: env.T()}
			return os.Mkdir(filepath.Join(env.WorkDir, "home"), 0o700)
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"belfry":     runBelfry,
			"dev":        command(0, func(s *stage, args []string) { s.startServer("dev", args) }),
			"server":     command(0, func(s *stage, args []string) { s.startServer("server", args) }),
			"host":       command(2, (*stage).startHost),
			"crash":      command(1, func(s *stage, args []string) { s.named(args[0]).Kill() }),
			"halt":       command(1, func(s *stage, args []string) { s.named(args[0]).Stop() }),
			"restart":    command(1, (*stage).restart),
			"eventually": command(2, (*stage).eventually),
			"capture":    command(2, (*stage).capture),
			"receiver":   command(0, (*stage).startReceiver),
		},
	})
}

type stageKey struct{}

// stage is what one script has started.
type stage struct {
	*testscript.TestScript
	t         testscript.T
	site      *launch.Site
	base      []string
	server    *launch.Server
	processes map[string]*launch.Process
}

func runBelfry(ts *testscript.TestScript, mustFail bool, args []string) {
	if err := ts.Exec("belfry", args...); (err != nil) != mustFail {
		ts.Fatalf("belfry ended with: %v", err)
	}
}

// serverSettings are passed on because a script cannot list its own variables.
var serverSettings = []string{"TZ", "BELFRY_ADMIN_TOKEN", "BELFRY_CLUSTER_SECRET", "BELFRY_DEFAULT_SCHEDULE_TZ", "BELFRY_CA", "BELFRY_NATS_CREDS", "BELFRY_WEBHOOK_OPS"}

func command(leastArgs int, run func(*stage, []string)) func(*testscript.TestScript, bool, []string) {
	return func(ts *testscript.TestScript, negated bool, args []string) {
		if negated || len(args) < leastArgs {
			ts.Fatalf("this command takes at least %d arguments, and no !", leastArgs)
		}
		s := ts.Value(stageKey{}).(*stage)
		s.TestScript, s.site.Env = ts, slices.Clone(s.base)
		for _, name := range serverSettings {
			if value := ts.Getenv(name); value != "" {
				s.site.Env = append(s.site.Env, name+"="+value)
			}
		}
		run(s, args)
	}
}

func (s *stage) keep(p *launch.Process) {
	s.processes[p.Name] = p
	s.Defer(func() {
		p.Stop()
		if t, ok := s.t.(interface{ Failed() bool }); ok && t.Failed() {
			s.t.Log(p.Name, "wrote:\n"+p.Log())
		}
	})
	s.Check(start(p))
}

func (s *stage) named(name string) *launch.Process {
	if s.processes[name] == nil {
		s.Fatalf("nothing called %s was started", name)
	}
	return s.processes[name]
}

func (s *stage) startServer(command string, args []string) {
	s.server = s.site.NewServer(command, command, args...)
	s.keep(s.server.Process)
	s.Setenv("URL", s.server.URL)
	s.Setenv("NATS", s.server.NATS)
	s.Setenv("TOKEN", s.server.Token)
	if command == "server" {
		s.Setenv("BELFRY_URL", s.server.URL)
		s.Setenv("BELFRY_TOKEN", s.server.Token)
	}
}

func (s *stage) startHost(args []string) {
	var projects []events.ProjectName
	for _, name := range args[2:] {
		projects = append(projects, events.ProjectName(name))
	}
	// Variables that the script has not set are left for the host's own commands.
	config := regexp.MustCompile(`\$[A-Z_]+`).ReplaceAllStringFunc(s.ReadFile(args[1]), func(name string) string {
		if value := s.Getenv(name[1:]); value != "" {
			return value
		}
		return name
	})
	host, err := s.server.NewHost(context.Background(), events.HostID(args[0]), config, projects...)
	s.Check(err)
	s.keep(host)
}

func (s *stage) restart(args []string) {
	if p := s.named(args[len(args)-1]); args[0] == "-nowait" {
		s.Check(p.Spawn())
	} else {
		s.Check(start(p))
	}
}

func (s *stage) eventually(args []string) {
	want := regexp.MustCompile("(?m)" + args[0])
	s.Check(eventually(func() error {
		err := s.Exec(args[1], args[2:]...)
		if err == nil && !want.MatchString(s.ReadFile("stdout")) {
			err = fmt.Errorf("the output never matched %s", args[0])
		}
		return err
	}))
}

func (s *stage) capture(args []string) {
	match := regexp.MustCompile("(?m)" + args[1]).FindStringSubmatch(s.ReadFile("stdout"))
	if match == nil {
		s.Fatalf("the output does not match %s", args[1])
	}
	s.Setenv(args[0], match[min(1, len(match)-1)])
}

func (s *stage) startReceiver([]string) {
	log, err := os.OpenFile(s.MkAbs("received.log"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	s.Check(err)
	receiver := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		fmt.Fprintf(log, "%s %s\n", r.URL.Path, strings.TrimSpace(string(body)))
	}))
	s.Defer(func() {
		receiver.Close()
		log.Close()
	})
	s.Setenv("RECEIVER", receiver.URL)
}
