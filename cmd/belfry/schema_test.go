package main

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"go.yaml.in/yaml/v3"

	"github.com/belfry/belfry/cmd/belfry/internal/files"
	"github.com/belfry/belfry/hostd/config"
	"github.com/belfry/belfry/internal/userfile"
)

func TestPublishedSchemasAreCurrent(t *testing.T) {
	for _, kind := range fileKinds() {
		if published, _ := os.ReadFile("../../docs/schema/" + kind + ".json"); !bytes.Equal(published, fileSchema(kind)) {
			t.Errorf("docs/schema/%s.json is out of date; run make schemas", kind)
		}
	}
}

func TestSchemasAcceptWhatBelfryAccepts(t *testing.T) {
	const schedule = "trigger: {kind: cron, cron: '0 2 * * *'}\ntarget: {kind: profile, name: ping}\n"
	for kind, samples := range map[string]struct{ accepted, refused []string }{
		"schedule": {[]string{
			schedule,
			schedule + "queue_cap: null\non_overlap:\nenabled:\ninputs:\nblackouts:\neach_host:\nstart_at:",
			schedule + "on_overlap: Queue\nmax_attempts: '3'\ncatch_up: yes\nretry_lost: Off\ndescription: 2027\nretry_backoff: ''\njitter_secs: 1_000",
			schedule + "$schema: x\nx-shared: &shared {timeout_secs: 5}\n<<: *shared\nblackouts: [{date: 2027-12-25}]\ninputs: {a: [1, null]}",
			"Trigger: {KIND: Once, at: '2027-01-01t09:00:00z'}\nTARGET: {kind: endpoint, method: post, path: /x}\nend_at: '2028-01-01 09:00:00 +01:00'",
		}, []string{
			"target: {kind: profile, name: ping}", schedule + "max_atempts: 2", schedule + "on_overlap: never", schedule + "jitter_secs: 86401",
			schedule + "max_attempts: many", schedule + "retry_lost:", schedule + "inputs: [1]", strings.Replace(schedule, "kind: cron, ", "", 1),
		}},
		"workflow": {
			[]string{"steps: [{id: a, profile: 7, optional: on, each_host: {}}, {ID: b, needs: [a], crew: x, runon: own, runOnFallback: ANY, locks: null}]"},
			[]string{"steps: [{profile: x}]", "steps: {}"},
		},
		"endpoint": {
			[]string{"{method: get, path: /, target: {kind: script, name: a/b}, roles: [Scheduler], published: yes}"},
			[]string{"{method: HEAD, path: /, target: {kind: script, name: a/b}}"},
		},
		"settings": {
			[]string{"autonomy:", "autonomy: {no_host_ttl_hours: '0.5'}\nalerts: [{profile: page, on: [Failure]}]\nlocks: {db: '2'}"},
			[]string{"autonomy: {concurency: 1}"},
		},
		"host": {[]string{
			"id: db1\nlabels: {rack: 7, ssd: true}\nmax_output: 1048576\nmax_outbox: 1GiB\nallow_scripts: yes\nscripts: {default: }\n" +
				"profiles: {a: {command: [sleep, 5], env: {N: 1}}, b: {http: {url: 'http://127.0.0.1/', method: get}}}\ncrews: {c: {members: [{profile: a, replicas: '2'}]}}",
		}, []string{"id: db1\nmax_worker: 2"}},
	} {
		schema := compileSchema(t, kind)
		for want, texts := range map[bool][]string{true: samples.accepted, false: samples.refused} {
			for _, text := range texts {
				byBelfry, bySchema := readAs(t, kind, text), schema.Validate(asEditorsRead(t, text))
				if (byBelfry == nil) != want || (bySchema == nil) != want {
					t.Errorf("%s:\n%s\nBelfry says %v\nthe schema says %v", kind, text, byBelfry, bySchema)
				}
			}
		}
	}
}

func compileSchema(t *testing.T, kind string) *jsonschema.Schema {
	path := filepath.Join(t.TempDir(), "schema.json")
	if err := os.WriteFile(path, fileSchema(kind), 0o600); err != nil {
		t.Fatal(err)
	}
	schema, err := jsonschema.NewCompiler().Compile(path)
	if err != nil {
		t.Fatal(err)
	}
	return schema
}

func asEditorsRead(t *testing.T, text string) (value any) {
	err := yaml.Unmarshal([]byte(text), &value)
	encoded, _ := json.Marshal(value)
	if err != nil || json.Unmarshal(encoded, &value) != nil {
		t.Fatalf("%s: %v", text, err)
	}
	return value
}

func readAs(t *testing.T, kind, text string) error {
	dir := t.TempDir()
	path := filepath.Join(dir, map[string]string{
		"schedule": "schedules/a.yaml", "workflow": "workflows/a/b.yaml", "endpoint": "endpoints/a.yaml", "settings": "settings.yaml", "host": "host.yaml",
	}[kind])
	if os.MkdirAll(filepath.Dir(path), 0o700) != nil || os.WriteFile(path, []byte(text), 0o600) != nil {
		t.Fatal("cannot write", path)
	}
	if kind == hostFileKind {
		_, err := config.Load(path)
		return err
	}
	checkout, err := files.Read(dir, "UTC", time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC), userfile.Vars{}, nil)
	if err != nil {
		return err
	}
	return checkout.Err()
}
