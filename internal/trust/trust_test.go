package trust

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"net"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func handshake(t *testing.T, server, client *tls.Config) error {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	defer listener.Close()
	served := make(chan error, 1)
	go func() {
		conn := must(listener.Accept())
		defer conn.Close()
		served <- tls.Server(conn, server).HandshakeContext(t.Context())
	}()
	conn, err := tls.Dial("tcp", listener.Addr().String(), client)
	if err == nil {
		defer conn.Close()
	}
	return errors.Join(err, <-served)
}

func authorityOf(secret string) func() *Authority {
	return sync.OnceValue(func() *Authority { return must(Derive(secret, ForClients)) })
}

var first, second = authorityOf("first secret"), authorityOf("second secret")

func TestAClientTrustsOnlyThePinnedAuthority(t *testing.T) {
	t.Parallel()
	server := must(must(Derive("first secret", ForClients)).Server([]string{"127.0.0.1"}, nil))
	caFile := filepath.Join(t.TempDir(), "ca.pem")
	must(0, os.WriteFile(caFile, first().PEM(), 0o600))
	for name, c := range map[string]struct {
		pin, caFile string
		trusted     bool
	}{
		"its pin": {first().Pin(), "", true}, "its file": {"", caFile, true},
		"another pin": {second().Pin(), "", false}, "the system's authorities": {"", "", false},
	} {
		if err := handshake(t, server, must(Client(c.pin, c.caFile))); (err == nil) != c.trusted {
			t.Errorf("%s: %v", name, err)
		}
	}
	// The authority's certificate is public, so presenting it proves nothing.
	if handshake(t, must(second().Server(nil, first().PEM())), must(Client(first().Pin(), ""))) == nil {
		t.Error("trusted a certificate that the pinned authority did not sign")
	}
}

func TestOldPinsOutliveARotation(t *testing.T) {
	t.Parallel()
	server := must(second().Server(nil, must(first().Endorse(second()))))
	for _, pin := range []string{first().Pin(), second().Pin()} {
		if err := handshake(t, server, must(Client(pin, ""))); err != nil {
			t.Error(err)
		}
	}
}

func TestBothEndsOfARouteMustKnowTheSecret(t *testing.T) {
	t.Parallel()
	old, oldAcceptingNew, newAcceptingOld := must(Routes("old")), must(Routes("old", "new")), must(Routes("new", "old"))
	if err := errors.Join(handshake(t, old, oldAcceptingNew), handshake(t, oldAcceptingNew, newAcceptingOld)); err != nil {
		t.Error(err)
	}
	if handshake(t, old, newAcceptingOld) == nil || handshake(t, newAcceptingOld, old) == nil {
		t.Error("a route formed on a secret that one end does not accept")
	}
}

func TestTheUsersCertificateIsReloaded(t *testing.T) {
	t.Parallel()
	file := filepath.Join(t.TempDir(), "server.pem")
	install := func(a *Authority, at time.Time) {
		c := must(a.issue(nil, nil))
		text := pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(c.PrivateKey))})
		must(0, errors.Join(os.WriteFile(file, append(append(text, encode(c.Leaf)...), a.PEM()...), 0o600), os.Chtimes(file, at, at)))
	}
	install(first(), time.Unix(1000, 0))
	server := must(ServerFromFiles(file, file))
	install(second(), time.Unix(2000, 0))
	if err := handshake(t, server, must(Client(second().Pin(), ""))); err != nil {
		t.Error(err)
	}
}

func TestATokenCarriesItsPin(t *testing.T) {
	for _, want := range []string{"", "0123"} {
		if secret, pin := SplitToken(PinToken("bf_a.b", want) + "\r\n"); secret != "bf_a.b" || pin != want {
			t.Errorf("got %q, %q", secret, pin)
		}
	}
}
