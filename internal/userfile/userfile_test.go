package userfile

import (
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"
	"pgregory.net/rapid"
)

type policy struct {
	MaxAttempts int    `json:"max_attempts,omitempty"`
	OnOverlap   string `json:"on_overlap,omitempty" enum:"skip,queue"`
}

type step struct {
	ID    string   `json:"id"`
	Needs []string `json:"needs,omitempty"`
}

type job struct {
	Name    string            `json:"name"`
	Enabled bool              `json:"enabled"`
	At      time.Time         `json:"at,omitzero"`
	Hours   *float64          `json:"hours,omitempty"`
	Labels  map[string]string `json:"labels,omitempty"`
	Steps   []step            `json:"steps,omitempty"`
	Inputs  json.RawMessage   `json:"inputs,omitempty"`
	policy
}

const clean = `name: "007"
enabled: true
at: "2030-01-31T09:00:00Z"
hours: 0.5
labels:
  k8s.zone: é😀
steps:
  - id: build
  - id: test
    needs: [build]
inputs:
  big: 12345678901234567890123
  a: [1.10, "no", null, <b>]
max_attempts: 10
on_overlap: queue
`

func TestEveryWayOfSavingAFileReadsTheSame(t *testing.T) {
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	edit := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(clean) }
	for name, text := range map[string]string{
		"clean":       clean,
		"bom":         "\ufeff" + clean,
		"utf-16":      utf16,
		"crlf":        edit("\n", "\r\n"),
		"markers":     "---\n# note\n\n" + clean + "---\n",
		"letter case": edit("name", "Name", "queue", "QUEUE", "max_attempts", "MAX_ATTEMPTS"),
		"loose types": edit(`"007"`, "007", "true", "Yes", ": 10", ": 010", "0.5", `"0.5"`, `"2030-01-31T09:00:00Z"`, "2030-01-31 10:00:00+01:00"),
		"anchors":     "x-base: &base {max_attempts: 10, on_overlap: skip}\n<<: *base\n" + edit("max_attempts: 10\n", "", "id: build", "id: &b build", "[build]", "[*b]"),
		"json": `{"$schema": "s.json", "name": "007", "enabled": true, "at": "2030-01-31T09:00:00Z", "hours": 0.5,
			"labels": {"k8s.zone": "\u00e9\ud83d\ude00"}, "steps": [{"id": "build"}, {"id": "test", "needs": ["build"]}],
			"inputs": {"big": 12345678901234567890123, "a": [1.10, "no", null, "<b>"]}, "max_attempts": 10, "on_overlap": "queue"}`,
	} {
		want := job{
			Name: "007", Enabled: true, At: time.Date(2030, 1, 31, 9, 0, 0, 0, time.UTC), Hours: new(0.5),
			Labels: map[string]string{"k8s.zone": "é😀"}, Steps: []step{{ID: "build"}, {"test", []string{"build"}}},
			Inputs: []byte(`{"big":12345678901234567890123,"a":[1.10,"no",null,"<b>"]}`), policy: policy{10, "queue"},
		}
		var got job
		if err := Decode("job.yaml", []byte(text), &got); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
}

func TestErrorsGiveFileLineAndField(t *testing.T) {
	bomb := "x-0: &a0 [x]\n"
	for i := range 30 {
		bomb += fmt.Sprintf("x-%d: &a%d [*a%d, *a%d, *a%d]\n", i+1, i+1, i, i, i)
	}
	for text, want := range map[string]string{
		"name: a\nmax_atempts: 2":            `job.yaml:2: max_atempts: unknown key; did you mean "max_attempts"?`,
		"steps:\n- id: a\n  colour: red":     "job.yaml:3: steps[0].colour: unknown key; the keys here are id, needs",
		"name: a\nName: b":                   "job.yaml:2: Name: is already set on line 1",
		"inputs:\n  a: 1\n  a: 2":            "job.yaml:3: inputs.a: is already set on line 2",
		"{\"name\": \"a\",\n\"name\":\"b\"}": "job.yaml:2: name: is already set on line 1",
		"enabled:":                           "job.yaml:1: enabled: expected true or false, found nothing",
		"max_attempts: 1.000":                "max_attempts: expected a whole number",
		"hours: 1,5":                         "hours: expected a number",
		"at: 2030-01-31 09:00:00":            "at: expected a date and time with its offset",
		"inputs: {zip: 01234}":               "inputs.zip: 01234 could be text",
		"inputs: {n: .inf}":                  "inputs.n: JSON cannot hold",
		"name: !important note":              "as a tag",
		"steps: build":                       `steps: expected a list such as [a, b], found "build"`,
		"steps:\n-\n":                        "steps[0]: the item is empty",
		"- a":                                "job.yaml:1: expected keys with values, found a list",
		"hours: 1\nname: */5 * * * *":        "job.yaml:2: YAML needs quotes",
		"name:\u00a0a\nhours: 1":             "job.yaml:1: there is a no-break space",
		"name: @daily":                       "job.yaml:1: YAML needs quotes",
		"labels:\n\ta: b":                    "job.yaml:2: YAML cannot be indented with tabs",
		"hours: 1\nname: \"a":                "job.yaml:2: this is not valid YAML",
		"name: a\n---\nname: b":              "job.yaml:2: a second YAML document",
		"hours: 1\nname: caf\xe9":            "job.yaml:2: this is not UTF-8",
		"inputs: &a [*a]":                    "an anchor contains itself",
		bomb:                                 "aliases expand to more than",
		strings.Repeat("#", MaxBytes+1):      "larger than the limit",
		"inputs: " + strings.Repeat("[", 99) + strings.Repeat("]", 99): "nested more than 64 deep",
	} {
		if err := Decode("job.yaml", []byte(text), new(job)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.50q: got %v, want %s", text, err, want)
		}
	}
	for text, remedy := range map[string]string{"{\n// note\n}": "JSON has no comments", "{\"name\": \"a\",\n}": "remove the comma", "{\n\"name": "check its quotes"} {
		if got := fmt.Sprint(Decode("job.json", []byte(text), new(job))); !strings.HasPrefix(got, "job.json:2: this is not valid JSON") || !strings.Contains(got, remedy) {
			t.Errorf("%q: got %s", text, got)
		}
	}
}

