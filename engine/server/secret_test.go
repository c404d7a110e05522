package server_test

import (
	"bytes"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"github.com/belfry/belfry/engine/decide"
	"github.com/belfry/belfry/engine/server"
	"github.com/belfry/belfry/engine/server/servertest"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/journal"
	"github.com/belfry/belfry/internal/fsutil"
	"github.com/belfry/belfry/internal/timing/timingtest"
	"github.com/belfry/belfry/projections"
)

func setSecret(t *testing.T, s running, name events.SecretName, value events.SecretValue) {
	t.Helper()
	if err := s.Node.Secrets().Set(servertest.Context(t), "ada", "default", name, value); err != nil {
		t.Fatal(err)
	}
}

func getSecret(t *testing.T, s running, name events.SecretName) (events.SecretValue, error) {
	check(s.Node.Sync(t.Context()))
	return s.Node.Secrets().Get(servertest.Context(t), "default", name)
}

func wantSecret(t *testing.T, s running, name events.SecretName, want events.SecretValue) {
	t.Helper()
	if got, err := getSecret(t, s, name); got != want {
		t.Fatalf("%s is %q, want %q: %v", name, got, want, err)
	}
}

func bundleOf(t *testing.T, s running) journal.Bundle {
	return read(t, s, func(state *projections.State) journal.Bundle {
		recorded := state.Projects["default"].Secrets
		return journal.Bundle{Project: "default", Revision: recorded.Revision, ID: recorded.Bundle}
	})
}

// storedEntries has each secret's JSON as it is in the store's files.
func storedEntries(t *testing.T, s running) (entries map[events.SecretName]json.RawMessage) {
	check(json.Unmarshal(must(s.Node.Journal().Bundles().Get(t.Context(), bundleOf(t, s))), &entries))
	return entries
}

func onDisk(text []byte, servers ...running) bool {
	return slices.ContainsFunc(servers, func(s running) bool {
		return slices.ContainsFunc(filesUnder(s.Data), func(path string) bool {
			contents, _ := os.ReadFile(path)
			return bytes.Contains(contents, text)
		})
	})
}

func withEnv(t *testing.T, env map[string]string) func(*server.Config) {
	return func(c *server.Config) { c.Getenv = servertest.Config(t, env).Getenv }
}

func TestAClustersSecretsSurviveRacesAnOutageAndARotationAndAreErased(t *testing.T) {
	t.Parallel()
	const old, fresh = "the old secret", "the new secret"
	env := map[string]string{server.SecretVariable: old, server.NextSecretVariable: fresh}
	alone, configs := servertest.StartWith(t, servertest.Config(t, env)), servertest.ClusterConfigs(t, env)
	setSecret(t, alone, "restored", "hunter2 restored")
	must(server.StageRestore(t.Context(), backUp(t, alone), configs[0].Dir))
	servers := servertest.StartAll(t, configs)
	var admins sync.WaitGroup
	for _, s := range servers {
		admins.Go(func() {
			for _, name := range []events.SecretName{"SHARED", events.SecretName(s.Config.Name)} {
				if err := s.Node.Secrets().Set(servertest.Context(t), events.Actor(s.Config.Name), "default", name, events.SecretValue("hunter2 "+s.Config.Name)); err != nil {
					t.Error(err)
				}
			}
		})
	}
	admins.Wait()
	last := must(servers[0].Node.Secrets().List(t.Context(), "default"))[0].UpdatedBy
	for _, s := range servers {
		wantSecret(t, s, "SHARED", events.SecretValue("hunter2 "+last))
		wantSecret(t, servers[0], events.SecretName(s.Config.Name), events.SecretValue("hunter2 "+s.Config.Name))
	}

	before := storedEntries(t, servers[0])
	timingtest.Eventually(t, "the third member has the ciphertext", func() bool { return onDisk(before["a"], servers[2]) })
	check(servers[2].Stop())
	setSecret(t, servers[0], "a", "hunter2 replaced")
	check(servers[1].Node.Secrets().Delete(servertest.Context(t), "ada", "default", "b"))
	for i := range slices.Backward(servers) {
		servers[i] = restart(t, servers[i], withEnv(t, map[string]string{server.SecretVariable: fresh, server.PreviousSecretVariable: old}))
		wantSecret(t, servers[0], "c", "hunter2 c")
	}
	servers[0] = restart(t, servers[0], withEnv(t, map[string]string{server.SecretVariable: fresh}))
	wantSecret(t, servers[0], "a", "hunter2 replaced")
	wantSecret(t, servers[0], "restored", "hunter2 restored")
	for name, ciphertext := range before {
		timingtest.Eventually(t, "no file has the old "+string(name), func() bool { return !onDisk(ciphertext, servers...) })
	}
	if onDisk([]byte("hunter2"), servers...) {
		t.Error("a value is on disk")
	}
}

