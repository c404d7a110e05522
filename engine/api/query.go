package api

import (
	"errors"
	"fmt"
	"maps"
	"net/url"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/gorilla/schema"

	"github.com/belfry/belfry/events"
)

var queryDecoder = sync.OnceValue(func() *schema.Decoder {
	decoder := schema.NewDecoder()
	decoder.SetAliasTag("query")
	return decoder
})

// decodeQuery refuses what it does not know, since a misspelt filter would give a wrong answer.
func decodeQuery(raw string, into ...any) error {
	if raw == "" {
		return nil
	}
	values, err := parseQuery(raw)
	if err != nil {
		return err
	}
	fields, owners := map[string]reflect.StructField{}, map[string]any{}
	for _, query := range into {
		for name, field := range taggedFields(reflect.TypeOf(query).Elem(), "query") {
			fields[name], owners[name] = field, query
		}
	}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		field, known := fields[name]
		if !known {
			return unknownName("query parameter", fmt.Sprintf("%.80s", name), name, fields)
		}
		given := values[name]
		switch {
		case len(given) > 1 && field.Type.Kind() != reflect.Slice:
			return events.Problemf(events.Invalid, name, "is given twice").Try("give it once")
		case given[0] == "" && field.Type.Kind() == reflect.Bool:
			given[0] = "true"
		case given[0] == "":
			continue
		case name == "limit":
			given[0] = atLeastOne(given[0])
		case field.Type == reflect.TypeFor[time.Time]():
			given[0] = normalizeInstant(given[0])
		}
		if queryDecoder().Decode(owners[name], url.Values{name: given}) != nil {
			return wrongType(name, field.Type, fmt.Sprintf("%.60q", given[0]))
		}
	}
	return nil
}

func parseQuery(raw string) (url.Values, error) {
	values, err := url.ParseQuery(raw)
	if err != nil {
		return nil, events.Problemf(events.Invalid, "query", "%v", err).Try("percent-encode its values")
	}
	return values, nil
}

// atLeastOne clamps a limit that was given, because further in, zero means the default.
func atLeastOne(limit string) string {
	n, err := strconv.ParseInt(limit, 10, 32)
	if errors.Is(err, strconv.ErrSyntax) {
		return limit
	}
	return strconv.FormatInt(max(n, 1), 10)
}

// normalizeInstant accepts RFC 3339's lowercase t and z, and an offset whose + was not percent-encoded.
func normalizeInstant(instant string) string {
	return strings.ToUpper(strings.ReplaceAll(instant, " ", "+"))
}
