package catalogue

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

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

func TestWhatWouldNotWorkAsWrittenIsSaid(t *testing.T) {
	dir := t.TempDir()
	for name, text := range map[string]string{
		"x.env":     "PIN=739\nPORT=80\nDEBUG=1\n",
		"host.yaml": "id: a\ncgroup_dir: .\ndirectories: [x.env]\nprofiles:\n  p: {command: [sh], env_file: x.env, max_memory: 64MiB}\n",
	} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	file, err := config.Load(filepath.Join(dir, "host.yaml"))
	if err != nil {
		t.Fatal(err)
	}
	c := New(file, nil)
	said := fmt.Sprint(c.Check(), c.Cautions)
	for _, want := range []string{"not a directory", "profiles.p.max_memory: is not enforced", "PORT is not masked"} {
		if !strings.Contains(said, want) {
			t.Errorf("%q is not in %s", want, said)
		}
	}
	if _, err := c.Directory(file.Directories[0]); err == nil {
		t.Error("a file passes for a directory")
	}
	if got := c.Masker.String("739 80 1"); got != "*** 80 1" || len(c.Cautions) != 2 {
		t.Errorf("masked to %q, with cautions %v", got, c.Cautions)
	}
}
