package catalogue

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/hostproto"
	"github.com/belfry/belfry/hostd/config"
)

func TestAVariableStaysOnePartOfAnAddress(t *testing.T) {
	task := &Task{Variables: map[string]string{"PW": "a/b@c d&e#", "BASE": "https://x/y?k=1", "PATH": "T0/B1", "QUERY": "a=1&b=%2F"}}
	for text, want := range map[string]string{
		"https://x/?k=${PW}&l=${PATH}": "https://x/?k=a%2Fb%40c%20d%26e%23&l=T0%2FB1",
		"nats://me:${PW}@x:4222":       "nats://me:a%2Fb%40c%20d%26e%23@x:4222",
		"https://x/${PATH}/@me":        "https://x/T0/B1/@me",
		"https://x/?${QUERY}":          "https://x/?a=1&b=%2F",
		"${BASE}":                      "https://x/y?k=1",
	} {
		if got, err := task.expand("url", text); got != want || err != nil {
			t.Errorf("%s gives %s, %v", text, got, err)
		}
	}
	if got, _ := task.expand("headers.X", "?k=${PW}"); got != "?k=a/b@c d&e#" {
		t.Errorf("a header is %s", got)
	}
}

// open writes files, of which one is host.yaml, and returns the catalogue and its directory.
func open(t *testing.T, files map[string]string) (*Catalogue, string) {
	t.Helper()
	dir := t.TempDir()
	for name, text := range files {
		path := filepath.Join(dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), 0o700)); err != nil {
			t.Fatal(err)
		}
	}
	file, err := config.Load(filepath.Join(dir, "host.yaml"))
	if err != nil {
		t.Fatal(err)
	}
	return New(file, nil), dir
}

func TestWhatWouldNotWorkAsWrittenIsSaid(t *testing.T) {
	c, _ := open(t, map[string]string{
		"x.env":     "PIN=739\nPORT=80\nDEBUG=1\n",
		"host.yaml": "id: a\ncgroup_dir: .\ndirectories: [x.env]\nprofiles:\n  p: {command: [sh], env_file: x.env, max_memory: 64MiB}\n",
	})
	said := fmt.Sprint(c.Check(), c.Cautions)
	for _, want := range []string{"not a directory", "profiles.p.max_memory: is not enforced", "PORT is not masked"} {
		if !strings.Contains(said, want) {
			t.Errorf("%q is not in %s", want, said)
		}
	}
	if _, err := c.Directory(c.Directories[0]); err == nil {
		t.Error("a file passes for a directory")
	}
	if got := c.Masker.String("739 80 1"); got != "*** 80 1" || len(c.Cautions) != 2 {
		t.Errorf("masked to %q, with cautions %v", got, c.Cautions)
	}
}

func TestCheckNamesTheCause(t *testing.T) {
	for profile, want := range map[string]string{
		"{command: [./crlf], dir: .}":                             "has CRLF line ends",
		"{command: [./env], dir: .}":                              "has CRLF line ends",
		"{command: [./bom], dir: .}":                              "byte order mark",
		"{command: [./orphan], dir: .}":                           "needs the interpreter /no/such/python",
		`{http: {url: "http://example", headers: {"X Team": a}}}`: `profiles.p.http.headers.X Team: "X Team" is not a header's name`,
		`{http: {url: "example/tick"}}`:                           "profiles.p.http.url: is not a valid address",
		`{nats: {url: "http://example", subject: a}}`:             "profiles.p.nats.url: is not a valid address",
		"{command: [sh], user: no-such-user}":                     `there is no user "no-such-user"`,
	} {
		c, _ := open(t, map[string]string{
			"crlf": "#!/bin/sh\r\n", "env": "#!/usr/bin/env sh\r\n", "bom": "\ufeff#!/bin/sh\n", "orphan": "#!/no/such/python\n",
			"host.yaml": "id: a\nprofiles:\n  p: " + profile,
		})
		if faults := fmt.Sprint(c.Check()); !strings.Contains(faults, want) {
			t.Errorf("%s gives %s", profile, faults)
		}
	}
}

func TestAnEnvFileThatOthersCanReadIsAWarning(t *testing.T) {
	c, dir := open(t, map[string]string{"x.env": "KEY=hunter2", "host.yaml": "{id: a, profiles: {p: {command: [sh], env_file: x.env}}}"})
	if err := os.Chmod(filepath.Join(dir, "x.env"), 0o644); err != nil || len(c.Cautions) > 0 || !c.Stale() {
		t.Fatal(err, c.Cautions)
	}
	if cautions := fmt.Sprint(New(c.File, c).Cautions); !strings.Contains(cautions, "x.env can be read by other users") {
		t.Error(cautions)
	}
}

