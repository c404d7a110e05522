package decide_test

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/belfry/belfry/engine/decide"
	"github.com/belfry/belfry/events"
)

func (s *simulation) someCredentialCommand() func(*decide.Engine) {
	hash := events.HashToken(fmt.Sprint(s.Uint64()))
	var token, session events.TokenID
	if hashes := slices.Sorted(maps.Keys(s.state.Tokens)); len(hashes) > 0 {
		token = s.state.Tokens[pick(s, hashes...)].ID
	}
	if hashes := slices.Sorted(maps.Keys(s.state.Sessions)); len(hashes) > 0 {
		session = s.state.Sessions[pick(s, hashes...)].ID
	}
	vouched := decide.Vouched{Rights: pick(s, events.Rights{ServerAdmin: true}, events.Rights{Roles: events.Roles{home: events.RoleViewer}}), Refresh: "sealed", ForSecs: 60}
	return pick(s,
		command(decide.CreateToken{
			Project: home, Name: pick[events.Actor](s, "ci", "cd"), Role: events.RoleMember, Hash: hash,
			ExpiresInSecs: pick(s, nil, new(30), new(7*24*3600+30)), Only: pick(s, nil, &[]events.Scope{events.ScheduleName(pick(s, simSchedules...)).Scope()}),
		}),
		command(decide.NoteTokenUses{LastUsed: map[events.TokenID]time.Time{token: s.now}}),
		command(decide.WarnOfExpiry{}),
		command(decide.RevokeToken{Project: home, ID: token}),
		commandBy("user:bo", decide.StartSession{Subject: "bo", Hash: hash, Vouched: vouched}),
		command(decide.ConfirmSession{ID: session, Vouched: vouched}),
		command(decide.EndSession{ID: session}))
}
