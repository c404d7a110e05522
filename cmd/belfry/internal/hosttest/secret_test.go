package hosttest

import (
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/belfry/belfry/cmd/belfry/internal/harness"
	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
)

func secrets(names ...events.SecretName) events.Execution { return events.Execution{Secrets: names} }

func (f *fleet) setSecret(name events.SecretName, value string) {
	f.Helper()
	f.check(f.api.SetSecret(f.ctx, home, name, events.SecretValue(value)))
}

// wantNowhere searches the host's log and every file of the host and the server.
func (f *fleet) wantNowhere(value string) {
	f.Helper()
	if found, _ := exec.Command("grep", "-rlF", "-D", "skip", value, f.path("data"), f.server.Config.Dir).Output(); len(found) > 0 || strings.Contains(f.hostLog.String(), value) {
		f.Errorf("%s is in the log, or in %s", value, found)
	}
}

func TestAStepGetsTheSecretsThatItNamesAndTheHostAllows(t *testing.T) {
	f := newFleet(t).host(`allow_scripts: true
profiles:
  listed: {command: [sh, -c, 'echo "listed [$KEY]"'], secrets: [KEY]}
  plain: {command: [sh, -c, 'echo "plain [$KEY]"']}
crews:
  both: {members: [{profile: listed}, {profile: plain}]}`)
	f.setSecret("KEY", "hunter2 $x\n'line two'")
	f.setSecret("OTHER", "unasked")

	id := f.workflow(events.Step{ID: "s", ForEach: `[1]`, Execution: secrets("KEY"), Inline: f.expand(`printf %s "$KEY" > $DIR/got; echo "$KEY [$OTHER]"`)})
	f.ends(id, "", "")
	f.equal(f.read("got"), "hunter2 $x\n'line two'")
	f.awaitLogs(id, "*** []\n")

	id = f.workflow(events.Step{ID: "s", Crew: "both", Execution: secrets("KEY")})
	f.awaitLogs(id, "listed [***]")
	f.awaitLogs(id, "plain []")
	f.awaitLogs(f.profile("listed"), "listed []")
	f.ends(f.workflow(events.Step{ID: "s", Profile: "plain", Execution: secrets("KEY")}), events.StartFailed, "profile plain may not have secret KEY")

	f.check(f.api.DeleteSecret(f.ctx, home, "KEY"))
	f.ends(f.workflow(events.Step{ID: "s", Inline: "true", Execution: secrets("KEY")}), events.SecretMissing, "project default has no secret KEY")
	f.wantNowhere("hunter2")
}

func TestTheLargestSecretsArriveBesideALargeOutput(t *testing.T) {
	f := newFleet(t).host("allow_scripts: true")
	var names []events.SecretName
	for i := range events.MaxProjectSecretsBytes / events.MaxSecretBytes {
		names = append(names, events.SecretName(fmt.Sprint("S", i)))
		f.setSecret(names[i], strings.Repeat("\"", events.MaxSecretBytes-1)+fmt.Sprint(i))
	}
	if err := f.api.SetSecret(f.ctx, home, "MORE", "x"); !wire.Is(err, events.Invalid) {
		t.Errorf("past the limit: %v", err)
	}
	id := f.workflow(events.Step{ID: "a", Inline: `printf '"%0500000d"' 0 > $BELFRY_OUTPUT`},
		events.Step{ID: "b", Needs: []events.StepID{"a"}, Execution: secrets(names...), Inline: `echo ${#S0} ${#S7}`})
	f.ends(id, "", "")
	f.awaitLogs(id, "65536 65536")
}

