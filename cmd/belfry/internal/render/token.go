package render

import (
	"cmp"
	"fmt"
	"time"

	"github.com/belfry/belfry/cmd/belfry/internal/display"
	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/internal/words"
)

// Tokens is a table.
func Tokens(p *display.Printer, tokens []wire.Token) {
	table := p.Table("ID", "NAME", "ROLE", "CREATED", "BY", "LAST USED", "EXPIRES", "ONLY")
	for _, t := range tokens {
		expires := when(t.Expired(time.Now()), "expired ") + cmp.Or(when(t.ExpiresAt.IsZero(), "never"), p.Relative(t.ExpiresAt))
		table.Row(words.ShortID(t.ID), t.Name, t.Role, t.CreatedAt, t.CreatedBy, t.LastUsedAt, expires, display.List(t.Only))
	}
	table.Print()
}

// Sessions is a table.
func Sessions(p *display.Printer, sessions []events.Session) {
	table := p.Table("ID", "PERSON", "SIGNED IN", "EXPIRES", "AS")
	for _, s := range sessions {
		table.Row(words.ShortID(s.ID), s.Name, s.StartedAt, s.ExpiresAt, s.Rights)
	}
	table.Print()
}

// Identity says who a token's holder is.
func Identity(me wire.Identity) string {
	as := fmt.Sprintf("%s of project %s", me.Role, me.Project)
	switch {
	case me.ServerAdmin || me.Roles != nil:
		as = events.Rights{ServerAdmin: me.ServerAdmin, Roles: me.Roles}.String()
	case me.Only != nil:
		as = fmt.Sprintf("only for %s in project %s", display.List(me.Only), me.Project)
	}
	return string(me.Name) + ", " + as
}
