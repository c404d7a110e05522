package transfer_test

import (
	"archive/zip"
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/belfry/belfry/engine/api/client"
	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/engine/server/servertest"
	"github.com/belfry/belfry/engine/transfer"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/hostproto"
	"github.com/belfry/belfry/events/journal"
	"github.com/belfry/belfry/hostd"
	"github.com/belfry/belfry/projections"
)

const (
	project       = events.DefaultProject
	untilReleased = "until [ -e $DIR/go ]; do sleep 0.02; done; "
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// fleet is real servers and hosts in the test's process. In a script, $DIR stands for its directory.
type fleet struct {
	*testing.T
	ctx     context.Context
	dir     string
	servers []*servertest.Server
	api     *client.Client
	tokens  map[events.HostID]string
}

func newFleet(t *testing.T, servers ...*servertest.Server) *fleet {
	f := &fleet{T: t, ctx: servertest.Context(t), dir: t.TempDir(), servers: servers, tokens: map[events.HostID]string{}}
	last := servers[len(servers)-1]
	f.api = must(client.New(client.Config{URL: last.URL, Token: last.Token}))
	t.Cleanup(f.api.Close)
	return f
}

func (f *fleet) token(id events.HostID) string {
	if f.tokens[id] == "" {
		f.tokens[id] = must(f.api.JoinHost(f.ctx, wire.NewHost{ID: id})).Token
	}
	return f.tokens[id]
}

func (f *fleet) startHost(id events.HostID, config string) (stop func()) {
	var addresses []string
	for _, s := range f.servers {
		addresses = append(addresses, s.NATS)
	}
	dir := filepath.Join(f.dir, string(id))
	must(0, os.WriteFile(dir+".yaml", fmt.Appendf(nil, "id: %s\nmax_workers: 4\nallow_scripts: true\n%s", id, config), 0o600))
	daemon := must(hostd.Open(hostd.Options{
		Dir: dir, ConfigPath: dir + ".yaml", Log: slog.New(slog.DiscardHandler),
		Connection: hostd.Connection{Servers: strings.Join(addresses, ","), Token: f.token(id)},
	}))
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { must(0, daemon.Run(ctx)) })
	stop = func() { cancel(); running.Wait() }
	f.Cleanup(stop)
	<-daemon.Ready()
	return stop
}

func (f *fleet) step(id events.StepID, host events.HostID, script string, needs ...events.StepID) events.Step {
	step := events.Step{ID: id, Needs: needs, Inline: "set -e; " + strings.ReplaceAll(script, "$DIR", f.dir)}
	step.RunOn = events.RunOnHost(host)
	return step
}

func (f *fleet) start(steps ...events.Step) events.RunID {
	must(f.api.SaveWorkflow(f.ctx, project, "test/flow", events.WorkflowSpec{Steps: steps}))
	return must(f.api.StartRun(f.ctx, project, wire.NewRun{Target: events.Target{Kind: events.TargetWorkflow, Name: "test/flow"}})).Request
}

func (f *fleet) ends(id events.RunID, reason events.Reason, message string) {
	f.Helper()
	run := must(f.api.AwaitRun(f.ctx, project, id))
	if run.Reason != reason || !strings.Contains(run.Message, message) {
		var logs strings.Builder
		_ = f.api.CopyLogs(f.ctx, &logs, project, id, wire.LogQuery{})
		f.Fatalf("the run %s with %q, %q; want %q, %q\n%s", run.Status, run.Reason, run.Message, reason, message, &logs)
	}
}

func (f *fleet) until(what string, holds func() bool) {
	f.Helper()
	for ; !holds(); time.Sleep(2 * time.Millisecond) {
		if f.ctx.Err() != nil {
			f.Fatal("it never happened that", what)
		}
	}
}

func (f *fleet) touch(name string) { must(0, os.WriteFile(filepath.Join(f.dir, name), nil, 0o600)) }

func (f *fleet) await(name string) {
	f.Helper()
	f.until(name+" exists", func() bool { _, err := os.Stat(filepath.Join(f.dir, name)); return err == nil })
}

