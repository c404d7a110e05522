package events_test

import (
	"bytes"
	"encoding/json"
	"reflect"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/belfry/belfry/events"
)

// fill gives every field a value of its type, or sometimes none.
func fill(t *rapid.T, v reflect.Value) {
	if rapid.IntRange(0, 4).Draw(t, "left out") == 0 {
		return
	}
	switch v.Interface().(type) {
	case time.Time:
		v.Set(reflect.ValueOf(time.Unix(0, rapid.Int64Min(0).Draw(t, "time")).UTC()))
		return
	case events.JSON, events.Scalar, events.ForEach:
		v.SetString(rapid.SampledFrom([]string{`{}`, `{"a":["<b>\n",12345678901234567890]}`, `"é"`, `0`}).Draw(t, "json"))
		return
	}
	switch v.Kind() {
	case reflect.Struct:
		for _, field := range v.Fields() {
			fill(t, field)
		}
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fill(t, v.Elem())
	case reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		fill(t, v.Index(0))
	case reflect.Map:
		key, value := reflect.New(v.Type().Key()).Elem(), reflect.New(v.Type().Elem()).Elem()
		fill(t, key)
		fill(t, value)
		v.Set(reflect.MakeMap(v.Type()))
		v.SetMapIndex(key, value)
	case reflect.String:
		v.SetString(rapid.String().Draw(t, "text"))
	case reflect.Bool:
		v.SetBool(true)
	case reflect.Float64:
		v.SetFloat(rapid.Float64Range(0, 1e6).Draw(t, "fraction"))
	default:
		v.Set(reflect.ValueOf(rapid.Int32Min(0).Draw(t, "number")).Convert(v.Type()))
	}
}

// A field that two embedded structs both name would be dropped in silence, and this finds it.
func TestEveryEventSurvivesItsLine(t *testing.T) {
	for _, kind := range events.Catalogue {
		t.Run(string(kind.Type), rapid.MakeCheck(func(t *rapid.T) {
			event := kind.New()
			fill(t, reflect.ValueOf(event).Elem())
			line, err := events.AppendLine(nil, event)
			if err != nil || bytes.ContainsAny(line, "\r\n") {
				t.Fatalf("%q: %v", line, err)
			}
			decoded, err := events.Decode(line)
			if err != nil || !reflect.DeepEqual(decoded, event) {
				t.Fatalf("%s came back as %+v, want %+v: %v", line, decoded, event, err)
			}
			// Subscribers read it with other libraries.
			standard := kind.New()
			if err := json.Unmarshal(line, standard); err != nil || !reflect.DeepEqual(standard, event) {
				t.Fatalf("encoding/json reads %s as %+v: %v", line, standard, err)
			}
		}))
	}
}

func TestUnreadableLinesAreRefused(t *testing.T) {
	for _, line := range []string{``, `{}`, `{"type":"from.the.future"}`, `{"type":"run.created","attempt":"one"}`, `{"type":"run.created"`} {
		if event, err := events.Decode([]byte(line)); err == nil {
			t.Errorf("%s decoded as %+v", line, event)
		}
	}
}

// Ids are stored in ledgers, so a change in their derivation would let work start twice.
func TestDerivedIDsNeverChange(t *testing.T) {
	due := time.Date(2027, 1, 4, 12, 0, 0, 0, time.UTC)
	for got, want := range map[events.RunID]events.RunID{
		events.OccurrenceID("schedule", 1, due):         "be4833fc-cec4-8b1f-b35c-c680ea243bfe",
		events.RetryID("request", 2):                    "1d0bb571-6ff8-8ba7-9f6c-af8591829dca",
		events.HostRunID("ash", "schedule", due, ""):    "386043ab-ebf0-8500-bf95-dd54a869e1d5",
		events.HostRunID("ash", "schedule", due, "now"): "d9c48178-b487-824b-adc0-f0a0e8a02e03",
	} {
		if got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
