package crontab

import (
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"reflect"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/trigger"
	"github.com/belfry/belfry/hostd/secret"
)

func me(t testing.TB) *user.User {
	current, err := user.Current()
	if err != nil {
		t.Fatal(err)
	}
	return current
}

func options(t testing.TB) Options {
	return Options{Host: "db1", Machine: Machine{Zone: "Europe/Berlin", Dialect: Debian, Owner: me(t).Username}}
}

func mustImport(t testing.TB, text string, o Options) Result {
	t.Helper()
	result, err := Import("crontab", []byte(text), o)
	if err != nil {
		t.Fatal(err)
	}
	return result
}

// run runs a job's script as a host would, with the env file's variables.
func run(job Job, envFile string) (string, error) {
	secrets, err := secret.ParseEnv("jobs.env", []byte(envFile))
	if err != nil {
		return "", err
	}
	command := exec.Command("/bin/sh", "-c", job.Script)
	command.Env, command.Stdin = []string{"PATH=" + os.Getenv("PATH"), "HOME=/elsewhere"}, strings.NewReader("not for the job")
	for name, value := range secrets {
		command.Env = append(command.Env, name+"="+value)
	}
	output, err := command.CombinedOutput()
	return string(output), err
}

func TestJobsRunAsUnderCron(t *testing.T) {
	home := me(t).HomeDir
	for crontab, want := range map[string]string{
		`@daily echo "$HOME $LOGNAME $SHELL $PATH"; pwd`:                    fmt.Sprintf("%s %s /bin/sh /usr/bin:/bin\n%[1]s\n", home, me(t).Username),
		"HOME=/\nLOGNAME=x\n@daily pwd; test $LOGNAME != x":                 "/\n",
		"A = ' x '\nB=$HOME # kept\n\"C\"=it's \n@daily echo \"$A|$B|$C|\"": " x |$HOME # kept|it's|\n",
		"A=1\n@daily echo $A\nA=2":                                          "1\n",
		"SHELL=/bin/bash\n@daily echo ${BASH_VERSION:+bash}":                "bash\n",
		`@daily echo +\%F # comment`:                                        "+%F\n",
		`@daily cat%Joe,%%100\% it's a\b`:                                   "Joe,\n\n100% it's a\\b\n",
		`@daily cat`:                                                        "",
		`@daily printf '\%s\n' 'a\\b'`:                                      "a\\b\n",
		"DB_PASSWORD=pa$s'w\"x\n@daily echo \"$DB_PASSWORD\"":               "pa$s'w\"x\n",
		`@daily echo 'a' "https://bob:hunter2@example.com"`:                 "a https://bob:hunter2@example.com\n",
		"# caf\xe9\nA=\xe9t\xe9\n@daily echo $A \xff":                       "\xe9t\xe9 \xff\n",
		`@daily cat%JOB%JOB_`:                                               "JOB\nJOB_\n",
		"7 * * * * -ns echo hi":                                             "hi\n",
		`@daily cat%password=hunter2`:                                       "password=hunter2\n",
	} {
		result := mustImport(t, crontab, options(t))
		if len(result.Jobs) != 1 {
			t.Fatalf("%q: %+v", crontab, result)
		}
		if got, err := run(result.Jobs[0], EnvLines(result.Jobs[0].Secrets)); got != want || err != nil {
			t.Errorf("%q: got %q, %v, want %q", crontab, got, err, want)
		}
	}
}

func TestAJobNeverRunsAsTheWrongUser(t *testing.T) {
	job := mustImport(t, "@daily nobody id -un; exit 3", options(t)).Jobs[0]
	got, err := run(job, "")
	if _, noSetpriv := exec.LookPath("setpriv"); os.Getuid() == 0 && noSetpriv == nil {
		if !strings.HasSuffix(got, "nobody\n") || fmt.Sprint(err) != "exit status 3" {
			t.Errorf("got %q, %v", got, err)
		}
	} else if err == nil || fmt.Sprint(err) == "exit status 3" {
		t.Errorf("the command ran: %q, %v", got, err)
	}
}

const sample = `MAILTO=ops@example.com
# m h dom mon dow command
*/5 * * * * cd /srv && nice -n 5 ./poll.sh
CRON_TZ=Asia/Tokyo
RANDOM_DELAY=2

# Nightly dump
30 2 * * mon-fri flock -n /run/dump.lock /usr/local/bin/dump
*/90 * * * * /usr/local/bin/dump
@weekly -n /usr/local/bin/dump
`