func (f *fleet) stream() *journal.Files { return f.servers[len(f.servers)-1].Node.Transfers().Stream }

func (f *fleet) stepOf(id events.RunID, step events.StepID) *projections.Step {
	return must(f.servers[0].Node.View().Run(f.ctx, project, id)).Step(step)
}

func (f *fleet) list(id events.RunID, step events.StepID) (listed []string) {
	for file, err := range client.All(func(paging wire.Paging) (wire.Page[wire.RunFile], error) {
		paging.Limit = 2
		return f.api.RunFiles(f.ctx, project, id, wire.FilesQuery{Paging: paging, Step: step})
	}) {
		listed = append(listed, fmt.Sprint(must(file, err)))
	}
	return listed
}

func (f *fleet) download(id events.RunID, step events.StepID, path string) ([]byte, error) {
	body, err := f.api.Download(f.ctx, project, id, step, path)
	if err != nil {
		return nil, err
	}
	defer body.Close()
	return io.ReadAll(body)
}

func TestFilesPassBetweenHostsAndThroughItems(t *testing.T) {
	t.Parallel()
	f := newFleet(t, servertest.Start(t))
	f.startHost("ash", "")
	f.startHost("birch", "")
	part := f.step("part", "birch", `cmp $DIR/data "$BELFRY_FILES_IN/extract/d/rows"; rm "$BELFRY_FILES_IN/extract/d/rows"; echo $BELFRY_ITEM > "$BELFRY_FILES_OUT/sum"`, "extract")
	part.ForEach = "[7, 8, 9]"
	id := f.start(
		f.step("extract", "ash", `head -c 3000000 /dev/urandom > $DIR/data; cd "$BELFRY_FILES_OUT"; mkdir d; cp $DIR/data d/rows`), part,
		f.step("load", "ash", `cd "$BELFRY_FILES_IN"; test "$(echo * $(cat part.*/sum))" = "extract part.0 part.1 part.2 7 8 9"`, "part"),
	)
	f.ends(id, "", "")

	want := []string{"{extract d/rows 3000000 false false}", "{part.0 sum 2 false false}", "{part.1 sum 2 false false}", "{part.2 sum 2 false false}"}
	if all, items := f.list(id, ""), f.list(id, "part"); !slices.Equal(all, want) || !slices.Equal(items, want[1:]) {
		t.Errorf("listed %v and %v", all, items)
	}
	if !bytes.Equal(must(f.download(id, "extract", "d/rows")), must(os.ReadFile(f.dir+"/data"))) {
		t.Error("the download differs")
	}
	whole := must(f.download(id, "part.1", ""))
	if sum := must(io.ReadAll(must(must(zip.NewReader(bytes.NewReader(whole), int64(len(whole)))).Open("sum")))); string(sum) != "8\n" {
		t.Errorf("the archive has %q", sum)
	}
	for step, path := range map[events.StepID]string{"extract": "absent", "load": "", "absent": ""} {
		if _, err := f.download(id, step, path); !wire.Is(err, events.NotFound) {
			t.Errorf("%s %s: %v", step, path, err)
		}
	}
	if cached := must(os.ReadDir(f.dir + "/birch/files")); len(cached) != 1 {
		t.Errorf("three items made %d downloads", len(cached))
	}
}

func TestHowAStepEndsDecidesWhatIsKept(t *testing.T) {
	t.Parallel()
	f := newFleet(t, servertest.Start(t))
	f.startHost("ash", `profiles: {each: {command: [sh, -c, 'echo > "$BELFRY_FILES_OUT/$BELFRY_MEMBER"']}}
crews: {pair: {members: [{profile: each, replicas: 2}]}}`)
	f.ends(f.start(f.step("a", "ash", `ln -s $DIR "$BELFRY_FILES_OUT/x"`)), events.BadOutput, `$BELFRY_FILES_OUT has "x", a link to`)

	id := f.start(f.step("a", "ash", `echo > "$BELFRY_FILES_OUT/report"; exit 3`))
	f.ends(id, events.ExitCode, "3")
	crew := f.start(events.Step{ID: "a", Crew: "pair"})
	f.ends(crew, "", "")
	if got := fmt.Sprint(f.list(id, ""), f.list(crew, "")); got != "[{a report 1 false false}] [{a 1 1 false false} {a 2 1 false false}]" {
		t.Errorf("listed %s", got)
	}
}

