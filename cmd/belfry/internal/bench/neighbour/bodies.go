package neighbour

import (
	"fmt"
	"strings"

	"github.com/belfry/belfry/events"
)

// list formats each number below count, with commas between.
func list(count int, format string) string {
	items := make([]string, count)
	for i := range items {
		items[i] = fmt.Sprintf(format, i)
	}
	return strings.Join(items, ",")
}

func (n *Neighbour) text(limit int) string { return strings.Repeat("x", n.scaled(limit)) }

func (n *Neighbour) inputs() string {
	return fmt.Sprintf(`{"x":%q}`, n.text(events.MaxInputsBytes-len(`{"x":""}`)))
}

func (n *Neighbour) script(number int) string {
	return fmt.Sprintf("# %06d %s", number, n.text(events.MaxScriptBytes-20))
}

// wideSteps need nothing, so all are ready at once.
func (n *Neighbour) wideSteps(limit int) string {
	return "[" + list(n.scaled(limit), `{"id":"s%d","profile":"work"}`) + "]"
}

// denseSteps each need all those before them.
func (n *Neighbour) denseSteps(limit int, idFormat string) string {
	steps := make([]string, n.scaled(limit))
	for i := range steps {
		steps[i] = fmt.Sprintf(`{"id":%q,"profile":"work","needs":[%s]}`, fmt.Sprintf(idFormat, i), list(i, `"`+idFormat+`"`))
	}
	return "[" + strings.Join(steps, ",") + "]"
}

func schedule(name, cron, fields string) string {
	return fmt.Sprintf(`{"name":%q,"trigger":{"kind":"cron","cron":%q,"timezone":"Europe/London"},"target":{"kind":"profile","name":"work"},%s}`, name, cron, fields)
}

// blackedOut is due each minute, and only the last of its blackouts shows that it never fires.
func (n *Neighbour) blackedOut(name, inputs string) string {
	var windows strings.Builder
	for i := range n.scaled(10*events.MaxListItems) - 1 {
		fmt.Fprintf(&windows, `{"cron":"%d %d 29 2 *","duration_secs":60},`, i%60, i/60)
	}
	return schedule(name, "* * * * *", fmt.Sprintf(`"inputs":%s,"blackouts":[%s{"cron":"* * * * *","duration_secs":60}]`, inputs, &windows))
}