func TestSchedules(t *testing.T) {
	var got []string
	for _, job := range mustImport(t, sample, options(t)).Jobs {
		s := job.Schedule
		got = append(got, fmt.Sprintf("%d %s: %s, repeat %v, jitter %d, %q", job.Line, s.Name, s.Trigger, s.Trigger.RepeatHour, s.JitterSecs, s.Description))
		if s.RunOn != "host:db1" || *s.CatchUp || *s.OnOverlap != events.OverlapParallel || !*s.Enabled {
			t.Errorf("%s has the policy %+v", s.Name, s)
		}
	}
	want := []string{
		`3 db1-poll: */5 * * * * Europe/Berlin, repeat true, jitter 0, ""`,
		`8 db1-dump: 30 2 * * mon-fri Asia/Tokyo, repeat false, jitter 0, "Nightly dump"`,
		`9 db1-dump-2: */60 * * * * Asia/Tokyo, repeat true, jitter 0, ""`,
		`10 db1-dump-3: @weekly Asia/Tokyo, repeat false, jitter 0, ""`,
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got:\n%s", strings.Join(got, "\n"))
	}
}

func TestHowTheFileWasSavedChangesNothing(t *testing.T) {
	want := mustImport(t, sample, options(t))
	for _, text := range []string{
		"\ufeff" + sample, strings.ReplaceAll(sample, "\n", "\r\n"), strings.TrimSpace(sample),
		strings.ReplaceAll(sample, "* ", "*\t "), strings.ReplaceAll(sample, "\n", "  \n \t"), strings.ReplaceAll(sample, "* ", "*\u00a0"),
	} {
		if got := mustImport(t, text, options(t)); !reflect.DeepEqual(got, want) {
			t.Errorf("%q: got %+v", text, got)
		}
	}
}

func TestNoLineIsDroppedSilently(t *testing.T) {
	for line, want := range map[string]string{
		"@reboot /bin/x":                 "service manager",
		"0 25 * * * /bin/x":              "hour 25 is outside",
		"0 22-2 * * * /bin/x":            "runs backwards",
		"0 0 * * fri-sun /bin/x":         "no days at all",
		"0 0 L * * /bin/x":               "never ran as written",
		"5/10 * * * * /bin/x":            "write 5-59/10",
		"@daily -x /bin/x":               "neither a command",
		"PASSWORD=\xe9\n@daily /x/y":     "not UTF-8",
		"0 0 * * *":                      "no command",
		"0 0 0 * * * /bin/x":             "more than five times",
		"  --flag continued":             "cannot continue",
		"export A=1":                     "without export",
		"A-B=1":                          "cannot set a variable",
		"9~1 * * * * /bin/x":             "not a random range",
		"CRON_TZ=Mars/Base\n@daily /x/y": "not an IANA time zone",
	} {
		result := mustImport(t, "@daily /bin/fine\n"+line, options(t))
		last := result.Notes[len(result.Notes)-1]
		if len(result.Jobs) != 1 || !last.Skipped || last.Line != 2+strings.Count(line, "\n") || !strings.Contains(last.Message, want) {
			t.Errorf("%q: got %+v, want %q", line, result.Notes, want)
		}
	}
}

func TestCronieDiffers(t *testing.T) {
	o := options(t)
	o.Dialect = Cronie
	job := mustImport(t, `-7~7 0 * * fri-sun printf \%s 'a\\b'`, o).Jobs[0]
	want := trigger.Trigger{Kind: trigger.Cron, Cron: "7 0 * * fri-sun", Timezone: o.Zone}
	if got, err := run(job, ""); got != `a\\b` || err != nil || job.Schedule.Trigger != want {
		t.Errorf("got %q, %v, %v", got, err, job.Schedule.Trigger)
	}
}

func TestUserColumn(t *testing.T) {
	for _, c := range []struct{ path, text, want string }{
		{"/etc/cron.d/app", "@daily deploy /bin/x", "deploy db1-app-x"},
		{"/var/spool/cron/crontabs/alice", "@daily root /bin/x", "alice db1-root"},
		{"copy", "17 *\t* * *\troot\tcd / && run-parts --report /etc/cron.hourly", "root db1-cron-hourly"},
		{"stdin", "0 2 * * * backup --full /srv", me(t).Username + " db1-backup"},
		{"stdin", "0 2 * * * daemon /srv", "could be a user or a command"},
		{"copy", "@daily no-such-word now", "could be a user or a command"},
		{"copy", "@daily root /bin/x\n@daily /bin/y", "line 1 seems to name a user and line 2 does not"},
	} {
		result, err := Import(c.path, []byte(c.text), options(t))
		got := fmt.Sprint(err)
		if err == nil {
			got = result.Jobs[0].User + " " + string(result.Jobs[0].Schedule.Name)
		}
		if !strings.Contains(got, c.want) {
			t.Errorf("%s %q: got %s", c.path, c.text, got)
		}
	}
}