func TestAnotherUserCanUseItsFiles(t *testing.T) {
	if _, err := user.Lookup("nobody"); err != nil || os.Geteuid() != 0 {
		t.Skip("it takes root, and the user nobody")
	}
	t.Parallel()
	f := newFleet(t, servertest.Start(t))
	f.startHost("ash", `profiles: {move: {user: nobody, command: [sh, -c, 'mv "$BELFRY_FILES_IN/a/x" "$BELFRY_FILES_OUT/y"']}}`)
	id := f.start(f.step("a", "ash", `umask 077; echo private > "$BELFRY_FILES_OUT/x"`), events.Step{ID: "b", Profile: "move", Needs: []events.StepID{"a"}})
	f.ends(id, "", "")
	if got := must(f.download(id, "b", "y")); string(got) != "private\n" {
		t.Errorf("got %q", got)
	}
}

func TestAStepWhoseFilesWereShedFailsAndSaysSo(t *testing.T) {
	t.Parallel()
	f := newFleet(t, servertest.Start(t))
	f.startHost("ash", "")
	id := f.start(
		f.step("a", "ash", `head -c 1000000 /dev/urandom > "$BELFRY_FILES_OUT/x"`),
		f.step("b", "ash", "touch $DIR/waiting; "+untilReleased, "a"),
		f.step("c", "birch", "touch $DIR/started", "b"),
	)
	f.await("waiting")
	f.startHost("birch", "")
	// The oldest messages are the pieces in which the first chunks were sent.
	for shed := int64(0); shed < 700_000; {
		shed += must(f.stream().Shed(f.ctx, project, 700_000-shed))
	}
	f.touch("go")
	f.ends(id, events.FilesUnavailable, "the files of step a cannot be fetched: they are no longer kept")
	if _, err := os.Stat(f.dir + "/started"); err == nil {
		t.Error("it started without its files")
	}
	_, err := f.download(id, "a", "")
	if listed := f.list(id, ""); !wire.Is(err, events.NotFound) || !slices.Equal(listed, []string{"{a  1000000 false true}"}) {
		t.Errorf("listed %v, and the download gave %v", listed, err)
	}
}

// passLarge runs a workflow that passes 24 MB, and calls interrupt once some of that is stored.
func (f *fleet) passLarge(from, to events.HostID, interrupt func()) {
	id := f.start(
		f.step("a", from, `echo >> $DIR/starts; head -c 24000000 /dev/urandom > $DIR/data; cp $DIR/data "$BELFRY_FILES_OUT"`),
		f.step("b", to, `cmp $DIR/data "$BELFRY_FILES_IN/a/data"; test $(wc -l < $DIR/starts) = 1`, "a"),
	)
	f.until("a chunk is stored", func() bool { return must(f.stream().Size(f.ctx)).Bytes > 0 })
	interrupt()
	f.ends(id, "", "")
}

func TestATransferSurvivesTheRestartOfServerAndDaemon(t *testing.T) {
	t.Parallel()
	f := newFleet(t, servertest.Start(t))
	stop := f.startHost("ash", "")
	f.passLarge("ash", "ash", func() {
		must(0, f.servers[0].Stop())
		stop()
		f.servers[0] = servertest.StartWith(t, f.servers[0].Config)
		before := must(f.stream().Size(f.ctx)).Bytes
		f.startHost("ash", "")
		f.until("the new daemon stores them", func() bool { return before > 24_000_000 || must(f.stream().Size(f.ctx)).Bytes > before })
		must(0, f.servers[0].Stop())
		f.servers[0] = servertest.StartWith(t, f.servers[0].Config)
	})
}