func TestSecretsStayMaskedAcrossARestartOfTheDaemon(t *testing.T) {
	for _, endsMeanwhile := range []bool{false, true} {
		t.Run(fmt.Sprint(endsMeanwhile), func(t *testing.T) {
			f := newFleet(t).host("allow_scripts: true\nscripts: {default: {env_command: [echo, VAULT=opensesame]}}")
			f.setSecret("KEY", "hunter2")
			id := f.workflow(events.Step{ID: "s", Execution: secrets("KEY"),
				Inline: f.expand("echo one; " + untilReleased + `echo $KEY $VAULT; echo "\"$KEY $VAULT\"" > $BELFRY_OUTPUT`)})
			f.awaitLogs(id, "one\n")
			f.stopHost()
			f.wantNowhere("hunter2")
			if endsMeanwhile {
				f.write("go", "")
				f.until("the keeper has saved the exit", func() bool { return f.read("data/keeper/keeper.saved") != "" })
				if strings.Contains(f.read("data/keeper/keeper.saved"), "hunter2") {
					t.Error("the keeper saved the secret")
				}
			}
			f.startHost()
			f.write("go", "")
			f.equal(string(f.ends(id, "", "").Steps[0].Output), `"*** ***"`)
			f.awaitLogs(id, "one\n*** ***\n")
			f.until("the scratch files are gone", func() bool { return len(must(os.ReadDir(f.path("data/work")))) == 0 })
			f.wantNowhere("hunter2")
			f.wantNowhere("opensesame")
		})
	}
}

func TestAnEnvCommandRunsAtEachStartAndItsOutputIsNeverShown(t *testing.T) {
	f := newFleet(t).host(`profiles:
  read: {command: [sh, -c, 'echo $KEY $BELFRY_PROJECT; echo $KEY >> $DIR/got'], env_command: [cat, $DIR/vault]}
  denied: {command: ["true"], env_command: [sh, -c, 'echo KEY=hunter2; echo "hunter2 has expired" >&2; exit 3']}
  endless: {command: ["true"], env_command: [head, -c, "2000000", /dev/zero]}
  slow: {command: ["true"], env_command: [sleep, "600"], timeout_secs: 1}`)
	for _, vault := range []string{"KEY=hunter2\nBELFRY_PROJECT=other", "\ufeffexport KEY='hunter2 again'\r\n\r\n"} {
		f.write("vault", vault)
		id := f.profile("read")
		f.ends(id, "", "")
		f.awaitLogs(id, "*** default\n")
	}
	f.equal(f.read("got"), "hunter2\nhunter2 again\n")
	f.write("vault", "hunter2")
	f.ends(f.profile("read"), events.StartFailed, "expected NAME=value")
	f.ends(f.profile("denied"), events.StartFailed, "env_command sh: exit status 3: *** has expired")
	f.ends(f.profile("endless"), events.StartFailed, "more than 1 MiB")
	f.ends(f.profile("slow"), events.Timeout, "")
	f.wantNowhere("hunter2")
}

func TestAnOutputThatCanNoLongerBeMaskedIsNotReported(t *testing.T) {
	f := newFleet(t).host("allow_scripts: true")
	f.setSecret("KEY", "hunter2")
	id := f.workflow(events.Step{ID: "s", Execution: secrets("KEY"),
		Inline: f.expand("printf $PPID > $DIR/keeper; echo one; " + untilReleased + `echo "\"$KEY\"" > $BELFRY_OUTPUT`)})
	f.awaitLogs(id, "one\n")
	f.stopHost()
	f.write("go", "")
	f.until("the keeper has saved the exit", func() bool { return f.read("data/keeper/keeper.saved") != "" })
	f.check(syscall.Kill(must(strconv.Atoi(f.read("keeper"))), syscall.SIGKILL))
	f.startHost()
	f.ends(id, events.BadOutput, "cannot be masked")
}

func TestACardsTextIsMaskedAfterARestartOfTheDaemon(t *testing.T) {
	f := newFleet(t)
	f.write("worker", "belfry="+harness.Binary(t)+"\n$belfry card claim >/dev/null; echo one; "+untilReleased+
		`$belfry card done --message "used $KEY" --output "\"$KEY\""`)
	f.host("profiles: {worker: {command: [sh, $DIR/worker], board: true, secrets: [KEY]}}")
	f.setSecret("KEY", "hunter2")
	id := f.workflow(events.Step{ID: "s", Profile: "worker", Execution: secrets("KEY")})
	f.awaitLogs(id, "one\n")
	f.stopHost()
	f.write("go", "")
	f.startHost()
	f.equal(string(f.ends(id, "", "").Steps[0].Output), `"***"`)
	f.wantNowhere("hunter2")
}
