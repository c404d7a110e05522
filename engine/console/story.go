package console

import (
	"cmp"
	"regexp"
	"strings"
	"sync"

	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
)

// story is a "why", or the reason that there is none. The page around it stands either way.
type story struct {
	wire.Story
	Problem string
	// Unfolded shows its lines from the start.
	Unfolded bool
}

func (v *visit) storyOf(query wire.WhyQuery) story {
	told, err := v.api.Why(v.ctx, v.project, query)
	if err = cmp.Or(v.form.err, err); err != nil {
		return story{Problem: sentence(v.console.API.Explain(err).Error())}
	}
	told.Summary = withoutCodes(told.Summary)
	for i := range told.Now {
		told.Now[i] = withoutCodes(told.Now[i])
	}
	for i := range told.Lines {
		line := &told.Lines[i]
		line.Text = withoutCodes(line.Text)
		for j := range line.Details {
			line.Details[j] = withoutCodes(line.Details[j])
		}
	}
	return story{Story: told}
}

// codes finds a reason in brackets, before the message that spells it out or at the end, and a host's outcome.
var codes = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(` \(([a-z_]+)(?::[\w.@-]+)?\)(: |\.$)|, as ` + string(events.OutcomeWorkerFailed) + `\b`)
})

// withoutCodes leaves out of the engine's sentences what only scripts need. A code that has no message is put in words.
func withoutCodes(text string) string {
	return codes().ReplaceAllStringFunc(text, func(found string) string {
		parts := codes().FindStringSubmatch(found)
		switch code := parts[1]; {
		case code != "" && !strings.ContainsAny(found[:len(found)-len(parts[2])], "_:") && !events.Reason(code).Stops():
			return found // It is a plain word already, and may be a person's.
		case parts[2] == ".":
			return " (" + strings.ReplaceAll(parts[1], "_", " ") + ")."
		}
		return parts[2]
	})
}