func TestATransferSurvivesAFailover(t *testing.T) {
	t.Parallel()
	servers := servertest.StartAll(t, servertest.ClusterConfigs(t, nil))
	leader := slices.IndexFunc(servers, func(s *servertest.Server) bool { return s.Node.Status().Leader == s.Config.Name })
	servers[0], servers[leader] = servers[leader], servers[0]
	f := newFleet(t, servers...)
	f.startHost("ash", "")
	f.startHost("birch", "")
	f.passLarge("ash", "birch", func() { must(0, servers[0].Stop()) })
}

// ask makes one request as a host would, and returns the answer's error.
func (f *fleet) ask(host events.HostID, request hostproto.FileRequest) string {
	conn := must(nats.Connect(f.servers[0].NATS, nats.Token(f.token(host))))
	defer conn.Close()
	answers := must(conn.SubscribeSync(hostproto.FileAnswerSubject(host)))
	must(0, conn.Publish(hostproto.FileRequestSubject(host), must(hostproto.EncodeChunk(request, []byte("x")))))
	answer, _, err := hostproto.DecodeChunk[hostproto.FileAnswer](must(answers.NextMsgWithContext(f.ctx)).Data)
	return must(answer, err).Error
}

func TestAHostReachesOnlyTheFilesOfItsOwnLiveWork(t *testing.T) {
	t.Parallel()
	f := newFleet(t, servertest.Start(t))
	f.startHost("ash", "")
	leave := f.step("a", "ash", `echo > "$BELFRY_FILES_OUT/x"`)
	other := f.start(leave)
	f.ends(other, "", "")
	id := f.start(leave, f.step("b", "ash", "touch $DIR/waiting; "+untilReleased, "a"))
	f.await("waiting")
	foreign, given, live := *f.stepOf(other, "a").Files, *f.stepOf(id, "a").Files, f.stepOf(id, "b").Dispatch
	fetch := func(of events.DispatchID, seq uint64) hostproto.FileRequest {
		return hostproto.FileRequest{Dispatch: live, Fetch: &hostproto.FileChunk{Of: of, Seq: seq}}
	}
	for _, c := range []struct {
		host    events.HostID
		request hostproto.FileRequest
		want    string
	}{
		{"ash", fetch(given.Dispatch, given.Seq), ""},
		{"ash", hostproto.FileRequest{Dispatch: live}, ""},
		{"ash", fetch(foreign.Dispatch, foreign.Seq), "not given"},
		{"ash", fetch(given.Dispatch, foreign.Seq), "no longer kept"},
		{"ash", hostproto.FileRequest{Dispatch: given.Dispatch}, "running on this host"},
		{"ash", hostproto.FileRequest{Dispatch: live, Earlier: make([]uint64, hostproto.MaxFileChunks)}, "too large"},
		{"birch", fetch(given.Dispatch, given.Seq), "running on this host"},
		{"birch", hostproto.FileRequest{Dispatch: live}, "running on this host"},
	} {
		if got := f.ask(c.host, c.request); !strings.Contains(got, c.want) || (got == "") != (c.want == "") {
			t.Errorf("%s asked %+v: got %q, want %q", c.host, c.request.Fetch, got, c.want)
		}
	}
	f.touch("go")
	f.ends(id, "", "")
}

func TestAStoredFileIsReadBackOnlyIfItsChecksumMatches(t *testing.T) {
	t.Parallel()
	service := servertest.Start(t).Node.Transfers()
	for _, size := range []int64{0, 3*hostproto.FileChunkBytes + 1} {
		content := must(io.ReadAll(io.LimitReader(rand.Reader, size)))
		files := must(service.StoreFile(t.Context(), project, "delivery/1", "body", bytes.NewReader(content)))
		listed := must(must(service.OpenArchive(t.Context(), files)).Files())
		if !bytes.Equal(must(io.ReadAll(must(listed[0].Open()))), content) || files.Bytes != size {
			t.Errorf("%d bytes came back changed, as %+v", size, files)
		}
		files.SHA256 = "00"
		if _, err := must(service.OpenArchive(t.Context(), files)).WriteTo(io.Discard); !errors.Is(err, transfer.ErrDamaged) {
			t.Errorf("got %v", err)
		}
	}
}
