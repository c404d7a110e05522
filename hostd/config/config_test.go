package config_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/belfry/belfry/hostd/config"
)

const example = `id: db1
labels: {zone: eu, rack: 007}
projects: [default]
scripts: {default: {user: jobs, env_file: jobs.env}}
directories: [/srv/backup/]
repos:
  - {name: acme/api, path: /src/api}
  - {name: acme/web, path: /src/web, url: "ssh://git.example/web", clone: on_demand}
profiles:
  backup: {command: [/usr/local/bin/backup, --full, 010], env_file: /etc/backup.env, max_memory: 1.5GiB}
  "belai:builder": {command: [my-agent], board: true}
  ping: {http: {url: "http://127.0.0.1:9000/tick", method: put}}
  resize: {nats: {url: "nats://127.0.0.1:4333", subject: images.resize}}
crews:
  delivery: {members: [{profile: "belai:builder", replicas: 2}, {profile: backup}]}
`

func load(t *testing.T, dir, text string) (*config.File, error) {
	path := filepath.Join(dir, "host.yaml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return config.Load(path)
}

func TestExample(t *testing.T) {
	dir := t.TempDir()
	file, err := load(t, dir, example)
	if err != nil {
		t.Fatal(err)
	}
	offer, _ := json.Marshal(file.Offer())
	want := `{"labels":{"rack":"007","zone":"eu"},"projects":["default"],"max_workers":4,"directories":["/srv/backup"],` +
		`"repos":[{"name":"acme/api"},{"name":"acme/web","on_demand":true}],` +
		`"profiles":[{"name":"backup","private":true},{"name":"belai:builder","board":true},{"name":"ping"},{"name":"resize"}],"crews":[{"name":"delivery","board":true,"workers":3,"private":true}],"level":2}`
	if string(offer) != want {
		t.Errorf("the offer is %s", offer)
	}
	backup := file.Profiles["backup"]
	if backup.MaxMemory != 3<<29 || backup.Command[2] != "010" || file.Profiles["ping"].HTTP.Method != "PUT" || file.Scripts["default"].EnvFile != filepath.Join(dir, "jobs.env") {
		t.Errorf("misread: %+v", file.Host)
	}
	windows, err := load(t, dir, "\ufeff"+strings.ReplaceAll(example, "\n", "\r\n"))
	if err != nil || cmp.Diff(file.Host, windows.Host) != "" {
		t.Errorf("as Windows saves it: %v", err)
	}
}

func TestStarterIsValidAndAllowsNoScripts(t *testing.T) {
	if file, err := load(t, t.TempDir(), string(config.Starter("007"))); err != nil || file.ID != "007" || file.AllowScripts {
		t.Errorf("got %+v, %v", file, err)
	}
}

func TestFaultsNameTheLineAndTheRemedy(t *testing.T) {
	for _, c := range []struct{ old, new, want string }{
		{"id: db1", "id: db 1", `host.yaml:1: id: "db 1" is not a valid name`},
		{"id: db1", "", "id: is required"},
		{"projects:", "max_worker: 2\nprojects:", `:3: max_worker: unknown key; did you mean "max_workers"`},
		{"projects:", "max_workers: 0\nprojects:", ":3: max_workers: 0 is outside 1 to"},
		{"projects:", "max_workers: 2\nprojects:", ":16: crews.delivery: has 3 workers and max_workers is 2"},
		{"acme/web", "acme/api", `:8: repos[1].name: "acme/api" is listed twice`},
		{`url: "ssh://git.example/web", `, "", ":8: repos[1].clone: on_demand needs a url"},
		{"1.5GiB", "512", ":10: profiles.backup.max_memory: 512 bytes is too little"},
		{"1.5GiB", "lots", `"lots" is not a size`},
		{"[my-agent]", "my-agent --fast", ":11: profiles.belai:builder.command"},
		{"command: [my-agent], ", "", ":11: profiles.belai:builder: needs exactly one of command, http and nats"},
		{"method: put}", "}, user: jobs", ":12: profiles.ping: is a call"},
		{"images.resize", `"images.*"`, ":13: profiles.resize.nats.subject"},
		{"{profile: backup}", "{profile: bakup}", `:15: crews.delivery.members[1].profile: there is no profile "bakup" in this file; did you mean "backup"?`},
		{"board: true", "projects: [shop]", `:11: profiles.belai:builder.projects[0]: "shop" is not among the host's own projects`},
		{"board: true", "projects: []", "projects: is empty"},
		{"replicas: 2", "replicas: 0", "replicas: 0 is outside"},
		{"path: /src/api", "path: /src/api, ref: main", ":7: repos[0]: has ref or keep_secs, which are for worktrees"},
		{"path: /src/api", "path: /src/api, checkout: worktree, ref: --all", `repos[0].ref: "--all" is not a branch`},
		{"projects:", "container_engine: lxc\nprojects:", `:3: container_engine: "lxc" is not a known engine`},
		{"method: put}", "}, container: {image: x}", ":12: profiles.ping: is a call"},
		{"user: jobs", "container: {}", `:4: scripts.default.container.image: "" is not an image`},
		{"user: jobs", "container: {image: --privileged}", "is not an image"},
		{"user: jobs", "container: {image: x, cpus: -1}", "container.cpus: -1 is outside"},
		{"user: jobs", "container: {image: x}, max_memory: 8MiB", "too little for a container"},
		{"user: jobs", `container: {image: x, mounts: ["/a:b"]}`, `"/a:b" is not a mount`},
		{"user: jobs", `container: {image: x, mounts: ["/a:/.belfry/bin"]}`, "mounts[0]: nothing can be mounted at /.belfry/bin"},
		{"user: jobs", `container: {image: x, mounts: [/a, "/b:/a/"]}`, "mounts[1]: /a is the target of an earlier mount"},
		{"user: jobs", "pass_env: [BELFRY_HOST_TOKEN]", ":4: scripts.default.pass_env[0]: the daemon's own variables are never passed on"},
	} {
		if _, err := load(t, t.TempDir(), strings.Replace(example, c.old, c.new, 1)); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("with %q: %v\nwant %s", c.new, err, c.want)
		}
	}
}

func TestMountsCountFromTheFile(t *testing.T) {
	dir := t.TempDir()
	file, err := load(t, dir, `{id: a, profiles: {p: {command: [x], container: {image: x, mounts: [cache, "/a:RO", "/b:/c/:rw"]}}}}`)
	if err != nil {
		t.Fatal(err)
	}
	want := []config.Mount{{Source: filepath.Join(dir, "cache")}, {Source: "/a", ReadOnly: true}, {Source: "/b", Target: "/c"}}
	if diff := cmp.Diff(want, file.Profiles["p"].Container.Mounts); diff != "" {
		t.Error(diff)
	}
}
