package transfer

import (
	"archive/zip"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/hostproto"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// filled is a directory in which a shell has run the commands.
func filled(t *testing.T, commands string) string {
	dir := filepath.Join(t.TempDir(), "out")
	if output, err := exec.Command("sh", "-ec", `mkdir "$0"; cd "$0"; `+commands, dir).CombinedOutput(); err != nil {
		t.Fatalf("%s: %v: %s", commands, err, output)
	}
	return dir
}

func packed(room int64, dirs ...string) (*zip.Reader, events.Files, error) {
	var whole []byte
	files, err := pack(dirs, room, hostproto.NewArchiveWriter("run/a/1/1", func(chunk []byte, _ []uint64) <-chan hostproto.StoredChunk {
		whole = append(whole, chunk...)
		stored := make(chan hostproto.StoredChunk, 1)
		stored <- hostproto.StoredChunk{Seq: uint64(len(whole))}
		return stored
	}))
	if err != nil {
		return nil, files, err
	}
	return must(zip.NewReader(bytes.NewReader(whole), int64(len(whole)))), files, nil
}

func unpacked(t *testing.T, archive *zip.Reader) (string, error) {
	root := must(os.OpenRoot(t.TempDir()))
	defer root.Close()
	return filepath.Join(root.Name(), "in"), Unpack(t.Context(), archive, root, "in", nil)
}

func describe(dir string) map[string]string {
	tree := map[string]string{}
	_ = fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, _ error) error {
		info := must(entry.Info())
		target, _ := os.Readlink(filepath.Join(dir, name))
		tree[name] = info.Mode().Type().String() + target
		if info.Mode().IsRegular() {
			tree[name] = fmt.Sprint(info.Mode(), info.ModTime().Unix(), events.DigestOf(must(os.ReadFile(filepath.Join(dir, name)))))
		}
		return nil
	})
	return tree
}

func TestATreeArrivesAsItWasLeft(t *testing.T) {
	dir := filled(t, `mkdir -p a/b empty; head -c 1500000 /dev/urandom > a/b/big; : > 'é \ -x
y'; echo hi > run; chmod 700 run; touch -t 202001020304 run; ln run again; ln -s ../../run a/b/up; ln -s a/b down; ln -s absent dangling`)
	archive, files, err := packed(1<<30, dir)
	if err != nil || files.Count != 7 || files.Bytes != 1500000+3+3+9+3+6 {
		t.Fatalf("packed %+v: %v", files, err)
	}
	if got, want := describe(must(unpacked(t, archive))), describe(dir); !maps.Equal(got, want) {
		t.Errorf("got  %q\nwant %q", got, want)
	}
}

func TestBadFilesAreRefusedByName(t *testing.T) {
	cases := map[string]string{
		`ln -s /etc/hostname x`:                       `"x", a link to "/etc/hostname"`,
		`ln -s ../elsewhere x`:                        `"x", a link to "../elsewhere"`,
		`ln -s . here; ln -s here/.. x`:               `"x", a link to "here/.."`,
		`mkdir d; mkfifo d/x`:                         `"d/x", which is not a plain file`,
		`head -c 101 /dev/zero > x`:                   "has 101 bytes, and this run has room for 100",
		`cd ..; rmdir out; ln -s . out`:               "is no longer a directory",
		`seq 10001 | xargs touch`:                     "has over 10000 files",
		`mkdir -p $(yes a/ | head -520 | tr -d '\n')`: "of at most 1024 bytes",
	}
	if os.Geteuid() == 0 {
		cases[`echo > ../theirs; chown 4242 ../theirs; ln ../theirs x`] = `"x", which is another user's file`
		cases[`chown 4242 . ..; echo > x`] = `"x", which is another user's file`
	}
	for commands, want := range cases {
		_, _, err := packed(100, filled(t, commands))
		if _, bad := errors.AsType[*BadFilesError](err); !bad || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", commands, err, want)
		}
	}
}

func TestAFileThatChangesWhileItIsReadIsRefused(t *testing.T) {
	dir := filled(t, `head -c 1000000 /dev/zero > log`)
	_, err := pack([]string{dir}, 1<<30, hostproto.NewArchiveWriter("run/a/1/1", func([]byte, []uint64) <-chan hostproto.StoredChunk {
		stored := make(chan hostproto.StoredChunk, 1)
		stored <- hostproto.StoredChunk{Err: os.Truncate(filepath.Join(dir, "log"), 2000000)}
		return stored
	}))
	if err == nil || !strings.Contains(err.Error(), "changed while it was read") {
		t.Errorf("got %v", err)
	}
}

