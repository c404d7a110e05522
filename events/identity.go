package events

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"strconv"
	"strings"
	"time"

	"github.com/google/uuid"
)

// Names that people choose.
type (
	ProjectName  string
	ScheduleName string
	// SourceName is a script's or a workflow's "folder/name".
	SourceName string
	StepID     string
	// ProfileName names a profile or a crew in a host's catalogue.
	ProfileName string
	RepoName    string
	HostID      string
	LockName    string
	// Actor is who made a change: a token's name, or "host:<id>".
	Actor string
)

// Identities that Belfry makes. All but DispatchID and Digest are UUIDs.
type (
	ProjectID      string
	ScheduleID     string
	HostScheduleID string
	RunID          string
	CardID         string
	TokenID        string
	LaunchID       string
	NoticeID       string
	// LedgerID names one incarnation of a host's ledger.
	LedgerID string
	// DispatchID is "<run>/<step>/<attempt>/<placement>".
	DispatchID string
	// Digest identifies content: equal digests mean equal content.
	Digest string
)

const (
	// DefaultProject always exists.
	DefaultProject ProjectName = "default"
	// MainStep is the only step of a run whose target is a script or a profile.
	MainStep StepID = "main"
)

// Actor is the name under which a host's own changes are recorded.
func (h HostID) Actor() Actor { return Actor("host:" + h) }

// DeriveID returns the UUID that these parts always give.
func DeriveID[ID ~string](scope string, numbers ...int64) ID {
	input := append(make([]byte, 0, 128), scope...)
	for _, n := range numbers {
		input = binary.BigEndian.AppendUint64(input, uint64(n))
	}
	sum := sha256.Sum256(input)
	id := uuid.UUID(sum[:16])
	id[6], id[8] = id[6]&0x0f|0x80, id[8]&0x3f|0x80 // version 8, RFC 9562 variant
	return ID(id.String())
}

// OccurrenceID uses the nominal due time, so every engine names the same run.
func OccurrenceID(schedule ScheduleID, armed int, due time.Time) RunID {
	return DeriveID[RunID](string(schedule), int64(armed), due.Unix(), int64(due.Nanosecond()))
}

// RetryID names a later attempt of the run that request names.
func RetryID(request RunID, attempt int) RunID {
	return DeriveID[RunID]("retry/"+string(request), int64(attempt))
}

// HostRunID names a fire of a host schedule: a tick, or else a request to run
// now. It includes the host, so that no host can name another's run.
func HostRunID(host HostID, schedule HostScheduleID, tick time.Time, request RunID) RunID {
	scope := string(host) + "/" + string(schedule) + "/" + string(request)
	if request != "" {
		return DeriveID[RunID](scope)
	}
	return DeriveID[RunID](scope, tick.Unix())
}

// NewDispatchID names one placement of one attempt of a step.
func NewDispatchID(run RunID, step StepID, attempt, placement int) DispatchID {
	return DispatchID(string(run) + "/" + string(step) + "/" + strconv.Itoa(attempt) + "/" + strconv.Itoa(placement))
}

// Parts returns the run and step that a dispatch belongs to.
func (d DispatchID) Parts() (RunID, StepID) {
	run, rest, _ := strings.Cut(string(d), "/")
	step, _, _ := strings.Cut(rest, "/")
	return RunID(run), StepID(step)
}

// StepCardID is "<run>.<step>", which lets a step's card be found through its run.
func StepCardID(run RunID, step StepID) CardID { return CardID(string(run) + "." + string(step)) }

// Step returns the step that opened the card, if one did.
func (c CardID) Step() (RunID, StepID, bool) {
	run, step, opened := strings.Cut(string(c), ".")
	return RunID(run), StepID(step), opened
}

// DigestOf returns 128 bits of the content's SHA-256.
func DigestOf(content []byte) Digest {
	sum := sha256.Sum256(content)
	return Digest(hex.EncodeToString(sum[:16]))
}

// TokenHash is all that is stored of a token.
type TokenHash string

// NewTokenSecret returns a new random token.
func NewTokenSecret() string { return "bf_" + rand.Text() }

// HashToken needs no salt or stretching, because tokens are long and random.
func HashToken(secret string) TokenHash {
	sum := sha256.Sum256([]byte(secret))
	return TokenHash(hex.EncodeToString(sum[:]))
}