func TestSecretsStayOutOfTheProject(t *testing.T) {
	for _, text := range []string{
		"PGPASSWORD=hunter2", "AWS_SECRET_ACCESS_KEY=/hunter2", "api_key = 'hunter2'", "DATABASE_URL=postgres://app:hunter2@db/app",
		"URL=https://hooks.slack.com/services/hunter2", "#TOKEN=hunter2", "# the password is hunter2", "# 0 0 * * * /bin/x hunter2",
		"@daily mysqldump -u root -phunter2 db", "@daily TOKEN=hunter2 /bin/x", "@daily PASSWORD='a hunter2' /bin/x", "@daily /bin/x --password hunter2",
		`@daily curl -H "Authorization: Bearer hunter2" example.com`, "@daily curl -fu bob:hunter2 example.com", "@daily curl example.com?key=hunter2",
	} {
		o := options(t)
		o.User = "alice"
		for _, job := range mustImport(t, text+"\n@daily /bin/y", o).Jobs {
			if strings.Contains(fmt.Sprint(job.Schedule, job.Script), "hunter2") {
				t.Errorf("%q leaks: %+v", text, job)
			}
		}
	}
	plain := "PATH=/opt/bin\nPASSWORD_FILE=/etc/pw\n@daily /bin/x --token $TOKEN --password-file /etc/pw\n@daily mysql -p$PW"
	if result := mustImport(t, plain, options(t)); len(result.Jobs[0].Secrets)+len(result.Jobs[1].Secrets) > 0 {
		t.Errorf("needlessly hidden: %+v", result.Jobs)
	}
}

func TestSecretsOfOneNameKeepTheirOwnValues(t *testing.T) {
	o := options(t)
	o.Secrets = map[string]string{"CRONTAB_TOKEN": "one"}
	result := mustImport(t, "TOKEN=one\n@daily echo $TOKEN\nTOKEN=two\n@daily echo $TOKEN", o)
	for i, want := range []string{"one\n", "two\n"} {
		if got, err := run(result.Jobs[i], EnvLines(result.Jobs[i].Secrets)); got != want || err != nil {
			t.Errorf("job %d: got %q, %v", i, got, err)
		}
	}
	if got, err := run(result.Jobs[0], ""); err == nil || !strings.Contains(got, "CRONTAB_TOKEN") {
		t.Errorf("without its env file the job gave %q, %v", got, err)
	}
}

func TestAJobGetsOnlyItsOwnVariables(t *testing.T) {
	result := mustImport(t, "@daily env\n@daily PGPASSWORD=hunter2 /bin/x\nAPI_TOKEN=own\n@daily env", options(t))
	shared := "SHARED=hunter2\nBELFRY_RUN_ID=7\n"
	for _, job := range result.Jobs {
		shared += EnvLines(job.Secrets)
	}
	for _, i := range []int{0, 2} {
		got, err := run(result.Jobs[i], shared)
		if err != nil || strings.Contains(got, "hunter2") || strings.Contains(got, secretPrefix) ||
			!strings.Contains(got, "BELFRY_RUN_ID=7") || strings.Contains(got, "API_TOKEN=own") != (i == 2) {
			t.Errorf("job %d: %v, with the environment\n%s", i, err, got)
		}
		if len(result.Jobs[i].Secrets) != i/2 {
			t.Errorf("job %d has the secrets %v", i, result.Jobs[i].Secrets)
		}
	}
}

func TestSingleInstanceOptionAndLatin1Comment(t *testing.T) {
	s := mustImport(t, "# Sauvegarde d'\xe9t\xe9\n7 * * * * -ns echo hi", options(t)).Jobs[0].Schedule
	if *s.OnOverlap != events.OverlapSkip || s.Description != "Sauvegarde d'été" {
		t.Errorf("got %s, %q", *s.OnOverlap, s.Description)
	}
}

func TestTheShellsZoneIsNotCrons(t *testing.T) {
	want := localZone()
	t.Setenv("TZ", "Pacific/Chatham")
	if got := localZone(); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestAnyValueReachesTheJobUnchanged(t *testing.T) {
	o := options(t)
	rapid.Check(t, func(rt *rapid.T) {
		value := rapid.StringMatching("[a1 '\"\\\\$`#%(é~]{0,8}").Draw(rt, "value")
		name := rapid.SampledFrom([]string{"PLAIN", "SECRET"}).Draw(rt, "name")
		result := mustImport(t, fmt.Sprintf("%s='%s'\n@daily printf \\%%s \"$%[1]s\"", name, value), o)
		got, err := run(result.Jobs[0], EnvLines(result.Jobs[0].Secrets))
		if err != nil || got != value {
			rt.Fatalf("got %q, %v, notes %v", got, err, result.Notes)
		}
	})
}

func TestLimits(t *testing.T) {
	_, err := Import("crontab", []byte(strings.Repeat("A=1\n", maxSettings+1)), options(t))
	if !strings.Contains(fmt.Sprint(err), "crontab:10001: a crontab may set variables 10000 times") {
		t.Errorf("got %v", err)
	}
}

func FuzzImport(f *testing.F) {
	f.Add(sample)
	o := options(f)
	o.User = "alice"
	f.Fuzz(func(t *testing.T, text string) {
		result, _ := Import("crontab", []byte(text), o)
		seen := map[events.ScheduleName]bool{}
		for _, job := range result.Jobs {
			if seen[job.Schedule.Name] {
				t.Fatalf("two jobs are called %s", job.Schedule.Name)
			}
			seen[job.Schedule.Name] = true
		}
	})
}
