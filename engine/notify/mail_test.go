package notify_test

import (
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/belfry/belfry/events"
)

// mailpit is a real SMTP server, with a certificate for 127.0.0.1 and one user.
type mailpit struct {
	smtp, web string
	roots     *x509.CertPool
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func startMailpit(t *testing.T, security string) mailpit {
	if _, err := exec.LookPath("mailpit"); err != nil {
		t.Skip("skipped the e-mail tests: put mailpit on PATH")
	}
	donor := httptest.NewTLSServer(nil)
	donor.Close()
	write := func(name string, data []byte) string {
		path := filepath.Join(t.TempDir(), name)
		must(0, os.WriteFile(path, data, 0o600))
		return path
	}
	smtp, web := must(net.Listen("tcp", "127.0.0.1:0")), must(net.Listen("tcp", "127.0.0.1:0"))
	m := mailpit{smtp.Addr().String(), web.Addr().String(), x509.NewCertPool()}
	m.roots.AddCert(donor.Certificate())
	args := []string{"--smtp", m.smtp, "--listen", m.web, "--database", write("mail.db", nil), "--disable-version-check", "--smtp-disable-rdns", "--smtp-allowed-recipients", `@example\.com$`}
	if security != "" {
		args = append(args, security, "--smtp-auth-file", write("users", []byte("belfry:p@ss/s3cret\n")),
			"--smtp-tls-cert", write("cert", pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: donor.Certificate().Raw})),
			"--smtp-tls-key", write("key", pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(donor.TLS.Certificates[0].PrivateKey))})))
	}
	_, _ = smtp.Close(), web.Close()
	server := exec.CommandContext(t.Context(), "mailpit", args...)
	server.Env = []string{}
	must(0, server.Start())
	t.Cleanup(func() { _ = server.Wait() })
	for _, address := range []string{m.smtp, m.web} {
		for deadline := time.Now().Add(time.Minute); ; time.Sleep(20 * time.Millisecond) {
			conn, err := net.Dial("tcp", address)
			if err == nil {
				_ = conn.Close()
				break
			} else if time.Now().After(deadline) {
				t.Fatalf("mailpit did not start: %v", err)
			}
		}
	}
	return m
}

func (m mailpit) send(t *testing.T, address, to string) error {
	sender := senderTo(fmt.Sprintf(address, m.smtp))
	sender.Roots = m.roots
	sink := events.AlertSink{Email: "SMTP", From: "Belfry <belfry@example.com>", To: []string{to, "second@example.com"}, LogLines: 3}
	_, err := sender.Send(t.Context(), "shop", sink, notice(1, "r1", "nightly failed: "+markup+"\r\nBcc: thief@example.com"))
	if err != nil {
		expect(t, err.Error(), "email:SMTP", "no s3cret", "no 127.0.0.1")
	}
	return err
}

func TestMailGoesThroughARealServer(t *testing.T) {
	const login = "://belfry:p%%40ss%%2Fs3cret@%s"
	for security, address := range map[string]string{"--smtp-require-starttls": "smtp" + login, "--smtp-require-tls": "smtps" + login, "": "smtp://%s?tls=off"} {
		t.Run(security, func(t *testing.T) {
			t.Parallel()
			m := startMailpit(t, security)
			if err := m.send(t, address, "ops@example.com"); err != nil {
				t.Fatal(err)
			}
			response := must(http.Get("http://" + m.web + "/api/v1/message/latest"))
			defer response.Body.Close()
			var got struct {
				Subject, Text, HTML string
				To, Bcc             []struct{ Address string }
			}
			must(0, json.NewDecoder(response.Body).Decode(&got))
			expect(t, got.Subject, "[shop] failure: nightly failed: "+markup)
			expect(t, got.Text, markup, facts, link, "| red", "| 100%")
			if fmt.Sprint(got.To, got.Bcc, got.HTML) != "[{ops@example.com} {second@example.com}] []" {
				t.Errorf("it got %+v", got)
			}

			expect(t, fmt.Sprint(m.send(t, address, "ops@example.org")), "answered 550")
			if security == "" {
				expect(t, fmt.Sprint(m.send(t, "smtp"+login, "ops@example.com")), "does not offer STARTTLS")
				expect(t, fmt.Sprint(m.send(t, "smtps"+login, "ops@example.com")), "does not speak TLS")
				_, err := senderTo("smtp://a:b@"+m.smtp+"?tls=off").Send(t.Context(), "shop", events.AlertSink{Email: "SMTP"}, events.NoticeBody{})
				expect(t, fmt.Sprint(err), "does not hold an address")
				return
			}
			expect(t, fmt.Sprint(m.send(t, strings.Replace(address, "s3cret", "s3cret2", 1), "ops@example.com")), "refuses the user name or password")
			m.roots = x509.NewCertPool()
			expect(t, fmt.Sprint(m.send(t, address, "ops@example.com")), "certificate")
		})
	}
}