func TestACrewSharesDirectoriesButNotFiles(t *testing.T) {
	first := filled(t, `mkdir d; echo > d/1`)
	if _, files, err := packed(100, first, filled(t, `mkdir d; echo > d/2`)); err != nil || files.Count != 2 {
		t.Errorf("packed %+v: %v", files, err)
	}
	if _, _, err := packed(100, first, filled(t, `mkdir d; echo > d/1`)); err == nil || !strings.Contains(err.Error(), `"d/1" from two members`) {
		t.Errorf("got %v", err)
	}
}

type zipEntry struct {
	name    string
	mode    fs.FileMode
	content string
}

func zipOf(entries ...zipEntry) *zip.Reader {
	var whole bytes.Buffer
	w := zip.NewWriter(&whole)
	for _, e := range entries {
		header := &zip.FileHeader{Name: e.name}
		header.SetMode(e.mode | 0o600)
		must(must(w.CreateHeader(header)).Write([]byte(e.content)))
	}
	must(0, w.Close())
	return must(zip.NewReader(bytes.NewReader(whole.Bytes()), int64(whole.Len())))
}

func TestUnpackingChecksAgain(t *testing.T) {
	for _, entries := range [][]zipEntry{
		{{name: "../x"}},
		{{name: "/x"}},
		{{name: "x"}, {name: "x"}},
		{{name: "x", mode: fs.ModeNamedPipe}},
		{{"x", fs.ModeSymlink, ".."}},
		{{"here", fs.ModeSymlink, "."}, {"here/x", fs.ModeSymlink, ".."}},
	} {
		if dir, err := unpacked(t, zipOf(entries...)); err == nil || len(must(os.ReadDir(filepath.Dir(dir)))) != 1 {
			t.Errorf("%v: got %v", entries, err)
		}
	}
	if dir := must(unpacked(t, zipOf(zipEntry{name: "x", mode: fs.ModeSetuid}))); must(os.Stat(dir+"/x")).Mode() != 0o600 {
		t.Error("a setuid bit was kept")
	}
}

func TestNoMixOfAcceptedLinksLeadsOutside(t *testing.T) {
	random, resolved := rand.New(rand.NewPCG(1, 2)), 0
	pick := func(from ...string) string { return from[random.IntN(len(from))] }
	for range 200 {
		entries := []zipEntry{{name: "d/", mode: fs.ModeDir}, {name: "d/d/", mode: fs.ModeDir}}
		for _, name := range []string{"a", "b", "d/a", "d/b", "d/d/a"} {
			target := pick("..", ".", "a", "d")
			for range random.IntN(3) {
				target += "/" + pick("..", "a", "b", "d")
			}
			if staysInside(name, target) {
				entries = append(entries, zipEntry{name, fs.ModeSymlink, target})
			}
		}
		dir := must(filepath.EvalSymlinks(must(unpacked(t, zipOf(entries...)))))
		for _, e := range entries[2:] {
			real, err := filepath.EvalSymlinks(filepath.Join(dir, e.name))
			if !strings.HasPrefix(cmp.Or(real, dir), dir) {
				t.Fatalf("%s leads to %s in %v", e.name, real, entries)
			} else if err == nil {
				resolved++
			}
		}
	}
	if resolved < 50 {
		t.Errorf("only %d links led anywhere", resolved)
	}
}

func TestUnpackedFilesBelongToTheUser(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("only root can give files away")
	}
	root := must(os.OpenRoot(t.TempDir()))
	defer root.Close()
	must(0, Unpack(t.Context(), zipOf(zipEntry{name: "d/", mode: fs.ModeDir}, zipEntry{name: "d/x"}), root, "in", &syscall.Credential{Uid: 4242, Gid: 4242}))
	for _, name := range []string{"in", "in/d", "in/d/x"} {
		if owner := must(root.Lstat(name)).Sys().(*syscall.Stat_t).Uid; owner != 4242 {
			t.Errorf("%s belongs to %d", name, owner)
		}
	}
}