func TestLeftOutFieldsKeepTheirDefaults(t *testing.T) {
	for _, text := range []string{"", "# nothing\n", "max_attempts:\n"} {
		got := job{Enabled: true, policy: policy{MaxAttempts: 1}}
		if err := Decode("job.yaml", []byte(text), &got); err != nil || !got.Enabled || got.MaxAttempts != 1 {
			t.Errorf("%q: got %+v, %v", text, got, err)
		}
	}
}

func TestLineOfAField(t *testing.T) {
	file, err := Parse("job.yaml", []byte(clean), new(job))
	if err != nil {
		t.Fatal(err)
	}
	for field, want := range map[string]int{"": 1, "absent": 1, "at": 3, "labels.k8s.zone": 6, "steps[1].needs[0]": 10, "steps[1].absent": 9, "steps[7]": 7} {
		if got := file.Line(field); got != want {
			t.Errorf("%s: line %d, want %d", field, got, want)
		}
	}
}

func TestEncodeIsTidy(t *testing.T) {
	var decoded job
	plain := strings.Replace(clean, "😀", "", 1)
	if err := Decode("job.yaml", []byte(plain), &decoded); err != nil {
		t.Fatal(err)
	}
	if got, err := Encode(decoded); string(got) != plain || err != nil {
		t.Errorf("got %v:\n%s", err, got)
	}
}

func TestRewriteKeepsComments(t *testing.T) {
	const old = "# Top\n\n# Its name\nname: a # short\nenabled: true\nsteps: # in order\n  # First\n  - id: x\n    needs: # none yet\n      - w\n"
	const want = "# Top\n\n# Its name\nname: b # short\nenabled: false\nsteps: # in order\n  # First\n  - id: x\n    needs: [z] # none yet\n"
	if got, err := Rewrite("job.yaml", []byte(old), job{Name: "b", Steps: []step{{"x", []string{"z"}}}}); string(got) != want || err != nil {
		t.Errorf("got %v:\n%s", err, got)
	}
	if got, _ := Rewrite("job.json", nil, step{ID: "<x>"}); string(got) != "{\n  \"id\": \"<x>\"\n}\n" {
		t.Errorf("got %s", got)
	}
}

func TestAnyTextSurvivesEncodeAndDecode(t *testing.T) {
	text := rapid.OneOf(rapid.String(), rapid.StringMatching(`[ \n\t:#'"!&*<~.+e01-]{0,5}`),
		rapid.SampledFrom([]string{"null", "~", "<<", "1e999", "0o7", ".inf", "True", "2030-01-31", "a\r\nb"}))
	rapid.Check(t, func(t *rapid.T) {
		key, value := text.Draw(t, "key"), text.Draw(t, "value")
		want := job{Name: value, Labels: map[string]string{key: value}, Steps: []step{{key, []string{value}}}}
		want.Inputs = append(appendString(append(appendString([]byte("{"), key), ':'), value), '}')
		encoded, err := Encode(want)
		var got job
		if err != nil || Decode("job.yaml", encoded, &got) != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("%v: got %+v from\n%s", err, got, encoded)
		}
	})
}

func TestNearest(t *testing.T) {
	valid := []string{"name", "max_attempts", "retry_backoff_secs", "runOn", "runOnFallback", "timezone"}
	for typed, want := range map[string]string{
		"anme": "name", "maxAttempts": "max_attempts", "backoff": "retry_backoff_secs", "run_on": "runOn", "zone": "timezone", "colour": "", "": "",
	} {
		if got := Nearest(typed, valid); got != want {
			t.Errorf("%q: got %q, want %q", typed, got, want)
		}
	}
}

func FuzzDecode(f *testing.F) {
	f.Add([]byte(clean))
	f.Add([]byte(`{"inputs": {"a": [1, {"b": null}]}}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		var got job
		if Decode("job.yaml", data, &got) == nil && got.Inputs != nil && !json.Valid(got.Inputs) {
			t.Fatalf("inputs %q are not JSON", got.Inputs)
		}
	})
}

func BenchmarkDecode(b *testing.B) {
	for b.Loop() {
		if err := Decode("job.yaml", []byte(clean), new(job)); err != nil {
			b.Fatal(err)
		}
	}
}
