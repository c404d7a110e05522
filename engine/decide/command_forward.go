package decide

import (
	"errors"
	"fmt"
	"reflect"
	"time"

	"github.com/go-json-experiment/json"
	jsonv1 "github.com/go-json-experiment/json/v1"

	"github.com/belfry/belfry/events"
)

// forwardable holds every command under the name that it has between servers. Releases
// that run side by side depend on these names and on the commands' field names, so only add to them.
var forwardable = map[string]commandType{
	"AddCard":            typeOf(AddCard{}),
	"AddSink":            typeOf(AddSink{}),
	"RemoveSinks":        typeOf(RemoveSinks{}),
	"Silence":            typeOf(Silence{}),
	"PassSinkTest":       typeOf(PassSinkTest{}),
	"Unsilence":          typeOf(Unsilence{}),
	"AnswerNotice":       typeOf(AnswerNotice{}),
	"Backfill":           typeOf(Backfill{}),
	"CancelRun":          typeOf(CancelRun{}),
	"ChangeSecrets":      typeOf(ChangeSecrets{}),
	"ClaimCard":          typeOf(ClaimCard{}),
	"CloseCard":          typeOf(CloseCard{}),
	"ConfigureProject":   typeOf(ConfigureProject{}),
	"CreateProject":      typeOf(CreateProject{}),
	"CreateSchedule":     typeOf(CreateSchedule{}),
	"CreateToken":        typeOf(CreateToken{}),
	"DeleteDefinition":   typeOf(DeleteDefinition{}),
	"DeleteHostSchedule": typeOf(DeleteHostSchedule{}),
	"DeleteProject":      typeOf(DeleteProject{}),
	"EraseRun":           typeOf(EraseRun{}),
	"RenameSchedule":     typeOf(RenameSchedule{}),
	"DeleteSchedule":     typeOf(DeleteSchedule{}),
	"Deliver":            typeOf(Deliver{}),
	"ReceivePing":        typeOf(ReceivePing{}),
	"ReplacePingKey":     typeOf(ReplacePingKey{}),
	"DrainHost":          typeOf(DrainHost{}),
	"HoldFiring":         typeOf(HoldFiring{}),
	"JoinHost":           typeOf(JoinHost{}),
	"PauseProject":       typeOf(PauseProject{}),
	"PauseSchedule":      typeOf(PauseSchedule{}),
	"PublishEndpoint":    typeOf(PublishEndpoint{}),
	"Push":               typeOf(Push{}),
	"ReleaseFiring":      typeOf(ReleaseFiring{}),
	"RemoveHost":         typeOf(RemoveHost{}),
	"ReplaceSchedule":    typeOf(ReplaceSchedule{}),
	"ResumeSchedule":     typeOf(ResumeSchedule{}),
	"RetryCard":          typeOf(RetryCard{}),
	"ReviewStep":         typeOf(ReviewStep{}),
	"RevokeToken":        typeOf(RevokeToken{}),
	"RunHostSchedule":    typeOf(RunHostSchedule{}),
	"RunTarget":          typeOf(RunTarget{}),
	"SaveEndpoint":       typeOf(SaveEndpoint{}),
	"SaveHostSchedule":   typeOf(SaveHostSchedule{}),
	"SaveSandbox":        typeOf(SaveSandbox{}),
	"SaveScript":         typeOf(SaveScript{}),
	"SaveWorkflow":       typeOf(SaveWorkflow{}),
	"ClaimSession":       typeOf(ClaimSession{}),
	"ConfirmSession":     typeOf(ConfirmSession{}),
	"EndSession":         typeOf(EndSession{}),
	"GrantHost":          typeOf(GrantHost{}),
	"NoteTokenUses":      typeOf(NoteTokenUses{}),
	"StartSession":       typeOf(StartSession{}),
	"WarnOfExpiry":       typeOf(WarnOfExpiry{}),
	"SignOut":            typeOf(SignOut{}),
	"StartSandbox":       typeOf(StartSandbox{}),
	"StopSandbox":        typeOf(StopSandbox{}),
	"TriggerSchedule":    typeOf(TriggerSchedule{}),
}

type commandType struct {
	reflect.Type
	decode func(body []byte, defaultZone string, now time.Time) (Command[any], error)
}

var commandNames = func() map[reflect.Type]string {
	names := map[reflect.Type]string{}
	for name, command := range forwardable {
		names[command.Type] = name
	}
	return names
}()

// wireFormat refuses unknown fields and leaves out unset ones, so an older leader refuses just the commands that use a newer field.
var wireFormat = json.JoinOptions(jsonv1.DefaultOptionsV1(), json.OmitZeroStructFields(true), json.RejectUnknownMembers(true))

// Forwarded is a command on its way to the leader.
type Forwarded struct {
	Name string `json:"name"`
	Body []byte `json:"body"`
}

// Forward encodes a command, which must be a struct and not a pointer to one.
func Forward[R any](wrapped Command[R]) (Forwarded, error) {
	command := unwrap(wrapped)
	name := commandNames[reflect.TypeOf(command)]
	if name == "" {
		return Forwarded{}, fmt.Errorf("%T is not in the table of commands that can be forwarded", command)
	}
	body, err := json.Marshal(command, wireFormat)
	return Forwarded{name, body}, err
}

// Decode returns the command, prepared. Its answer is of the type that the sender expects.
func (f Forwarded) Decode(defaultZone string, now time.Time) (Command[any], error) {
	known, found := forwardable[f.Name]
	if !found {
		return nil, leaderLacks(f.Name)
	}
	command, err := known.decode(f.Body, defaultZone, now)
	if unknown, ok := errors.AsType[*json.SemanticError](err); ok && errors.Is(err, json.ErrUnknownName) {
		return nil, leaderLacks(unknown.JSONPointer.LastToken() + " in " + f.Name)
	}
	return command, err
}

func leaderLacks(what string) error {
	return events.Problemf(events.Conflict, "", "the leader runs an older release, which has no %s", what).Try("finish upgrading the servers")
}

func typeOf[R any, C Command[R]](C) commandType {
	return commandType{reflect.TypeFor[C](), func(body []byte, defaultZone string, now time.Time) (Command[any], error) {
		var command C
		if err := json.Unmarshal(body, &command, wireFormat, jsonv1.ReportErrorsWithLegacySemantics(false)); err != nil {
			return nil, err
		}
		return Untyped(Prepare(command, defaultZone, now)), nil
	}}
}
