package files

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/belfry/belfry/cmd/belfry/internal/crontab"
	"github.com/belfry/belfry/hostd/secret"
	"github.com/belfry/belfry/internal/userfile"
)

func validate(t *testing.T, dir string) *Checkout {
	c, err := Read(dir, "UTC", time.Now(), userfile.Vars{}, nil)
	must(t, err)
	c.CheckReferences()
	return c
}

func TestFaultsNameTheirPlace(t *testing.T) {
	for want, extra := range map[string]files{
		`schedules/a.yaml:3: max_atempts: unknown key; did you mean "max_attempts"?`: {"schedules/a.yaml": nightly + "max_atempts: 2"},
		`schedules/a.yaml:3: max_attempts: 11 is outside 1 to 10`:                    {"schedules/a.yaml": nightly + "max_attempts: 11"},
		`schedules/a.json:3: trigger.cron: "0 25 * * *": hour 25`:                    {"schedules/a.json": "{\"trigger\": {\n\"kind\": \"cron\",\n\"cron\": \"0 25 * * *\"}}"},
		`schedules/a.yaml:3: name: "b" differs from the file's name`:                 {"schedules/a.yaml": nightly + "name: b"},
		`settings.yaml:1: the file is empty`:                                         {"settings.yaml": "# nothing yet"},
		`schedules/a b.yaml:1: name: "a b" is not a valid name`:                      {"schedules/a b.yaml": nightly},
		`schedules/a.yaml.txt: only .yaml, .yml and .json`:                           {"schedules/a.yaml.txt": nightly},
		`schedule nightly is also in`:                                                {"schedules/old/nightly.yml": nightly},
		`scripts/loose: name: "loose" is not of the form folder/name`:                {"scripts/loose": "true"},
		`scripts/db/image:1: this is not UTF-8`:                                      {"scripts/db/image": "\x7fELF\x00"},
		`there is no file for script db/dmup; did you mean "db/dump"?`:               {"schedules/a.yaml": strings.Replace(nightly, "dump", "dmup", 1)},
		`workflows/a/b.yaml:3: steps[0].needs: there is no step "x"`:                 {"workflows/a/b.yaml": "steps:\n- id: a\n  needs: [x]\n  profile: p"},
		`settings.yaml:2: autonomy.concurrency: -1 is outside`:                       {"settings.yaml": "autonomy:\n  concurrency: -1"},
	} {
		c := validate(t, extra.into(t, small.into(t, t.TempDir())))
		expect(t, c.Err(), want)
		if len(c.Faults) != 1 {
			t.Errorf("%d faults: %v", len(c.Faults), c.Err())
		}
	}
}

func TestTheRestOfARepositoryIsLeftAlone(t *testing.T) {
	c := validate(t, files{
		"README.md": "x", "src/main.go": "x", "schedules/README.md": "x", "schedules/.DS_Store": "x", "schedules/nightly.yaml~": "x",
		"schedules/.git/config": "x", "scripts/README": "x", "scripts/db/.dump.swp": "x", "workflow/a/b.yaml": "x", "schedules/Other.YAML": nightly,
	}.into(t, small.into(t, t.TempDir())))
	must(t, c.Err())
	if len(c.Files) != 3 {
		t.Errorf("read %v", c.Keys())
	}
	expect(t, c.Warnings, `workflow: is not read; did you mean "workflows"?`)
}

func TestSchedulesAloneMayNameScriptsOnTheServer(t *testing.T) {
	c := validate(t, files{"schedules/nightly.yaml": nightly}.into(t, t.TempDir()))
	must(t, c.Err())
	expect(t, c.Warnings, "it must already be on the server")
}

func TestOnlyFilesInsideTheDirectoryAreRead(t *testing.T) {
	dir, outside := small.into(t, t.TempDir()), files{"private": "x"}.into(t, t.TempDir())
	must(t, os.Symlink(filepath.Join(outside, "private"), filepath.Join(dir, "scripts/db/out")))
	must(t, os.Symlink("dump", filepath.Join(dir, "scripts/db/in")))
	must(t, syscall.Mkfifo(filepath.Join(dir, "scripts/db/pipe"), 0o600))
	c := validate(t, dir)
	expect(t, c.Err(), "scripts/db/out: path escapes", "scripts/db/pipe: is not a regular file")
	if len(c.Files) != 3 {
		t.Errorf("read %v", c.Keys())
	}
}

func TestImportWritesWhatPushTakes(t *testing.T) {
	const tab = "API_TOKEN=hunter2\n@daily /bin/report\n@reboot /bin/start\n"
	dir, envFile := t.TempDir(), filepath.Join(t.TempDir(), "jobs.env")
	options := ImportOptions{Dir: dir, EnvFile: envFile, ParseEnv: secret.ParseEnv, Options: crontab.Options{Host: "db1", User: "ada", Machine: crontab.Machine{Zone: "UTC", Dialect: crontab.Cronie}}}
	for range 2 {
		report, err := ImportCrontab("tab", []byte(tab), options)
		must(t, err)
		expect(t, report.NotesText()+report.Text(), "tab:3: not imported", "1 imported", `{default: {user: ada, env_file: "`+envFile)
	}
	secrets, _ := os.ReadFile(envFile)
	if info, err := os.Stat(envFile); err != nil || info.Mode() != 0o600 || string(secrets) != `CRONTAB_API_TOKEN="hunter2"`+"\n" {
		t.Errorf("the env file holds %q: %v", secrets, err)
	}
	expect(t, newServer(t).push(dir, PlanOptions{}), "+ script cron/db1-report", "+ schedule db1-report")

	edited := []byte(strings.Replace(tab, "@daily", "@hourly", 1))
	_, err := ImportCrontab("tab", edited, options)
	expect(t, err, "db1-report.yaml: holds something else")
	options.Force = true
	_, err = ImportCrontab("tab", edited, options)
	expect(t, filesIn(t, dir)["schedules/db1-report.yaml"], "@hourly")
	must(t, err)

	options.EnvFile = filepath.Join(dir, "jobs.env")
	_, err = ImportCrontab("tab", edited, options)
	expect(t, err, "is inside the project")
}

func TestTheDemosProjectIsValid(t *testing.T) {
	checkout, err := Read("../../../../docs/demo/project", "UTC", time.Now(), userfile.Vars{}, func(int, int) {})
	if err != nil {
		t.Fatal(err)
	}
	if len(checkout.Faults) > 0 || len(checkout.Files) == 0 {
		t.Errorf("it has %d files, and the faults %v", len(checkout.Files), checkout.Faults)
	}
}
