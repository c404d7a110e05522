package save

import (
	"os/exec"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/belfry/belfry/events"
)

func TestACommandsArgumentsSurviveTheShell(t *testing.T) {
	pieces := rapid.SampledFrom([]string{"'", `"`, `\`, " ", "\n", "\r\n", "$x", "`", "*", "~", "#", ";", "a=b", "é", "-n", "{a,b}", "!"})
	argument := rapid.Map(rapid.SliceOfN(pieces, 0, 5), func(parts []string) string { return strings.Join(parts, "") })
	rapid.Check(t, func(t *rapid.T) {
		args := rapid.SliceOfN(argument, 1, 4).Draw(t, "args")
		script := events.PlainScript(commandScript(append([]string{"printf", `%s\000`}, args...)))
		if got, err := exec.Command("sh", "-c", script).Output(); err != nil || string(got) != strings.Join(args, "\x00")+"\x00" {
			t.Fatalf("%s printed %q, %v", script, got, err)
		}
	})
}

func TestAShellLineReadsBackAsTyped(t *testing.T) {
	pieces := rapid.SampledFrom([]string{"'", `'\''`, `"`, " ", "\n", "|", "date", "sh -c "})
	rapid.Check(t, func(t *rapid.T) {
		line := strings.Join(rapid.SliceOfN(pieces, 1, 6).Draw(t, "line"), "")
		if got := LineOf(strings.TrimSpace(strings.TrimPrefix(commandScript(ShellLine(line)), commandPreamble))); got != line {
			t.Fatalf("%q came back as %q", line, got)
		}
	})
}
