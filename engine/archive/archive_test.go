package archive_test

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/engine/archive"
	"github.com/belfry/belfry/engine/archive/synthetic"
	"github.com/belfry/belfry/engine/audit"
	"github.com/belfry/belfry/events"
)

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func open(dir string) *archive.Archive { return must(archive.Open("file://"+dir, nil)) }

func auditorOf(t *testing.T, dir string) *audit.Auditor {
	a := must(audit.OpenArchive(t.Context(), open(dir)))
	t.Cleanup(func() { check(a.Close()) })
	return a
}

func TestALongHistoryIsSmallAndIsReadOnlyWhereAQuestionNeedsIt(t *testing.T) {
	t.Parallel()
	dir, ctx := t.TempDir(), t.Context()
	past := synthetic.Journal{Schedules: 100, Runs: 6500, End: time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)}
	check(open(dir).Import(ctx, past.Records()))
	if perRun := must(open(dir).Size(ctx)) / int64(past.Runs); perRun > 200 {
		t.Errorf("a run takes %d bytes", perRun)
	}
	// Damage shows which blocks are read: this is in the second, and the first has the runs that are asked about.
	segment := must(filepath.Glob(dir + "/segments/*"))[0]
	data := must(os.ReadFile(segment))
	data[len(data)*35/100] ^= 1
	check(os.WriteFile(segment, data, 0o600))

	a := auditorOf(t, dir)
	const run = 1503
	for _, q := range []wire.WhyQuery{{Name: string(past.RunID(run))[:9]}, {Name: string(past.Schedule(run)), At: past.Due(run)}} {
		story := must(a.Why(ctx, events.DefaultProject, q))
		if text := fmt.Sprint(story); story.Run != past.RunID(run) || !strings.Contains(text, "the one saved by admin") || strings.Contains(text, "may lack") {
			t.Errorf("why %s: %s", q.Name, text)
		}
	}
	if story := must(a.Why(ctx, events.DefaultProject, wire.WhyQuery{Name: string(past.Schedule(0)), At: past.Due(100).Add(-90 * time.Second)})); !strings.Contains(story.Summary, "Nothing was due") {
		t.Errorf("before the first run: %s", story.Summary)
	}
	if _, err := a.Why(ctx, events.DefaultProject, wire.WhyQuery{Name: string(past.RunID(2400))}); err == nil || !strings.Contains(err.Error(), "fails its checksum") {
		t.Errorf("why for a run in the damaged block: %v", err)
	}
	then := must(a.Replay(ctx, events.DefaultProject, wire.ReplayQuery{At: past.Due(run).Add(-1)}))
	if then.SchedulesTotal != 100 || then.RunsTotal != 5 || then.Runs[0].ID != past.RunID(run-1) {
		t.Errorf("the replay has %d schedules and %d runs", then.SchedulesTotal, then.RunsTotal)
	}
	var exported bytes.Buffer
	filter := wire.EventFilter{Since: past.Due(run), Until: past.Due(run + 1).Add(-1)}
	check(must(a.Export(ctx, audit.Access{Everything: true}, wire.ExportQuery{EventFilter: filter}))(&exported))
	if lines := bytes.Count(exported.Bytes(), []byte("\n")); lines != 5 {
		t.Errorf("the export has %d events:\n%s", lines, &exported)
	}
	if v := must(a.Verify(ctx, wire.VerifyQuery{})); len(v.Violations) != 1 || !strings.Contains(v.Violations[0].Message, "fails its checksum") || v.Occurrences < run {
		t.Errorf("verify found %+v", v)
	}
	if at := must(open(dir).TimeBy(ctx, 10_000)); at.Before(past.Due(1000)) || at.After(past.Due(2000)) {
		t.Errorf("ten thousand events were put at %s", at)
	}
	point := must(open(dir).PointAt(ctx, time.Time{}))
	if saved := must(point.Save(ctx, filepath.Join(t.TempDir(), "backup"))); saved.Head.Events != uint64(105+5*past.Runs) || point.Damage == "" {
		t.Errorf("the restore got %+v, and said %q", saved, point.Damage)
	}
}

func TestAChangedByteAnywhereIsFound(t *testing.T) {
	t.Parallel()
	dir, ctx := t.TempDir(), t.Context()
	check(open(dir).Import(ctx, synthetic.Journal{Schedules: 2, Runs: 4, End: time.Now()}.Records()))
	segment := must(filepath.Glob(dir + "/segments/*"))[0]
	sound := must(os.ReadFile(segment))
	for place := len(sound) - 1; place >= 0; place -= 1 + (len(sound)-place)/40 {
		data := bytes.Clone(sound)
		data[place] ^= 0x10
		check(os.WriteFile(segment, data, 0o600))
		if a, err := audit.OpenArchive(ctx, open(dir)); err == nil && must(a.Verify(ctx, wire.VerifyQuery{})).OK {
			t.Fatalf("a change to byte %d of %d was not found", place, len(sound))
		}
	}
}

func TestWhatIsNotAUsableArchiveIsRefusedWithTheReason(t *testing.T) {
	t.Parallel()
	newer, home := t.TempDir(), t.TempDir()
	check(os.WriteFile(newer+"/archive.json", []byte(`{"archive":2}`), 0o600))
	for dir, want := range map[string]string{newer: "upgrade belfry", home: "there is no archive there"} {
		if _, err := open(dir).Whole(t.Context()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	// Opening sends no request.
	check(os.WriteFile(home+"/keys", []byte("[ops]\r\naws_access_key_id = a\r\naws_secret_access_key = b\r\n"), 0o600))
	const bucket = "s3://bucket/belfry?endpoint=http://127.0.0.1:1"
	for _, c := range []struct {
		url  string
		env  map[string]string
		want string
	}{
		{"/var/archive", nil, "write file:///DIR"},
		{"file://relative/dir", nil, "write file:///DIR"},
		{"s3://key:hush@bucket", nil, "holds a password"},
		{bucket + "&endpiont=x", nil, `"endpiont" is not an option`},
		{"s3://bucket?endpoint=127.0.0.1:1", nil, "not the address of a store"},
		{bucket, nil, "no credentials"},
		{bucket, map[string]string{"HOME": home}, "no credentials"},
		{bucket, map[string]string{"AWS_ACCESS_KEY_ID": "a"}, "set both"},
		{bucket, map[string]string{"AWS_SHARED_CREDENTIALS_FILE": home + "/keys", "AWS_PROFILE": "ops"}, "<nil>"},
	} {
		_, err := archive.Open(c.url, func(name string) string { return c.env[name] })
		if text := fmt.Sprint(err); !strings.Contains(text, c.want) || strings.Contains(text, "hush") {
			t.Errorf("%s: got %v, want %q", c.url, err, c.want)
		}
	}
}

func BenchmarkImport(b *testing.B) {
	check(open(b.TempDir()).Import(b.Context(), synthetic.Journal{Schedules: 1000, Runs: b.N, End: time.Now()}.Records()))
}