func TestAProfileRunsOnlyForItsProjects(t *testing.T) {
	c, _ := open(t, map[string]string{"x.env": "", "host.yaml": `id: h
projects: [a, b]
profiles:
  open: {command: [sh]}
  ofb: {command: [sh], env_file: x.env, projects: [b]}
  unnamed: {command: [sh], env_file: x.env}
crews:
  withb: {members: [{profile: open}, {profile: ofb}]}
  withunnamed: {members: [{profile: ofb}, {profile: unnamed}]}`})
	for name, want := range map[events.ProfileName]string{"open": "ab", "ofb": "b", "unnamed": "", "withb": "b", "withunnamed": ""} {
		kind, allowed := events.WorkProfile, ""
		if c.crews[name] != nil {
			kind = events.WorkCrew
		}
		for _, project := range []events.ProjectName{"a", "b"} {
			if _, _, err := c.Find(&hostproto.Dispatch{Kind: kind, Name: name, Work: hostproto.Work{Project: project}}); err == nil {
				allowed += string(project)
			}
		}
		if allowed != want {
			t.Errorf("%s runs for %q", name, allowed)
		}
	}
	if faults := c.Check(); len(faults) != 1 || !strings.Contains(faults[0].Error(), ":6: profiles.unnamed") || !strings.Contains(faults[0].Error(), "add projects:") {
		t.Errorf("the faults are %v", faults)
	}
	if crews := c.Offer("").Crews; !slices.Equal(crews[0].Projects, []events.ProjectName{"b"}) || crews[1].Projects != nil || !crews[1].Private {
		t.Errorf("the crews are offered as %+v", crews)
	}
}

func TestASchedulesEnvFileIsItsOwn(t *testing.T) {
	c, dir := open(t, map[string]string{
		"all.env": "SHARED=everyone", "jobs/dump.env": "PASSWORD=hunter2", "jobs/broken.env": "oops",
		"host.yaml": "{id: h, allow_scripts: true, scripts: {a: {env_file: all.env, env_dir: jobs}}}",
	})
	for key, want := range map[scriptKey]string{
		{"a", "dump"}: "everyone hunter2 false", {"a", "report"}: "everyone  false", {"a", "broken"}: "everyone  true", {"b", "dump"}: "  false",
	} {
		work, _, err := c.Find(&hostproto.Dispatch{Kind: events.WorkScript, Work: hostproto.Work{Project: key.project, Schedule: key.schedule}})
		if err != nil {
			t.Fatal(err)
		}
		if task := work.Tasks[0]; fmt.Sprintf("%s %s %v", task.Variables["SHARED"], task.Variables["PASSWORD"], task.Fault != nil) != want {
			t.Errorf("%v gets %v, %v", key, task.Variables, task.Fault)
		}
	}
	if masked := c.Masker.String("hunter2"); masked != "***" {
		t.Errorf("masked to %s", masked)
	}
	if err := os.WriteFile(filepath.Join(dir, "jobs/new.env"), nil, 0o600); err != nil || !c.Stale() {
		t.Errorf("a new file goes unnoticed: %v", err)
	}
}

func TestAUserMayComeFromADirectoryService(t *testing.T) {
	c, dir := open(t, map[string]string{
		"getent":    "#!/bin/sh\necho 'ldap-ada:*:70001:70002:Ada:/home/ada:/bin/sh'",
		"id":        "#!/bin/sh\necho 70002 $EXTRA_GROUP",
		"host.yaml": "{id: h, profiles: {p: {command: [sh], user: ldap-ada}}}",
	})
	t.Setenv("PATH", dir)
	t.Setenv("EXTRA_GROUP", "70003")
	c = New(c.File, c)
	if got := c.logins["ldap-ada"]; got.home != "/home/ada" || fmt.Sprint(got.credential) != "{70001 70002 [70002 70003] false}" {
		t.Errorf("got %+v", got)
	}
	t.Setenv("EXTRA_GROUP", "")
	c.loginsRead = c.loginsRead.Add(-2 * loginRefresh)
	if !c.Stale() {
		t.Error("a group that was taken away goes unnoticed")
	}
}