func TestABackupCarriesSecretsThatOnlyTheClusterSecretOpens(t *testing.T) {
	t.Parallel()
	s := servertest.Start(t)
	setSecret(t, s, "KEY", "hunter2")
	live, stopped := backUp(t, s), filepath.Join(t.TempDir(), "backup")
	check(s.Stop())
	check(fsutil.Replace(stopped, func(w io.Writer) error { return server.BackUpStopped(t.Context(), w, s.Data, t.TempDir(), noLog) }))
	generated := string(must(os.ReadFile(filepath.Join(s.Data, "secret"))))

	for _, file := range []string{live, stopped} {
		config := servertest.Config(t, nil)
		if !must(server.StageRestore(t.Context(), file, config.Dir)).Secrets {
			t.Error("the manifest does not mention secrets")
		}
		s := servertest.StartWith(t, config)
		_, err := getSecret(t, s, "KEY")
		wantError(t, err, "another cluster secret", server.PreviousSecretVariable)
		setSecret(t, s, "NEW", "set meanwhile")
		s = restart(t, s, withEnv(t, map[string]string{server.PreviousSecretVariable: generated}))
		s = restart(t, s, withEnv(t, nil))
		wantSecret(t, s, "KEY", "hunter2")
		wantSecret(t, s, "NEW", "set meanwhile")
	}

	// A server that is given a secret at last still has the one that it generated.
	s = restart(t, s, withEnv(t, map[string]string{server.SecretVariable: "chosen"}))
	check(os.Remove(filepath.Join(s.Data, "secret")))
	wantSecret(t, restart(t, s, func(*server.Config) {}), "KEY", "hunter2")
}

func TestOnlyTheBundleThatTheJournalNamesIsInForce(t *testing.T) {
	t.Parallel()
	s := servertest.Start(t)
	setSecret(t, s, "KEY", "hunter2")
	setSecret(t, s, "KEPT", "kept")
	ctx, now, entries := servertest.Context(t), bundleOf(t, s), storedEntries(t, s)
	// One crash came before a commit, and another between a commit and the erasure.
	uncommitted, replaced := journal.Bundle{Project: "default", Revision: now.Revision + 1, ID: "NEXT"}, journal.Bundle{Project: "default", Revision: 1, ID: "OLD"}
	entries["KEY"] = entries["KEPT"]
	for _, b := range []journal.Bundle{uncommitted, replaced} {
		check(s.Node.Journal().Bundles().Put(ctx, b, must(json.Marshal(entries))))
	}
	s = restart(t, s, func(*server.Config) {})
	wantSecret(t, s, "KEY", "hunter2")
	timingtest.Eventually(t, "the replaced bundle is erased", func() bool { return !slices.Contains(must(s.Node.Journal().Bundles().List(ctx)), replaced) })

	do(t, s, decide.ChangeSecrets{Project: "default", From: now.Revision, Bundle: uncommitted.ID})
	_, err := getSecret(t, s, "KEY")
	wantError(t, err, "KEY was encrypted under another") // Its ciphertext was made for another name.

	check(s.Node.Journal().Bundles().Erase(ctx, uncommitted))
	s = restart(t, s, func(*server.Config) {})
	setSecret(t, s, "KEY", "again")
	wantSecret(t, s, "KEY", "again")
	_, err = getSecret(t, s, "KEPT")
	wantError(t, err, "KEPT is missing from the servers' store")
	for _, name := range []events.SecretName{"KEY", "KEPT"} {
		check(s.Node.Secrets().Delete(ctx, "ada", "default", name))
	}
	if left := must(s.Node.Journal().Bundles().List(ctx)); len(left) > 0 {
		t.Errorf("%v are left", left)
	}
}
